"""Files of any format that has one record after another, local or remote, as a stream that Python reads."""

import hashlib
import itertools
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cached_property
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfpipe.core.errors import ConfigError, DataError
from tfpipe.data.alarms import PythonAlarm
from tfpipe.data.deck import SPLIT_BYTES, UNPACKED, Card, Splits
from tfpipe.data.pools import NUMBERED_BYTES, PIECES_TO_A_POOL, Piece, PooledStream
from tfpipe.data.python_calls import called_by_the_graph, restore_malloc
from tfpipe.data.records import Records, Specs, column_specs, from_columns, to_columns
from tfpipe.data.spec import RecordSpec
from tfpipe.data.stream import Epoch
from tfpipe.data.turns import Reader, in_turns
from tfpipe.files.columnar import PARQUET
from tfpipe.files.fields import Texts
from tfpipe.files.file import File, sampling_step
from tfpipe.files.format import Span
from tfpipe.files.input import FORMATS, Input, Record, RecordFile
from tfpipe.files.kept import Kind
from tfpipe.files.parts import Part, held_bytes, least_span, require_streamable
from tfpipe.files.scan import Faults, Scan

_LOCAL_THREADS, _REMOTE_THREADS = 2, 32  # They share the interpreter, so more only help to wait.
_VALUE_BYTES = 8
_HELD_POOLS = 4  # What all the open files may hold, where each holds much.


class _Turn(NamedTuple):
    records: list[Texts]
    bytes: int
    bad: int
    error: DataError | None = None


class FileStream(PooledStream):
    """Only the first records of a few files are read now; other faults show later.

    Args:
        sample: A scan of those few. It has chosen the fields.
    """

    def __init__(self, files: Sequence[File], sample: Scan, spec: RecordSpec, megabytes: int) -> None:
        self.name, self._files, self._sample = sample.name, files, sample
        self._inputs = [_Opened(file, sample) for file in files]
        for input in sample.inputs:
            require_streamable(input)
        self._first = sample.first_texts()
        self.spec = spec.stored(sample.kinds.widest())

        # A file's name has to stand for its content, which is not looked at before its turn.
        sampled = [input for input in sample.inputs if isinstance(input, RecordFile)]
        spans = dict(sorted((_shape(input.name), least_span(input)) for input in sampled))  # The largest.
        is_dense = {_shape(it.name): it.file.is_packed or it.format is PARQUET for it in sampled}
        shapes = [_shape(file.name) for file in files]
        least = np.array([spans.get(shape, 0) for shape in shapes])
        self._splits = Splits.of([file.size for file in files], least > 0, np.maximum(least, SPLIT_BYTES))
        gains = np.array([UNPACKED if is_dense.get(shape, True) else 1 for shape in shapes])
        self._expected = (self._splits.end - self._splits.start) * gains[self._splits.file]
        record_bytes = _size(self._first) // len(self._first)
        held = max(held_bytes(input, record_bytes) for input in {it.format: it for it in sampled}.values())
        most_open = max(_HELD_POOLS * megabytes * 2**20 // held, 2) if held else None
        super().__init__(self._expected, record_bytes, megabytes, Faults(sample.options.on_error), most_open)
        self._fault = PythonAlarm()
        self.alarms = [*self.alarms, self._fault]

    @property
    def seeks(self) -> bool:
        return bool(self._expected.max() <= SPLIT_BYTES)

    @cached_property
    def fingerprint(self) -> str:
        """Files may move, if their order stays. Kept fields count, since they help to fill a pool."""
        step = sampling_step(file.size for file in self._files)
        wanted, options = self._sample.wanted, self._sample.options
        fields = [(it.key, it.name or it.chosen, it.lists, it.further) for it in wanted.texts]
        content = [file.identity(step) for file in self._files], self._splits.start.tolist()
        described = repr((content, fields, options.format, options.encoding))
        digest = hashlib.sha256(described.encode()).hexdigest()[:16]
        kept = "".join(f", keeping {name}" for name in sorted(field.name or "" for field in wanted.kept))
        return f"{len(self._files):,} files with digest {digest}{kept}, in pools of {self._megabytes:,} MB"

    def first_records(self) -> Records:
        columns = self._columns(self._first, self.spec.tensors)
        specs = column_specs(self.spec.tensors)
        return from_columns(map(tf.constant, columns, (spec.dtype for spec in specs)), self.spec.tensors)

    def make_portable(self) -> None:
        raise ConfigError(
            f"{self.name} is read in Python, which a service's workers do not run.\n"
            "Leave the service out, and scale with ranks. Or write TFRecord shards with `tfpipe prepare`."
        )

    def pieces(self, hand: Card, open_files: int, epoch: Epoch, passed: tf.Tensor) -> tf.data.Dataset:
        specs = self.spec.tensors | (self.spec.lists_beside if epoch.with_references else {})

        def generate(*members: Any) -> Iterator[tuple[Any, ...]]:
            restore_malloc()
            cards = itertools.starmap(Card, zip(*(each.tolist() for each in members), strict=True))
            with closing(self._read(cards, open_files, specs)) as pieces:
                while piece := called_by_the_graph()(next)(pieces, None):
                    yield piece

        def checked(fault: tf.Tensor, size: tf.Tensor, bad: tf.Tensor, *columns: tf.Tensor) -> Piece:
            with tf.control_dependencies([self._fault.check(fault)]):
                return Piece(from_columns(columns, specs), tf.identity(size), bad)

        signature = (tf.TensorSpec([], tf.string), *[tf.TensorSpec([], tf.int64)] * 2, *column_specs(specs))
        read = tf.data.Dataset.from_generator(generate, args=tuple(hand), output_signature=signature)
        return epoch.skip(read.map(checked), passed)

    def _read(self, cards: Iterator[Card], open_files: int, specs: Specs) -> Any:
        """Yields each piece's fault, bytes, bad records and columns. A fault follows the good records."""
        threads = _LOCAL_THREADS if all(file.is_on_disk for file in self._files) else _REMOTE_THREADS
        with closing(in_turns(map(self._turns, cards), open_files, min(threads, self._most_open))) as turns:  # type: ignore[type-var]
            while taken := list(itertools.islice(turns, max(open_files // PIECES_TO_A_POOL, 1))):
                columns = self._columns([record for turn in taken for record in turn.records], specs)
                error = next((turn.error for turn in taken if turn.error), None)
                if not error or len(taken) == 1:
                    yield "", sum(turn.bytes for turn in taken), sum(turn.bad for turn in taken), *columns
                if error:
                    yield self._fault.note(error), 0, 0, *columns

    def _turns(self, card: Card) -> Reader[_Turn]:
        """The records of a split that are the card's."""
        number, start, end = (int(column[card.split]) for column in self._splits)
        file, on_error = self._files[number], self._faults.on_error
        records: list[Texts] = []
        bad, unread = 0, card.share_of(int(self._expected[card.split]))
        try:
            part = Part(self._inputs[number].get(), Span(start, end), NUMBERED_BYTES[on_error])
            for row, item in enumerate(part.records(self._sample.wanted)):
                if row and row % card.turn == 0:
                    if file.is_on_disk:
                        file.require_unchanged()
                    self._sample.announce([file])
                    yield (turn := _Turn(records, _size(records), bad)), False
                    records, bad, unread = [], 0, unread - turn.bytes
                if not card.owns(row):
                    continue
                if isinstance(item, Record) and self.kept:
                    item = self._of_our_kinds(item, part)
                if isinstance(item, Record):
                    records.append(item.texts)
                    continue
                file.require_unchanged()
                self.skip_or_raise(item)
                bad += 1
            file.require_unchanged()
            self._sample.announce([file])
        except DataError as error:
            yield _Turn(records, 0, bad, error), True
            return
        # Fields that are not read count too, or they would pass for data that damage has taken.
        yield _Turn(records, max(_size(records), 0 if part.has_lost_records else unread), bad), True

    def _of_our_kinds(self, record: Record, input: Input) -> Record | DataError:
        for key, usual in self.spec.kinds.items():
            if Kind.holding([kind := Kind.of(record.texts[key]), usual]) != usual:
                first = "an empty list, or one of bool," if usual == Kind.of([]) else usual
                cause = f"its field {input.kept_names[key]!r} is {kind}, but {first} in the first records"
                fix = "Write it alike in all of them, or use tfpipe.read, which widens the type."
                return DataError(input.name, cause, fix, *input.place(record.entry), input.unit)
        return record

    def _columns(self, records: Sequence[Texts], specs: Specs) -> list[Any]:
        values = {name: [record.get(name, ()) for record in records] for name in specs}
        values |= {key: list(map(kind.cast, values[key])) for key, kind in self.spec.kinds.items()}
        return to_columns(values, specs)


class _Opened:
    """A file's format, which the first thread that comes to it finds out."""

    def __init__(self, file: File, sample: Scan) -> None:
        self._file, self._format = file, FORMATS.get(sample.options.format or "")
        self._input: RecordFile | None = None
        self._lock = threading.Lock()

    def get(self) -> RecordFile:
        with self._lock:
            self._input = self._input or RecordFile(self._file, self._format)
        require_streamable(self._input)
        return self._input


def _shape(name: str) -> str:
    """What the names of a dataset's files have in common."""
    return re.sub(r"\d", "", "".join(PurePath(name).suffixes[-2:]).lower())


def _size(records: Sequence[Texts]) -> int:
    """About the bytes that they take."""
    values = [value for record in records for value in record.values()]
    values += [item for value in values if type(value) is list for item in value]
    return sum(len(value) for value in values if isinstance(value, str | bytes)) + _VALUE_BYTES * len(values)
