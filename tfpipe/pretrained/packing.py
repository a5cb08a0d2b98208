"""Which samples share a row."""

import bisect
from collections import defaultdict

import numpy as np
import numpy.typing as npt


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
