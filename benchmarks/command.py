"""What the benchmarks that time pipelines share. The timing itself is that of `tfpipe bench`."""

import argparse
import os
import sys
from collections.abc import Mapping

from tfpipe.bench import report
from tfpipe.bench.batches import Pipeline
from tfpipe.bench.harness import Results, compare

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=2, help="for which a turn is timed")
    return parser


def timed(pipelines: Mapping[str, Pipeline], flags: argparse.Namespace) -> Results:
    """Shows the table on standard error, since the JSON goes to standard output."""
    results = compare(pipelines, flags.rounds, flags.seconds)
    print(report.as_table(results), end="\n\n", file=sys.stderr)
    return results
