"""The time and memory of `prepare`, and of training from its folder, at several sizes.

    python -m benchmarks.scaling PATH [--megabytes 30 300 1000 3000]

The real records at PATH are repeated as raw text in JSON Lines. Each copy has names of its own, so that the
distinct words keep growing. Every job runs in a process of its own.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
sys.path.insert(0, str(Path(__file__).parents[1]))  # So that it also runs as a plain script.

from benchmarks.raw_text import raw_records

_HERE = Path(__file__).parents[1]
# It prints the seconds from the path to the first batch. Importing TensorFlow is not timed.
_BATCHES = """
import itertools, sys, time
from tfpipe import Loader, Summarize, load
started = time.perf_counter()
corpus = load(sys.argv[1])
loader = Loader(corpus["train"], Summarize(corpus.vocab, word_shapes=True), batch_size=16)
batches, _ = iter(loader), loader.fingerprint
next(batches)
print(time.perf_counter() - started)
for batch in itertools.islice(batches, int(sys.argv[2])):
    pass
"""


def write_corpus(records: list[dict[str, str]], path: Path, size: float) -> None:
    with path.open("w") as file:
        for number, record in enumerate(itertools.cycle(records)):
            names = " ".join(f"Name{number}x{part}." for part in range(4))
            size -= file.write(json.dumps(record | {"article": f"{names} {record['article']}"}) + "\n")
            if size <= 0:
                return


def cost(*arguments: str | Path) -> dict[str, float]:
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL, cwd=_HERE)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"A job failed with status {status}.")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"seconds": round(time.perf_counter() - started, 1), "peak_megabytes": round(peak_bytes / 1e6)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("path", type=Path)
    parser.add_argument("--megabytes", type=float, nargs="+", default=[30, 300, 1000, 3000])
    parser.add_argument("--rounds", type=int, default=3, help="of the first batch")
    args = parser.parse_args()
    records = raw_records(args.path)
    results: dict[float, dict[str, Any]] = {size: {"first_batch_seconds": []} for size in args.megabytes}
    with tempfile.TemporaryDirectory() as scratch:
        for size, figures in results.items():
            write_corpus(records, text := Path(scratch, "text.jsonl"), size * 1e6)
            prepare, out = ("-m", "tfpipe", "prepare", "--train", text, "--out"), Path(scratch, str(size))
            figures["prepare"] = cost(*prepare, out)
            figures["epoch"] = cost("-c", _BATCHES, out, str(sys.maxsize))
        for _, (size, figures) in itertools.product(range(args.rounds), results.items()):
            printed = subprocess.check_output(
                [sys.executable, "-c", _BATCHES, Path(scratch, str(size)), "0"], cwd=_HERE
            )
            figures["first_batch_seconds"].append(round(float(printed), 3))
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
