"""Grain, and Hugging Face `datasets` with a PyTorch `DataLoader`, each on its own format.

Both shuffle globally and, as usual with them, do not sort by length. Workers encode and pad whole batches.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import tight
from benchmarks.tight import Batch, Example, Job

Decode = Callable[[bytes], Example]

_SEPARATOR = b"\xff"  # It is in no UTF-8 text.


def as_text(record: dict[str, str]) -> bytes:
    return record["article"].encode() + _SEPARATOR + record["abstract"].encode()


def from_text(job: Job, stored: bytes) -> Example:
    article, _, abstract = stored.partition(_SEPARATOR)
    return job.encode(article, abstract)


def write(folder: Path, records: Sequence[bytes]) -> None:
    import datasets
    from array_record.python.array_record_module import ArrayRecordWriter

    datasets.disable_progress_bars()
    datasets.Dataset.from_dict({"record": records}).save_to_disk(folder)
    writer = ArrayRecordWriter(str(folder / "records.array_record"), "group_size:1,uncompressed")
    for record in records:
        writer.write(record)
    writer.close()


def grain_batches(
    folder: Path, decode: Decode, workers: int, batch_size: int, epochs: int
) -> Iterable[Batch]:
    import grain
    from absl import flags

    flags.FLAGS.mark_as_parsed()
    records = grain.MapDataset.source(
        grain.sources.ArrayRecordDataSource(str(folder / "records.array_record"))
    )
    batches = records.shuffle(seed=0).repeat(epochs).batch(batch_size, batch_fn=partial(_collate, decode))
    # The file is cached.
    local = batches.to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))
    return (
        local.mp_prefetch(grain.MultiprocessingOptions(workers, per_worker_buffer_size=4))
        if workers
        else local
    )


def torch_batches(
    folder: Path, decode: Decode, workers: int, batch_size: int, epochs: int
) -> Iterator[Batch]:
    import datasets
    from torch.utils.data import DataLoader

    loader = DataLoader(
        datasets.load_from_disk(folder),
        batch_size,
        shuffle=True,
        num_workers=workers,
        collate_fn=partial(_collate_rows, decode),
        persistent_workers=workers > 0,
    )
    return (batch for _ in itertools.repeat(None, epochs) for batch in loader)


def _collate(decode: Decode, records: Sequence[bytes]) -> Batch:
    return tight.padded([decode(record) for record in records])


def _collate_rows(decode: Decode, rows: Sequence[dict[str, Any]]) -> Batch:
    return _collate(decode, [row["record"] for row in rows])
