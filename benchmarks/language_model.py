"""Times `LanguageModel` against a NumPy memory-map loop over samples, which is how Megatron reads.

    python -m benchmarks.language_model PREFIX --eod-id N

Both shuffle documents and samples, reset positions and mask the loss at the ends of documents. The loop's
indices are built before it is timed. It stops unless both give the same unshuffled batches.
"""

import argparse
import itertools
import json
import os
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np

import tfpipe
from tfpipe.formats.megatron import pair, read_index

Batch = dict[str, Any]


def numpy_loop(prefix: Path, length: int, batch_size: int, eod_id: int, shuffle: bool) -> Iterator[Batch]:
    index, chance = read_index(prefix), np.random.default_rng(0)
    stored = np.asarray(np.memmap(pair(prefix)[1], index.dtype, "r"))
    order = chance.permutation if shuffle else np.arange
    documents = order(len(index.lengths))
    sizes, starts = index.lengths[documents].tolist(), (index.offsets[documents] // stored.itemsize).tolist()
    edges = np.cumsum([0, *sizes])
    cuts = np.arange(0, edges[-1], length)
    firsts = np.searchsorted(edges, cuts, "right") - 1
    places = np.stack([firsts, cuts - edges[firsts]], 1).tolist()  # Each sample's document, and offset in it.

    def sample(number: int) -> Batch:
        (first, skipped), (last, end) = places[number : number + 2]
        parts = [
            stored[starts[at] : starts[at] + (end + 1 if at == last else sizes[at])]
            for at in range(first, last + 1)
        ]
        text = np.concatenate([parts[0][skipped:], *parts[1:]], dtype=np.int32)
        mask, positions = np.ones(length, np.float32), np.arange(length, dtype=np.int32)
        for at in np.flatnonzero(text[:-1] == eod_id).tolist():
            mask[at] = 0
            positions[at + 1 :] -= positions[at] + 1
        return {"tokens": text[:-1], "labels": text[1:], "loss_mask": mask, "position_ids": positions}

    samples = map(sample, itertools.cycle(order(len(places) - 1).tolist()))
    while rows := list(itertools.islice(samples, batch_size)):
        yield {key: np.stack([row[key] for row in rows]) for key in rows[0]}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("prefix", type=Path)
    parser.add_argument("--eod-id", type=int, required=True)
    parser.add_argument("--length", type=int, default=1024)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--batches", type=int, default=3000)
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()
    task = tfpipe.LanguageModel(args.length, eod_id=args.eod_id, reset_position_ids=True, eod_mask_loss=True)

    def sides(shuffle: bool) -> dict[str, Iterator[Batch]]:
        options: dict[str, Any] = {
            "batch_size": args.batch_size,
            "shuffle": shuffle,
            "epochs": None,
            "drop_remainder": True,
        }
        return {
            "numpy": numpy_loop(args.prefix, args.length, args.batch_size, args.eod_id, shuffle),
            "tfpipe": iter(tfpipe.Loader(tfpipe.read(args.prefix), task, **options).dataset()),
        }

    for theirs, ours in itertools.islice(zip(*sides(shuffle=False).values(), strict=True), 5):
        if not all(np.array_equal(theirs[key], ours[key]) for key in theirs):
            raise SystemExit("The batches differ.")
    streams, speeds = sides(shuffle=True), dict[str, list[float]]()
    for _, (name, batches) in itertools.product(range(args.rounds), streams.items()):
        time.sleep(0.2)  # So that nothing else works ahead during the timing.
        for count in (args.batches // 10, args.batches):  # The first stretch drains what was made ahead.
            started = time.perf_counter()
            for _ in itertools.islice(batches, count):
                pass
        tokens = args.batches * args.batch_size * args.length
        speeds.setdefault(name, []).append(tokens / (time.perf_counter() - started))
    medians = {name: statistics.median(values) for name, values in speeds.items()}
    print(json.dumps({"tokens_per_second": speeds, "speed": medians["tfpipe"] / medians["numpy"]}))


if __name__ == "__main__":
    main()
