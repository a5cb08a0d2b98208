"""Times `LanguageModel` against a NumPy loop, megatron-core's `GPTDataset` and LitData.

    python -m benchmarks.language_model PREFIX --eod-id N [--peers megatron litdata]

The documents are repeated into a larger file. All sides shuffle, reset positions and mask the loss at the
ends of documents. It stops unless ours, the loop's and LitData's first unshuffled batches are the same.
"""

import itertools
import json
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

import tfpipe
from benchmarks.command import parser_for, timed
from tfpipe.bench import report
from tfpipe.bench.batches import Pipeline
from tfpipe.megatron.indexed import pair, read_index

Batch = dict[str, Any]

os.environ["LITDATA_DISABLE_VERSION_CHECK"] = "1"

_STEPS = 50_000  # Megatron's order is built for a number of them.


@dataclass(frozen=True)
class Job:
    prefix: Path
    length: int
    batch_size: int
    eod_id: int
    shuffle: bool = True

    @property
    def block(self) -> dict[str, Any]:
        """Megatron's settings."""
        data = {"blend": ([str(self.prefix)], None), "split": "1,0,0", "random_seed": 0}
        flags = {"reset_position_ids": True, "eod_mask_loss": True, "reset_attention_mask": False}
        cache = {"path_to_cache": str(self.prefix.with_name("indices"))}
        return data | flags | cache | {"sequence_length": self.length, "create_attention_mask": False}


def loader(job: Job) -> Any:
    task = tfpipe.LanguageModel(job.length, eod_id=job.eod_id, reset_position_ids=True, eod_mask_loss=True)
    source = tfpipe.read(job.prefix)
    return tfpipe.Loader(source, task, batch_size=job.batch_size, shuffle=job.shuffle, epochs=None)


def dataset(job: Job) -> Iterable[Batch]:
    return loader(job).dataset()


def from_config(job: Job) -> Iterable[Batch]:
    config = {"dataset": job.block, "train": {"global_batch_size": job.batch_size, "train_iters": _STEPS}}
    return tfpipe.from_config(config, eod_id=job.eod_id).train


def numpy_loop(job: Job) -> Iterator[Batch]:
    """A memory map, and a table of where each sample starts, which is how Megatron reads."""
    index, chance = read_index(job.prefix), np.random.default_rng(0)
    stored = np.asarray(np.memmap(pair(job.prefix)[1], index.dtype, "r"))
    order = chance.permutation if job.shuffle else np.arange
    documents = order(len(index.lengths))
    sizes, starts = index.lengths[documents].tolist(), (index.offsets[documents] // stored.itemsize).tolist()
    edges = np.cumsum([0, *sizes])
    cuts = np.arange(0, edges[-1], job.length)
    firsts = np.searchsorted(edges, cuts, "right") - 1
    places = np.stack([firsts, cuts - edges[firsts]], 1).tolist()  # Each sample's document, and offset in it.

    def sample(number: int) -> Any:
        (first, skipped), (last, end) = places[number : number + 2]
        parts = [
            stored[starts[at] : starts[at] + (end + 1 if at == last else sizes[at])]
            for at in range(first, last + 1)
        ]
        return np.concatenate([parts[0][skipped:], *parts[1:]])

    samples = map(sample, itertools.cycle(order(len(places) - 1).tolist()))
    while rows := list(itertools.islice(samples, job.batch_size)):
        yield collated(job.eod_id, rows)


def collated(eod_id: int, rows: Sequence[Any]) -> Batch:
    """Ends are few, so a loop over them is faster than work on every token."""
    text = np.array(rows, np.int32)
    tokens, counting = text[:, :-1], np.arange(text.shape[1] - 1, dtype=np.int32)
    mask, positions = np.ones(tokens.shape, np.float32), np.tile(counting, (len(rows), 1))
    for end in np.flatnonzero(tokens == eod_id).tolist():
        row, at = divmod(end, len(counting))
        mask[row, at], positions[row, at + 1 :] = 0, counting[: len(counting) - at - 1]
    return {"tokens": tokens, "labels": text[:, 1:], "loss_mask": mask, "position_ids": positions}


def megatron(job: Job, workers: int) -> Iterable[Batch]:
    import torch
    from megatron.core.datasets.blended_megatron_dataset_builder import BlendedMegatronDatasetBuilder
    from megatron.core.datasets.gpt_dataset import GPTDataset, GPTDatasetConfig

    tokenizer = SimpleNamespace(eod=job.eod_id, vocab_size=2**31, unique_identifiers={})
    config, sizes = GPTDatasetConfig(**job.block, tokenizer=tokenizer), [_STEPS * job.batch_size, 0, 0]
    samples = BlendedMegatronDatasetBuilder(GPTDataset, sizes, lambda: True, config).build()[0]
    return torch.utils.data.DataLoader(samples, job.batch_size, num_workers=workers)


def write_for_litdata(job: Job) -> None:
    """Its blocks are cut once, so it shuffles samples but never documents."""
    from litdata.streaming import Cache, TokensLoader

    tokens = np.fromfile(pair(job.prefix)[1], read_index(job.prefix).dtype)
    blocks = np.lib.stride_tricks.sliding_window_view(tokens, job.length + 1)[:: job.length]
    (folder := job.prefix.with_name("litdata")).mkdir()
    cache = Cache(str(folder), chunk_bytes="64MB", item_loader=TokensLoader(job.length + 1))
    for number, start in enumerate(range(0, len(blocks), 256)):
        cache[number] = blocks[start : start + 256].ravel()
    cache.done()
    cache.merge()


def litdata(job: Job, workers: int) -> Iterable[Batch]:
    from litdata import StreamingDataLoader, StreamingDataset, TokensLoader

    folder, collate = str(job.prefix.with_name("litdata")), partial(collated, job.eod_id)
    samples = StreamingDataset(folder, item_loader=TokensLoader(job.length + 1), shuffle=job.shuffle)
    return StreamingDataLoader(samples, batch_size=job.batch_size, num_workers=workers, collate_fn=collate)


def check_same_batches(pipelines: Sequence[Iterable[Batch]]) -> None:
    for ours, *others in itertools.islice(zip(*pipelines, strict=False), 5):
        if not all(np.array_equal(theirs[key], ours[key]) for theirs in others for key in theirs):
            raise SystemExit("The batches differ.")


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("prefix", type=Path)
    parser.add_argument("--eod-id", type=int, required=True)
    parser.add_argument("--length", type=int, default=1024)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--copies", type=int, default=200, help="of the documents")
    parser.add_argument("--peers", nargs="+", choices=["megatron", "litdata"], default=[])
    parser.add_argument("--workers", type=int, nargs="+", default=[0, 2], help="of their DataLoaders")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TFPIPE_CACHE"] = scratch
        job = Job(Path(scratch, "text"), args.length, args.batch_size, args.eod_id)
        documents = [np.array(record["tokens"]) for record in tfpipe.read(args.prefix)]
        tfpipe.write_indexed(documents * args.copies, job.prefix, dtype=read_index(args.prefix).dtype)
        in_order = replace(job, shuffle=False)
        check_same_batches([loader(in_order), numpy_loop(in_order)])
        if "litdata" in args.peers:
            write_for_litdata(job)
            check_same_batches([loader(in_order), litdata(in_order, 0)])

        pipelines: dict[str, Pipeline] = {
            "tfpipe": partial(loader, job),
            "tfpipe, dataset()": partial(dataset, job),
            "tfpipe, from_config": partial(from_config, job),
            "NumPy loop": partial(numpy_loop, job),
        }
        for peer, workers in itertools.product(args.peers, args.workers):
            batches = megatron if peer == "megatron" else litdata
            pipelines[f"{peer}, {workers} workers"] = partial(batches, job, workers)
        print(json.dumps(report.as_json(timed(pipelines, args)), indent=1))


if __name__ == "__main__":
    main()
