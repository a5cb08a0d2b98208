"""Times tfpipe and its alternatives on the same records, after checking that they give the same ids.

    python -m benchmarks.throughput [PATH] [--raw] [--peers] [--only NAME...] [--plot FILE]

PATH is a folder with `vocab` and tokenised records, or with --raw any records. Without it, a corpus of
CNN/Daily Mail's shape is generated. To use fewer cores, start it under `taskset`.
"""

import json
import os
import sys
import tempfile
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import tfpipe
from benchmarks.command import parser_for, timed
from benchmarks.tight import CEILING
from tfpipe.bench import report
from tfpipe.bench.harness import cores

_ENDLESS = 10**6


def main() -> None:
    # Each turn imports this file again, and a peer must not wait for TensorFlow.
    from benchmarks.newslike import write_newslike
    from benchmarks.pipelines import Pipelines, RawPipelines, check_same_ids

    parser = parser_for(__doc__)
    parser.add_argument("path", nargs="?", type=Path)
    parser.add_argument("--raw", action="store_true", help="tokenise too, after detokenising if need be")
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--examples", type=int, default=16_384, help="the records in an epoch")
    parser.add_argument("--peers", action="store_true", help="add other libraries: needs the bench extra")
    parser.add_argument("--only", nargs="+", default=["*"], help="names, which may have wildcards")
    parser.add_argument("--plot", type=Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TFPIPE_CACHE"] = scratch
        if (folder := args.path) is None:
            write_newslike(folder := Path(scratch, "newslike"), 2048)

        def make(name: str, records: int) -> Pipelines | RawPipelines:
            pipelines = (RawPipelines if args.raw else Pipelines)(folder, Path(scratch, name), records)
            if args.peers:
                pipelines.add_peers(cores())
            return pipelines

        checked = make("check", 2048)
        names = [name for name in checked if any(fnmatch(name, it) for it in args.only)]
        if not names:
            raise SystemExit(f"--only matches none of: {'; '.join(checked)}")
        check_same_ids(checked, names)
        print("All give the same ids.", file=sys.stderr)
        pipelines = make("time", args.examples)
        results = timed({name: partial(pipelines[name], args.batch_size, _ENDLESS) for name in names}, args)
    print(json.dumps(report.as_json(results), indent=1))
    if args.plot:
        shown = {name: figures for name, figures in results.items() if not name.startswith(CEILING)}
        report.draw(shown, f"Examples a second: batch {args.batch_size}, {cores()} cores", args.plot)


if __name__ == "__main__":
    try:
        main()
    except tfpipe.Error as error:
        raise SystemExit(str(error)) from None
