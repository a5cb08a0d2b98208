"""What Python does about a fault that the graph has met in a shard: name it, or find the good records."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import numpy.typing as npt

from tfpipe.core.errors import DataError
from tfpipe.data.deck import Splits
from tfpipe.data.example_parser import ExampleParser
from tfpipe.data.pools import NUMBERED_BYTES
from tfpipe.data.python_calls import called_by_the_graph
from tfpipe.data.shard_files import Found, Shard
from tfpipe.data.shard_graph import Examples, Places
from tfpipe.data.shard_splits import Numbers
from tfpipe.files.fields import BadRecordError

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
        fix = "Check its storage, and resume. If its records have TFRecord files inside them, compress it."
        return self._fault(split, NUMBERED_BYTES["fail"]) or DataError(
            self._stretch(split)[0].path, "it could not be read, though it can be now", fix
        )

    @called_by_the_graph()
    def suspects(self, splits: Numbers) -> Numbers:
        """The first that has a fault, or all if none has one now."""
        return next((split[None] for split in splits if self._fault(split, 0)), splits)

    def salvage(self, splits: Numbers, row: int, turn: int) -> Iterator[Examples]:
        """Their undamaged records, from this row on. A file that is gone or changed is not skipped."""
        pieces = self._salvaged(splits, row, turn)
        while True:
            with called_by_the_graph():
                if (piece := next(pieces, None)) is None:
                    return
            yield piece

    @called_by_the_graph()
    def sift(
        self, splits: Numbers, payloads: npt.NDArray[Any], is_own: npt.NDArray[np.bool_], *columns: Numbers
    ) -> npt.NDArray[np.bool_]:
        """Says which of the rank's own records can be parsed. The `columns` are their `Places`."""
        places, is_good, numbers = Places(*columns), is_own.copy(), cache(self._numbers)
        for at in np.flatnonzero(is_own):
            split, byte = splits[places.card[at]], int(places.byte[at])
            try:
                self.parser.check(payloads[at])
            except BadRecordError as bad:
                number = int(places.number[at]) or numbers(split).get(byte)
                self.skip(self._stretch(split)[0].error(bad.cause, _MEND, number, byte))
                is_good[at] = False
        return is_good

    def _fault(self, split: int, numbered_bytes: int) -> DataError | None:
        shard, start, end = self._stretch(split)
        try:
            now, first = shard.reopened(), max(0, start - _LOOKS_BACK_BYTES)
            for item in now.records(first, end, counts=first <= numbered_bytes):
                if error := item if isinstance(item, DataError) else check(self.parser, shard, item):
                    return error
        except DataError as error:
            return error
        changed = DataError(
            shard.path, "it was changed after the stream began", "Put it back, or start anew."
        )
        return None if now == shard else changed

    def _salvaged(self, splits: Numbers, first_row: int, turn: int) -> Iterator[Examples]:
        taken, bad, row = list[tuple[int, int, Found]](), 0, first_row
        try:
            for card, (shard, start, end) in enumerate(map(self._stretch, splits)):
                if not (is_same := shard.reopened() == shard):
                    break
                rows = itertools.count(first_row)
                items = shard.records(start, end, counts=start <= NUMBERED_BYTES["skip"])
                for item in itertools.islice(items, first_row, None):
                    if isinstance(item, DataError):
                        self.skip(item)
                        bad += 1
                        continue
                    taken.append((card, next(rows), item))
                    if len(taken) == turn and not shard.can_be_cut:
                        yield _examples(taken, row, bad, True)
                        taken, bad, row = [], 0, row + turn
        except DataError:
            is_same = False
        yield _examples(taken, row, bad, is_same)

    def _numbers(self, split: int) -> dict[int, int | None]:
        """Of its records, by their bytes."""
        shard, start, end = self._stretch(split)
        items = shard.records(start, end) if start <= NUMBERED_BYTES["skip"] else []
        return {item.byte: item.number for item in items if isinstance(item, Found)}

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


def _examples(
    taken: Sequence[tuple[int, int, Found]], rows_before: int, bad: int, is_whole: bool
) -> Examples:
    """Each record comes with its card and its row."""
    places = np.array([(card, row, found.number or 0, found.byte) for card, row, found in taken], np.int64)
    payloads = np.array([found.payload for *_, found in taken], object)
    return Examples(payloads, Places(*places.reshape(-1, 4).T), is_whole, rows_before, bad)
