"""Times the first batch at `start_batch=0` and at a million, from `dataset()` on.

python -m benchmarks.seeking FOLDER
"""

import argparse
import json
import os
import statistics
import time

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import tfpipe


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="anything that `tfpipe train` takes")
    corpus = tfpipe.load(parser.parse_args().folder)
    loader = tfpipe.Loader(corpus["train"], tfpipe.Summarize(corpus.vocab), batch_size=16, epochs=None)
    next(iter(loader.dataset()))  # Untimed: it builds the vocabulary's table.
    seconds: dict[int, list[float]] = {0: [], 1_000_000: []}
    for _ in range(5):
        for start, times in seconds.items():
            started = time.perf_counter()
            batches = iter(loader.dataset(start_batch=start))
            next(batches)
            times.append(time.perf_counter() - started)
            del batches
    near, far = map(statistics.median, seconds.values())
    print(json.dumps({"seconds": seconds, "ratio_of_medians": far / near}))


if __name__ == "__main__":
    main()
