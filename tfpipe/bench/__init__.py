"""Timing input pipelines against each other: `tfpipe bench`, and the benchmarks."""
