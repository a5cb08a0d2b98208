"""The classic `batcher.py`."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from tfpipe.compat.batch import Array, Batch, Originals
from tfpipe.compat.example import Example, task_for
from tfpipe.core.checks import Positive, check
from tfpipe.core.storage import PathLike
from tfpipe.data.records import Records
from tfpipe.data.selection import keep_usable
from tfpipe.data.source import Concatenated, Source
from tfpipe.data.spec import RecordSpec
from tfpipe.data.stream import Stream
from tfpipe.files.kept import Kind
from tfpipe.loader.loader import Loader
from tfpipe.pairs.reading import read_pairs
from tfpipe.summarize.stored_ids import cached_ids
from tfpipe.summarize.task import Summarize
from tfpipe.text.vocab import Vocab

__all__ = ["Batch", "Batcher", "Example"]


class Batcher:
    """Gives `Batch`es from `tfpipe.Loader`.

    Example:
        ```python
        batcher = Batcher("data/val_*.bin", Vocab("data/vocab", 50_000), hps, single_pass=True)
        while (batch := batcher.next_batch()) is not None: ...
        ```

    Args:
        data_path: Any articles and abstracts that `tfpipe.read` takes.
        vocab: Gives the ids and the convention.
        hps: Any object with `batch_size`, `max_enc_steps`, `max_dec_steps`, `pointer_gen` and `mode`.
        single_pass: Gives the records once, in order. Otherwise full, shuffled batches come for ever.
        seed: Decides the order. By default each Batcher has another, as a restarted job needs.

    Raises:
        DataError: If a file is missing or damaged.
        ConfigError: If `hps` lacks a setting.
    """

    def __init__(
        self, data_path: PathLike, vocab: Vocab, hps: Any, single_pass: bool, *, seed: int | None = None
    ) -> None:
        self._task = task = task_for(vocab, hps)
        check("hps.batch_size", getattr(hps, "batch_size", None), Positive)
        self._decoding = getattr(hps, "mode", "") == "decode"
        self._repeats = hps.batch_size if self._decoding and vocab.convention == "see2017" else 0
        batch_size = 1 if self._repeats else hps.batch_size

        texts = read_pairs(data_path)
        if self._decoding:
            texts = keep_usable(
                texts, lambda records: ~vocab.splitter.is_blank(records["article"]), "no article"
            )
        else:
            texts = keep_usable(texts, task.usable, task.unusable)
        self._texts = texts
        source: Source = _Numbered(texts if single_pass else task.stored_pairs(cached_ids(texts, vocab)))
        if not single_pass and len(source) < batch_size:
            source = Concatenated([source] * batch_size)
        loader = Loader(
            source,
            _OfCheckedRecords(**vars(task)),
            batch_size=batch_size,
            shuffle=not single_pass,
            seed=random.getrandbits(62) if seed is None else seed,
            epochs=1 if single_pass else None,
            drop_remainder=not single_pass,
            world_size=1,  # Each process draws a seed of its own, as with the original.
        )
        self._batches = iter(loader)

    def next_batch(self) -> Batch | None:
        """Gives the next batch.

        Returns:
            A `Batch`, or None once a single pass is over.
        """
        if (arrays := next(self._batches, None)) is None:
            return None
        if self._decoding:
            rows = [0] * self._repeats or np.argsort(-arrays["enc_lens"], kind="stable")
            arrays = {name: array[rows] for name, array in arrays.items()}
        return Batch._of(arrays, self._task, partial(self._originals, arrays.pop("number")))

    def __iter__(self) -> Iterator[Batch]:
        return iter(self.next_batch, None)

    def _originals(self, numbers: Array) -> Originals:
        records = [self._texts.record(number) for number in numbers]
        return [record["article"] for record in records], [record["abstract"] for record in records]


class _Numbered(Source):
    """Keeps each record's number, by which its texts can be found later."""

    spec = RecordSpec("rows", is_opaque=True).stored({"number": Kind("int64")})

    def __init__(self, source: Source) -> None:
        self._source, self.alarms, self.length_ports = source, source.alarms, source.length_ports

    def __len__(self) -> int:
        return len(self._source)

    def gather(self, numbers: tf.Tensor) -> Records:
        return self._source.gather(numbers) | {"number": numbers}

    def lengths(self, numbers: tf.Tensor) -> Records:
        return self._source.lengths(numbers)


@dataclass(frozen=True)
class _OfCheckedRecords(Summarize):
    def select(self, sources: Sequence[Stream], keep_text: bool) -> list[Stream]:
        return list(sources)
