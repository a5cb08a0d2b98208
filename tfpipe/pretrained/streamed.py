"""Pairs of texts that Python tokenises and packs as a stream passes. Rows look like those of `PackedRows`."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfpipe.core.errors import ConfigError, DataError
from tfpipe.core.progress import log
from tfpipe.data.in_python import PythonStream, Values
from tfpipe.data.records import Records
from tfpipe.data.selection import keep_usable
from tfpipe.data.source import Source
from tfpipe.data.stored_rows import packed_spec
from tfpipe.data.stream import Chunk, Epoch, Stream, positioned
from tfpipe.files.fields import PAIR_KEYS, BadRecordError, Texts
from tfpipe.pairs.fields import CHAT, TURNS, stored_beside
from tfpipe.pretrained.packing import Lengths, Packing
from tfpipe.pretrained.samples import Row, Samples
from tfpipe.text.encoders import require_spelling

_PACKED_ROWS = 128  # Of which only the last is left half empty.
_PACKED_SAMPLES = (2**10, 2**16)


def streamed_samples(stream: Stream, samples: Samples) -> Stream:
    """A row for each usable record."""
    first = f"stored/{samples.parts[0]}"
    return keep_usable(_Tokenized(stream, samples), lambda rows: rows[first] != "", samples.fault)


def packed_stream(stream: Stream, samples: Samples, packing: Packing) -> Stream:
    """Rows of several samples. The first records say how many samples make enough rows to choose among."""
    first = packing.sizes(_lengths(_Tokenized(stream, samples).rows(_first_texts(stream)), samples.parts))
    count = _PACKED_ROWS * packing.capacity * len(first) // max(int(first.sum()), 1)
    return _Packed(streamed_samples(stream, samples), samples, int(np.clip(count, *_PACKED_SAMPLES)), packing)


class _Tokenized(PythonStream):
    """An unusable record gives empty strings."""

    def __init__(self, stream: Stream, samples: Samples) -> None:
        super().__init__(stream, samples.user)
        if samples.reads_turns and _comes_of_a_source(stream):
            raise ConfigError(
                f"{samples.user} cannot follow random_map on a source, which hides a conversation's turns.\n"
                "Give the files to tfpipe.stream."
            )
        for texts in _first_texts(stream).values():
            require_spelling(samples.encoder, [text.decode() for text in texts], stream.name)
        self.spec, self._samples, self._told = packed_spec(stream.spec, samples.parts), samples, set[str]()

    def chunks(self, epoch: Epoch) -> tf.data.Dataset:
        stored = {name: spec for name, spec in self.spec.tensors.items() if name not in self.kept}
        names = [*PAIR_KEYS, *({TURNS, CHAT} - set(self._parent.fields))]

        def tokenize(place: tf.Tensor, records: Records) -> Chunk:
            rows = self._call(self.rows, {name: records[name] for name in names if name in records}, stored)
            return Chunk(place, rows | {name: records[name] for name in self.kept})

        own = self._start(epoch)[0]._replace(with_references=self._samples.reads_turns)
        return self._parent.chunks(own).map(lambda chunk: tokenize(*chunk), 2, name="tokenize")

    def rows(self, texts: Values) -> Values:
        records = [_record(dict(zip(texts, row, strict=True))) for row in zip(*texts.values(), strict=True)]
        tally, nothing = Counter[str](), [np.zeros(0, np.int32)] * len(self._samples.parts)
        rows = [row or nothing for row in self._tokenized(records, tally)] if records else []
        for fate in (+tally).keys() - self._told:
            self._told.add(fate)
            log.warning("%s: some samples %s.", self.name, fate)
        values: dict[str, list[Any]] = {}
        for at, part in enumerate(self._samples.parts):
            values[f"stored/{part}"] = [np.asarray(row[at], "<i4").tobytes() for row in rows]
            values[f"stored/{part}_lens"] = [[len(row[at])] for row in rows]
        return values

    def _tokenized(self, records: list[Texts], tally: Counter[str]) -> list[Row]:
        try:
            return list(self._samples.tokenize(records, tally))
        except BadRecordError as bad:
            if len(records) > 1:
                return [row for record in records for row in self._tokenized([record], tally)]
            cause = f"{bad.cause}, in the record that ends {records[0]['abstract'][-60:]!r}"
            fix = f"{bad.fix}, or pass --on-error skip to leave such records out."
        self.skip_or_raise(DataError(self.name, cause, fix))
        return [()]


class _Packed(PythonStream):
    """Packs `count` samples at a time. A place is the first one's chunk's, and then its row in that."""

    def __init__(self, stream: Stream, samples: Samples, count: int, packing: Packing) -> None:
        super().__init__(stream, samples.user, further_places=1)
        self._parts, self._count, self._packing = samples.parts, count, packing

    def chunks(self, epoch: Epoch) -> tf.data.Dataset:
        def pack(positions: tf.Tensor, rows: Records) -> Chunk:
            return Chunk(tf.roll(positions[0], -1, 0), self._call(self._rows, rows, self.spec.tensors))

        own, row = self._start(epoch)
        samples = self._parent.chunks(own).map(positioned).unbatch().skip(row[0])
        return samples.batch(self._count).map(pack, name="pack")

    def _rows(self, samples: Values) -> Values:
        lengths, members = _lengths(samples, self._parts), defaultdict[int, list[int]](list)
        for sample, row in enumerate(self._packing.rows(lengths).tolist()):
            members[row].append(sample)
        # Rows are made from the longest sample down. In the order of those samples, they are mixed again.
        totals = lengths.sum(1).tolist()
        rows = sorted(members.values(), key=lambda row: max(row, key=totals.__getitem__))
        values: dict[str, list[Any]] = {}
        for at, part in enumerate(self._parts):
            ids = samples[f"stored/{part}"]
            values[f"stored/{part}"] = [b"".join(ids[sample] for sample in row) for row in rows]
            values[f"stored/{part}_lens"] = [lengths[row, at].tolist() for row in rows]
        return values


def _first_texts(stream: Stream) -> Values:
    first = stream.first_records()
    return {name: first[name].numpy().tolist() for name in PAIR_KEYS}


def _record(values: dict[str, Any]) -> Texts:
    texts = {name: values[name].decode() for name in PAIR_KEYS}
    return texts | stored_beside(values, texts["abstract"])


def _lengths(samples: Values, parts: Sequence[str]) -> Lengths:
    return np.hstack([np.array(samples[f"stored/{part}_lens"], np.int64).reshape(-1, 1) for part in parts])


def _comes_of_a_source(stream: Stream) -> bool:
    return isinstance(stream, Source) or any(map(_comes_of_a_source, stream.parents))
