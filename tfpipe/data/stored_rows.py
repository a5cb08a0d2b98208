"""Rows of ids that a task makes once in Python, and that the graph then reads from the cache."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tfpipe.data.alarms import explained
from tfpipe.data.flat_store import FlatStore, Sizes, to_blocks
from tfpipe.data.records import Records, Specs
from tfpipe.data.source import Source, Subset
from tfpipe.data.spec import RecordSpec

_ROWS_AT_ONCE = 256
_NO_LIMIT = 2**31 - 1


class StoredRows(Source):
    """A row for each usable record of a source, with that record's kept fields.

    For each part it gives [n, longest] ids as `stored/PART`, and their lengths as `stored/PART_lens`.

    Args:
        records: The source.
        recipe: Its `repr` says all that decides the rows, the records too.
        rows: For each record, the ids of each part, or nothing if it is of no use.
        parts: Their names.
        findings: Gives JSON values that are to be kept, once the rows have been made.
    """

    def __init__(
        self,
        records: Source,
        recipe: object,
        rows: Iterable[Sequence[npt.ArrayLike]],
        parts: Sequence[str],
        findings: Callable[[], dict[str, Any]] = dict,
    ) -> None:
        unusable: list[int] = []
        self.store, self.findings = FlatStore.cached(
            recipe, _pieces(rows, unusable), len(parts), lambda: findings() | {"unusable": unusable}
        )
        self.name, self.parts, self.skipped = records.name, parts, len(self.findings["unusable"])
        self.spec = RecordSpec("rows", is_opaque=True).keeping(records.spec)
        self.length_ports = tuple(f"{part}_lens" for part in parts)
        self.alarms, self._records = [self.store.alarm], None
        if self.kept:
            self._records = Subset(records, np.delete(np.arange(len(records)), self.findings["unusable"]))
            self.alarms = [*self.alarms, *records.alarms]

    def __len__(self) -> int:
        return len(self.store)

    def gather(self, numbers: tf.Tensor) -> Records:
        places = self.store.locate(numbers)
        lengths = [part.lengths(_NO_LIMIT) for part in places]
        records = self.kept_fields(numbers)
        for part, ids, counts in zip(self.parts, self.store.padded(places, lengths), lengths, strict=True):
            records |= {f"stored/{part}": ids, f"stored/{part}_lens": counts}
        return records

    def lengths(self, numbers: tf.Tensor) -> Records:
        places = self.store.locate(numbers)
        return {name: part.lengths(_NO_LIMIT) for name, part in zip(self.length_ports, places, strict=True)}

    def all_lengths(self) -> npt.NDArray[np.int64]:
        """[rows, parts]"""
        groups = np.array_split(np.arange(len(self)), 1 + len(self) // 2**16)
        with explained(self.alarms):
            lengths = [list(self.lengths(tf.constant(group)).values()) for group in groups]
        return np.hstack(lengths).T.astype(np.int64)

    def kept_fields(self, numbers: tf.Tensor) -> Records:
        if self._records is None:
            return {}
        return {name: values for name, values in self._records.gather(numbers).items() if name in self.kept}


class PackedRows(Source):
    """Stored rows end to end. `row_of` says which row each is in.

    For each part it gives [n] strings for `decode_raw`, and the ragged lengths of the rows in them.
    """

    def __init__(self, rows: StoredRows, row_of: npt.NDArray[np.int64]) -> None:
        self._follow(rows)
        self._rows, self.spec = rows, packed_spec(rows.spec, rows.parts)
        self._members = tf.constant(np.argsort(row_of, kind="stable"), tf.int64)
        self._edges = tf.constant(np.cumsum(np.append(0, np.bincount(row_of))), tf.int64)

    def __len__(self) -> int:
        return len(self._edges) - 1

    def gather(self, numbers: tf.Tensor) -> Records:
        at = tf.ragged.range(tf.gather(self._edges, numbers), tf.gather(self._edges, numbers + 1))
        store, members = self._rows.store, tf.gather(self._members, at.values)
        records = self._rows.kept_fields(members)  # With kept fields, each row has one member.
        for part, places in zip(self._rows.parts, store.locate(members), strict=True):
            joined = tf.strings.unsorted_segment_join(
                store.strings(places), at.value_rowids(), tf.size(numbers)
            )
            records |= {
                f"stored/{part}": joined,
                f"stored/{part}_lens": at.with_values(places.lengths(_NO_LIMIT)),
            }
        return records


def packed_spec(records: RecordSpec, parts: Sequence[str]) -> RecordSpec:
    """Describes packed rows that were made of such `records`."""
    tensors: Specs = {}
    for part in parts:
        tensors[f"stored/{part}"] = tf.TensorSpec([None], tf.string)
        tensors[f"stored/{part}_lens"] = tf.RaggedTensorSpec([None, None], tf.int32)
    return RecordSpec("rows", tensors, is_opaque=True).keeping(records)


def _pieces(rows: Iterable[Sequence[npt.ArrayLike]], unusable: list[int]) -> Iterator[tuple[bytes, Sizes]]:
    """Yields what a flat store takes, and notes the numbers of the empty rows in `unusable`."""
    group = []
    for number, row in enumerate(rows):
        if row:
            group.append([np.asarray(ids, "<i4").tobytes() for ids in row])
        else:
            unusable.append(number)
        if len(group) == _ROWS_AT_ONCE:
            yield to_blocks(group)
            group = []
    if group:
        yield to_blocks(group)
