"""Grain, mlx-data, and PyTorch's `DataLoader` over `datasets` or memory maps, each on its own format.

All shuffle globally and, as usual with them, do not sort by length. Workers encode and pad whole batches.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import tight
from benchmarks.tight import START, STOP, UNK, Batch, Example, Job

Decode = Callable[[bytes], Example]
Collate = Callable[[Sequence[bytes]], Batch]

_WORD = r"[0-9]+(?:[.,:][0-9]+)+|[\p{L}\p{M}\p{N}]+|[^\p{Z}\p{Cc}\x{200B}\x{FEFF}]"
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


class WithTokenizers:
    """Whole batches by Hugging Face `tokenizers`, which knows the unknown words too, under higher ids.

    That spares it their strings, so it has less to do than the others.
    """

    def __init__(self, job: Job, all_words: Sequence[str]) -> None:
        from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

        specials = ["[PAD]", "[UNK]", "[START]", "[STOP]"]
        tokenizer = Tokenizer(
            models.WordLevel({word: at for at, word in enumerate([*specials, *all_words])}, "[UNK]")
        )
        tokenizer.normalizer = normalizers.Lowercase()
        tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(_WORD), "removed", invert=True)
        self._job, self._stored = job, tokenizer.to_str()

    def __call__(self, records: Sequence[bytes]) -> Batch:
        articles, abstracts = zip(*(record.split(_SEPARATOR) for record in records), strict=True)
        rows = self._ids(articles, self._job.max_enc_steps), self._ids(abstracts, self._job.max_dec_steps)
        return tight.padded(list(map(self._example, *rows)))

    def __getstate__(self) -> dict[str, Any]:
        return {"_job": self._job, "_stored": self._stored}

    @cached_property
    def _tokenizer(self) -> Any:
        from tokenizers import Tokenizer

        uncompiled: Any = Tokenizer.from_str(self._stored)
        return uncompiled.compile()

    def _ids(self, texts: Sequence[bytes], limit: int) -> list[tight.Ids]:
        """It would tokenise what it then truncates, so texts are cut first."""
        ends = [int(limit * tight.CHARACTERS_A_WORD)] * len(texts)
        rows: dict[int, tight.Ids] = {}
        while todo := [at for at in range(len(texts)) if at not in rows]:
            heads = [texts[at][: ends[at]].decode(errors="ignore") for at in todo]
            for at, row in zip(todo, self._tokenizer.encode_batch(heads), strict=True):
                if len(ids := np.from_dlpack(row.ids_dlpack)) > limit + 2 or ends[at] >= len(texts[at]):
                    rows[at] = ids[:limit].astype(np.int32)
                ends[at] += ends[at] // 2
        return [rows[at] for at in range(len(texts))]

    def _example(self, article: tight.Ids, abstract: tight.Ids) -> Example:
        size, unknown = self._job.vocab_size, dict[int, int]()
        plain, at = article.copy(), np.flatnonzero(article >= size)
        article[at] = [unknown.setdefault(word, size + len(unknown)) for word in article[at].tolist()]
        plain[at], words = UNK, abstract.tolist()
        inputs = [word if word < size else UNK for word in words]
        return plain, article, [START, *inputs], [*map(unknown.get, words, inputs), STOP], len(unknown)


def each(decode: Decode, records: Sequence[bytes]) -> Batch:
    return tight.padded([decode(record) for record in records])


def grain_batches(
    folder: Path, collate: Collate, workers: int, batch_size: int, epochs: int
) -> Iterable[Batch]:
    import grain
    from absl import flags

    flags.FLAGS.mark_as_parsed()
    records = grain.MapDataset.source(
        grain.sources.ArrayRecordDataSource(str(folder / "records.array_record"))
    )
    batches = records.shuffle(seed=0).repeat(epochs).batch(batch_size, batch_fn=collate)
    # The file is cached.
    local = batches.to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))
    return (
        local.mp_prefetch(grain.MultiprocessingOptions(workers, per_worker_buffer_size=4))
        if workers
        else local
    )


def torch_batches(
    folder: Path, collate: Collate, workers: int, batch_size: int, epochs: int
) -> Iterator[Batch]:
    import datasets
    from torch.utils.data import DataLoader

    loader = DataLoader(
        datasets.load_from_disk(folder),
        batch_size,
        shuffle=True,
        num_workers=workers,
        collate_fn=partial(_collate_rows, collate),
        persistent_workers=workers > 0,
    )
    return (batch for _ in itertools.repeat(None, epochs) for batch in loader)


def write_padded(folder: Path, everything: Batch) -> None:
    folder.mkdir()
    for key, array in everything.items():
        np.save(folder / key, array)


class _PaddedArrays:
    """Every tensor of every record, finished beforehand and mapped. A batch is one lookup in each."""

    def __init__(self, folder: Path) -> None:
        self._arrays = {path.stem: np.asarray(np.load(path, "r")) for path in folder.iterdir()}

    def __len__(self) -> int:
        return len(self._arrays["enc_lens"])

    def __getitems__(self, numbers: list[int]) -> Batch:
        rows = np.array(numbers)
        source, target = (self._arrays[key][rows].max() for key in ("enc_lens", "dec_lens"))
        return {
            key: array[rows, : source if key.startswith("enc") else target] if array.ndim > 1 else array[rows]
            for key, array in self._arrays.items()
        }


def padded_batches(folder: Path, batch_size: int, epochs: int) -> Iterator[Batch]:
    from torch.utils.data import DataLoader

    loader = DataLoader(_PaddedArrays(folder), batch_size, shuffle=True, collate_fn=dict)
    return (batch for _ in itertools.repeat(None, epochs) for batch in loader)


def mlx_from_text(
    folder: Path, decode: Decode, threads: int, batch_size: int, epochs: int
) -> Iterator[Batch]:
    """Its own tokenizer cannot extend ids, so its threads call Python. It holds the records in memory."""
    import datasets
    import mlx.data

    def encoded(batch: Batch) -> Batch:
        return each(decode, [records[number] for number in batch["number"].tolist()])

    records = list(datasets.load_from_disk(folder)["record"])
    numbers = mlx.data.buffer_from_vector([{"number": number} for number in range(len(records))])
    return (
        _in_epochs(numbers, epochs).batch(batch_size).sample_transform(encoded).ordered_prefetch(16, threads)
    )


def mlx_from_ids(folder: Path, threads: int, batch_size: int, epochs: int) -> Iterator[Batch]:
    """It holds every tensor of every record in memory, and its own threads pad them."""
    import mlx.data

    arrays = _PaddedArrays(folder)
    rows = (arrays.__getitems__([number]) for number in range(len(arrays)))
    examples = mlx.data.buffer_from_vector([{key: np.array(row[key][0]) for key in row} for row in rows])
    return _in_epochs(examples, epochs).batch(batch_size).ordered_prefetch(16, threads)


def _in_epochs(buffer: Any, epochs: int) -> Any:
    """More shuffled passes than a turn takes. With a prefetcher for each, mlx-data 0.1.0 can hang."""
    chance = np.random.default_rng(0)
    return buffer.perm(
        np.concatenate([chance.permutation(len(buffer)) for _ in range(min(epochs, 200))]).tolist()
    )


def _collate_rows(collate: Collate, rows: Sequence[dict[str, Any]]) -> Batch:
    return collate([row["record"] for row in rows])
