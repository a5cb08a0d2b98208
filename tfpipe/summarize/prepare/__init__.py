"""`tfpipe prepare` for summaries, and `tfpipe upgrade`."""
