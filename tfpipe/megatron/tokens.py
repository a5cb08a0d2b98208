"""A source whose records are sequences of token ids."""

import copy
import hashlib
from functools import cached_property
from pathlib import Path

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tfpipe.core.errors import ConfigError, DataError
from tfpipe.core.storage import reading
from tfpipe.data.alarms import CHANGED, COPY_AGAIN
from tfpipe.data.records import Records
from tfpipe.data.source import Source
from tfpipe.data.spec import RecordSpec
from tfpipe.files.fields import Texts
from tfpipe.megatron.byte_ranges import Held, Mapped
from tfpipe.megatron.indexed import Index, pair, read_index

_SAMPLED_SEQUENCES = 256
_SAMPLED_BYTES = 4096
_MOCK_DOCUMENTS, _DISTINCT_MOCK_DOCUMENTS, _MOCK_LENGTH = 100_000, 1024, 2048


class TokenSource(Source):
    """An indexed dataset, or a run of its sequences.

    Attributes:
        index: Of the sequences that it has. Its document boundaries may lie beyond them.
        content: The tokens, for the graph.
        path: The `.bin`, or None if there is no file.
        cache: Where indices of it are kept, if not in the usual cache.
    """

    spec = RecordSpec("tokens", {"tokens": tf.TensorSpec([None], tf.string)}, is_opaque=True)

    def __init__(
        self, name: str, index: Index, tokens: Path | bytes, mmap: bool = True, cache: Path | None = None
    ) -> None:
        self.name, self.index, self.cache = name, index, cache
        self.path = tokens.resolve() if isinstance(tokens, Path) else None
        self._held = tokens if isinstance(tokens, bytes) else b""
        self.content: Held | Mapped
        if isinstance(tokens, bytes):
            self.content = Held(tokens)
        else:
            with reading(tokens):
                self.content = Mapped(tokens) if mmap else Held(tokens.read_bytes())
                self._written = tokens.stat().st_mtime_ns
        self.alarms = [self.content.alarm] if isinstance(self.content, Mapped) else []

    @classmethod
    def open(cls, prefix: Path, mmap: bool = True, cache: Path | None = None) -> "TokenSource":
        return cls(str(prefix), read_index(prefix), pair(prefix)[1], mmap, cache)

    @classmethod
    def mock(cls, seed: int, vocab_size: int, eod_id: int) -> "TokenSource":
        """Documents of random ids and lengths, each ending in `eod_id`."""
        random = np.random.default_rng(seed)
        lengths = random.integers(2, _MOCK_LENGTH, _DISTINCT_MOCK_DOCUMENTS, "i4")
        tokens = random.integers(vocab_size - 1, size=lengths.sum(), dtype="i4")
        tokens += tokens >= eod_id
        tokens[(ends := np.cumsum(lengths, dtype="i8")) - 1] = eod_id
        drawn = random.integers(len(lengths), size=_MOCK_DOCUMENTS)
        index = Index(tokens.dtype, lengths[drawn], 4 * (ends - lengths)[drawn], np.arange(len(drawn) + 1))
        return cls("the mock data", index, tokens.tobytes())

    def __len__(self) -> int:
        return len(self.index.lengths)

    @property
    def weight(self) -> int:
        """The number of tokens."""
        return int(self.index.lengths.sum(dtype=np.int64))

    def share(self, low: float, high: float) -> "TokenSource":
        """The sequences between two fractions, as Megatron rounds them."""
        run, part, index = slice(round(low * len(self)), round(high * len(self))), copy.copy(self), self.index
        for remembered in ("fingerprint", "layout", "last_ids"):
            vars(part).pop(remembered, None)
        part.index = Index(index.dtype, index.lengths[run], index.offsets[run], index.documents - run.start)
        return part

    def documents(self) -> npt.NDArray[np.int64]:
        """[documents, 2]: where each starts, in bytes, and its tokens. One with a gap in it counts as two."""
        lengths, offsets, edges = (
            self.index.lengths.astype(np.int64),
            self.index.offsets,
            self.index.documents,
        )
        is_first = np.append(True, offsets[1:] != (offsets + lengths * self.index.dtype.itemsize)[:-1])
        is_first[edges[(edges >= 0) & (edges < len(self))]] = True
        is_first[edges.max(initial=0) :] = True  # Some writers mark no documents.
        first = np.flatnonzero(is_first)
        return np.stack([offsets[first], np.add.reduceat(lengths, first)], 1)

    @cached_property
    def last_ids(self) -> set[int]:
        """The ids that end a sample of its documents, from the first to the last."""
        edges, dtype, ids = self.index.documents, self.index.dtype, set()
        edges = edges[np.searchsorted(edges, 0, "right") : np.searchsorted(edges, len(self), "right")]
        places = np.linspace(0, (len(edges) or len(self)) - 1, min(len(self), _SAMPLED_SEQUENCES), dtype=int)
        for number in np.unique(edges[places] - 1 if len(edges) else places):
            if length := int(self.index.lengths[number]):
                ids.add(int(np.frombuffer(self._read(number, dtype.itemsize, length - 1), dtype)[0]))
        return ids

    def require_end(self, eod_id: int) -> None:
        """Refuses an id that ends no sampled document. Rows of one length may have their ends anywhere."""
        if eod_id in self.last_ids or not self.last_ids:
            return
        first = range(min(len(self), _SAMPLED_SEQUENCES))
        if len(set(self.index.lengths[first[:-1]])) == 1 and any(eod_id in self[n]["tokens"] for n in first):
            return
        fix = "Leave out eod_id, or the tokenizer that gives it, or write the data again with end tokens."
        if len(self.last_ids) == 1:
            fix = f"They all end in {min(self.last_ids)}: give that as eod_id, or check the tokenizer."
        raise DataError(self.name, f"the end id, {eod_id}, ends none of the sampled documents", fix)

    def record(self, number: int) -> Texts:
        size = int(self.index.lengths[number]) * self.index.dtype.itemsize
        return {"tokens": np.frombuffer(self._read(number, size), self.index.dtype).astype(int).tolist()}

    def gather(self, numbers: tf.Tensor) -> Records:
        """Each sequence as the bytes that the file holds."""
        lengths, offsets = (tf.cast(tf.gather(values, numbers), tf.int64) for values in self.index[1:3])
        return {"tokens": self.content.read(offsets, lengths * self.index.dtype.itemsize)}

    @cached_property
    def layout(self) -> str:
        """A digest of the index."""
        digest = hashlib.sha256(self.index.dtype.str.encode())
        for values in self.index[1:]:
            digest.update(values.data)
        return digest.hexdigest()

    def digest(self) -> str:
        """Hashes the index and a sample of the tokens: reading terabytes would hold up every start."""
        digest = hashlib.sha256(self.layout.encode())
        for number in np.unique(np.linspace(0, len(self) - 1, _SAMPLED_SEQUENCES, dtype=int)):
            digest.update(self._read(number, _SAMPLED_BYTES))
        return digest.hexdigest()

    def _with_mapping(self, mapping: object) -> Source:
        raise ConfigError("map_fields takes records of text. Write other tokens with tfpipe.write_indexed.")

    def _read(self, number: int, size: int, skipped: int = 0) -> bytes:
        start = int(self.index.offsets[number]) + skipped * self.index.dtype.itemsize
        if self.path is None:
            return self._held[start : start + size]
        with reading(self.path), self.path.open("rb") as file:
            if self.path.stat().st_mtime_ns != self._written:
                raise DataError(self.path, CHANGED, COPY_AGAIN)
            file.seek(start)
            return file.read(size)
