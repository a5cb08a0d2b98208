"""Checks that `prepare` takes linear time, and that it and an epoch take flat memory.

    python -m benchmarks.scaling [--megabytes 1000]

It generates raw news-like text as JSON Lines, at a tenth of the size and at the whole. Each record has a name
of its own, so that the distinct words keep growing. Every job runs in a process of its own.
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

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
sys.path.insert(0, str(Path(__file__).parents[1]))  # So that it also runs as a plain script.

from benchmarks.newslike import newslike

_EPOCH = """
import sys, tfpipe
corpus = tfpipe.load(sys.argv[1])
loader = tfpipe.Loader(corpus["train"], tfpipe.Summarize(corpus.vocab), batch_size=16)
for batch in loader.dataset():
    pass
"""


def write_corpus(path: Path, size: int) -> None:
    with path.open("w") as file:
        for number, record in enumerate(itertools.cycle(newslike(4000))):
            names = " ".join(f"Name{number}x{part}." for part in range(4))
            abstract = record["abstract"].replace("<s> ", "").replace(" </s>", ".")
            size -= file.write(
                json.dumps({"article": f"{names} {record['article']}", "abstract": abstract}) + "\n"
            )
            if size <= 0:
                return


def cost(*arguments: str | Path) -> dict[str, float]:
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"A job failed with status {status}.")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"seconds": round(time.perf_counter() - started, 1), "peak_megabytes": round(peak_bytes / 1e6)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--megabytes", type=float, default=1000)
    megabytes = parser.parse_args().megabytes
    results = {}
    for name, size in (("tenth", megabytes / 10), ("whole", megabytes)):
        with tempfile.TemporaryDirectory() as scratch:
            write_corpus(text := Path(scratch, "text.jsonl"), int(size * 1e6))
            out = Path(scratch, "prepared")
            prepare = cost("-m", "tfpipe", "prepare", "--train", text, "--out", out)
            results[name] = {"prepare": prepare, "epoch": cost("-c", _EPOCH, out)}
    results["ratio"] = {
        job: {key: round(value / results["tenth"][job][key], 2) for key, value in figures.items()}
        for job, figures in results["whole"].items()
    }
    print(json.dumps({"megabytes": megabytes, **results}, indent=2))


if __name__ == "__main__":
    main()
