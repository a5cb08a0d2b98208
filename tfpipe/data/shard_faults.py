"""What Python does about a fault that the graph has met in a shard: name it, or find the good records."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from tfpipe.core.errors import DataError
from tfpipe.data.deck import Splits
from tfpipe.data.example_parser import ExampleParser
from tfpipe.data.python_calls import called_by_the_graph
from tfpipe.data.shard_files import Found, Shard
from tfpipe.data.shard_graph import Examples
from tfpipe.files.fields import BadRecordError

# A record's number takes reading the file up to it. Further in, it is named by its byte alone.
_NUMBERED_BYTES_TO_FAIL, _NUMBERED_BYTES_TO_SKIP = 2**30, 2**24
_LOOKS_BACK_BYTES = 2**20
_MEND = "Mend it, or pass --on-error skip to leave such records out."


@dataclass(frozen=True)
class ShardFaults:
    """`skip` hears of each record that is left out."""

    shards: Sequence[Shard]
    splits: Splits
    parser: ExampleParser
    skip: Callable[[DataError], None]

    def diagnose(self, split: int) -> DataError:
        """Reads the split again, to name the record."""
        shard, start, end = self._stretch(split)
        try:
            now = Shard.open(shard.path)._replace(promised=shard.promised)
            first = max(0, start - _LOOKS_BACK_BYTES)
            for item in now.records(first, end, counts=first <= _NUMBERED_BYTES_TO_FAIL):
                if error := item if isinstance(item, DataError) else check(self.parser, shard, item):
                    return error
        except DataError as error:
            return error
        if now != shard:
            return DataError(
                shard.path, "it was changed after the stream began", "Put it back, or start anew."
            )
        fix = "Check its storage, and resume. If its records have TFRecord files inside them, compress it."
        return DataError(shard.path, "it could not be read, though it can be now", fix)

    def salvage(self, split: int, row: int, turn: int) -> Iterator[Examples]:
        """A split's undamaged records, from this row on. A file that is gone or changed is not skipped."""
        pieces = self._salvaged(split, row, turn)
        while True:
            with called_by_the_graph():
                if (piece := next(pieces, None)) is None:
                    return
            yield piece

    def _salvaged(self, split: int, row: int, turn: int) -> Iterator[Examples]:
        shard, start, end = self._stretch(split)
        taken, bad, first = list[Found](), 0, row
        try:
            if is_same := Shard.open(shard.path)._replace(promised=shard.promised) == shard:
                items = shard.records(start, end, counts=start <= _NUMBERED_BYTES_TO_SKIP)
                for item in itertools.islice(items, first, None):
                    if isinstance(item, DataError):
                        self.skip(item)
                        bad += 1
                        continue
                    taken.append(item)
                    if len(taken) == turn and not shard.can_be_cut:
                        yield _examples(taken, row, bad, True)
                        taken, bad, row = [], 0, row + turn
        except DataError:
            is_same = False
        yield _examples(taken, row, bad, is_same)

    @called_by_the_graph()
    def sift(
        self,
        split: int,
        payloads: npt.NDArray[Any],
        places: npt.NDArray[np.int64],
        is_own: npt.NDArray[np.bool_],
    ) -> npt.NDArray[np.bool_]:
        """Says which of the rank's own records can be parsed."""
        shard, is_good = self._stretch(split)[0], is_own.copy()
        numbers = dict(places[:, :0:-1].tolist())
        if not places[0, 1] and places[0, 2] <= _NUMBERED_BYTES_TO_SKIP:
            items = shard.records(int(places[0, 2]), int(places[-1, 2]) + 1)
            numbers = {item.byte: item.number for item in items if isinstance(item, Found)}
        for row in np.flatnonzero(is_own):
            byte = int(places[row, 2])
            if error := check(self.parser, shard, Found(numbers.get(byte) or None, byte, payloads[row])):
                self.skip(error)
                is_good[row] = False
        return is_good

    def _stretch(self, split: int) -> tuple[Shard, int, float]:
        file, start, end = (int(column[split]) for column in self.splits)
        shard = self.shards[file]
        return shard, start, end if end < shard.size else np.inf


def check(parser: ExampleParser, shard: Shard, found: Found) -> DataError | None:
    try:
        parser.check(found.payload)
    except BadRecordError as bad:
        return shard.error(bad.cause, _MEND, found.number, found.byte)
    return None


def _examples(taken: Sequence[Found], row: int, bad: int, is_whole: bool) -> Examples:
    places = [(at, found.number or 0, found.byte) for at, found in enumerate(taken, row)]
    payloads = np.array([found.payload for found in taken], object)
    return Examples(payloads, np.array(places, np.int64).reshape(-1, 3), is_whole, row, bad)
