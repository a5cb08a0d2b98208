"""Which samples share a row."""

import bisect
import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

Lengths = npt.NDArray[np.int64]  # [samples, parts]


class Packing(NamedTuple):
    """`limits` has the most ids of each part in a row."""

    limits: tuple[int, ...]

    @property
    def capacity(self) -> int:
        return math.prod(self.limits)

    def sizes(self, lengths: Lengths) -> npt.NDArray[np.int64]:
        """A sample takes up the largest of its parts' shares of a row, so all of them fit."""
        return np.max(lengths * [self.capacity // limit for limit in self.limits], 1)

    def rows(self, lengths: Lengths) -> npt.NDArray[np.int64]:
        return best_fit(self.sizes(lengths), self.capacity)


def best_fit(lengths: npt.NDArray[np.int64], capacity: int) -> npt.NDArray[np.int64]:
    """Each sample's row. From the longest down, each goes where it leaves the least room."""
    rows, count = np.empty_like(lengths), 0
    rows_with: dict[int, list[int]] = defaultdict(list)
    rooms: list[int] = []  # Those that some row has, in order.
    for sample in np.argsort(-lengths, kind="stable").tolist():
        length = int(lengths[sample])
        if (at := bisect.bisect_left(rooms, length)) == len(rooms):
            row, room, count = count, capacity, count + 1
        else:
            room = rooms[at]
            row = rows_with[room].pop()
            if not rows_with[room]:
                del rooms[at]
        if not rows_with[room - length]:
            bisect.insort(rooms, room - length)
        rows_with[room - length].append(row)
        rows[sample] = row
    return rows
