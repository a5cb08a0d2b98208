"""Times `LanguageModel` against a NumPy memory-map loop over samples, which is how Megatron reads.

    python -m benchmarks.language_model PREFIX --eod-id N

Both shuffle documents and samples, reset positions and mask the loss at the ends of documents. The loop's
indices are built before it is timed. It stops unless both give the same unshuffled batches.
`from_config` is timed too, in Megatron's order, and with --megatron so is megatron-core's `GPTDataset`.
"""

import argparse
import itertools
import json
import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np

import tfpipe
from tfpipe.megatron.indexed import pair, read_index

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


def megatron_loop(block: dict[str, Any], batch_size: int, samples: int, eod_id: int) -> Iterator[Batch]:
    import torch
    from megatron.core.datasets.blended_megatron_dataset_builder import BlendedMegatronDatasetBuilder
    from megatron.core.datasets.gpt_dataset import GPTDataset, GPTDatasetConfig

    tokenizer = SimpleNamespace(eod=eod_id, vocab_size=2**31, unique_identifiers={})
    with tempfile.TemporaryDirectory() as cache:
        config = GPTDatasetConfig(**block, tokenizer=tokenizer, path_to_cache=cache)
        dataset = BlendedMegatronDatasetBuilder(GPTDataset, [samples, 0, 0], lambda: True, config).build()[0]
        yield from torch.utils.data.DataLoader(dataset, batch_size)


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
    parser.add_argument("--megatron", action="store_true")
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
    block: dict[str, Any] = {"blend": ([str(args.prefix)], None), "split": "1,0,0", "random_seed": 0}
    flags = {"reset_position_ids": True, "eod_mask_loss": True, "reset_attention_mask": False}
    keys = block | flags | {"sequence_length": args.length, "create_attention_mask": False}
    steps = 2 * args.rounds * args.batches
    config = {"dataset": keys, "train": {"global_batch_size": args.batch_size, "train_iters": steps}}
    streams["from_config"] = iter(tfpipe.from_config(config, eod_id=args.eod_id).train.dataset())
    if args.megatron:
        streams["megatron"] = megatron_loop(keys, args.batch_size, steps * args.batch_size, args.eod_id)
    for _, (name, batches) in itertools.product(range(args.rounds), streams.items()):
        time.sleep(0.2)  # So that nothing else works ahead during the timing.
        for count in (args.batches // 10, args.batches):  # The first stretch drains what was made ahead.
            started = time.perf_counter()
            for _ in itertools.islice(batches, count):
                pass
        tokens = args.batches * args.batch_size * args.length
        speeds.setdefault(name, []).append(tokens / (time.perf_counter() - started))
    medians = {name: statistics.median(values) for name, values in speeds.items()}
    print(
        json.dumps(
            {"tokens_per_second": speeds, "medians": medians, "speed": medians["tfpipe"] / medians["numpy"]}
        )
    )


if __name__ == "__main__":
    main()
