"""Finding the records of a split in a plain TFRecord file, by headers whose checksums hold.

The graph cannot read from the middle of a file unless a record starts there. So this runs in NumPy, once for
each split, and tells `TFRecordDataset` where to start and how many records to take.
"""

from collections.abc import Sequence
from functools import cache

import google_crc32c
import numpy as np
import numpy.typing as npt

from tfpipe.core.errors import DataError
from tfpipe.core.limits import MAX_RECORD_BYTES
from tfpipe.data.deck import Splits
from tfpipe.data.python_calls import called_by_the_graph
from tfpipe.data.shard_files import HEAD_BYTES, Shard, opened
from tfpipe.files.tfrecord import CHECKSUM_MASK, FRAMING_BYTES, HEADER_BYTES, checksum_matches

Numbers = npt.NDArray[np.int64]

_MARGIN_BYTES = 2**16  # Before a split, to see the record that reaches into it.
_DAMAGED = (0, -1)


@called_by_the_graph()
def locate(shards: Sequence[Shard], splits: Splits, numbers: npt.ArrayLike) -> Numbers:
    """Returns each split's first record's byte, and its number of records: -1 if it is damaged or changed."""
    found = []
    for file, start, end in np.transpose([column[np.array(numbers)] for column in splits]).tolist():
        try:
            found.append(_locate(shards[file], start, end))
        except DataError:
            found.append(_DAMAGED)
    return np.array(found, np.int64)


def _locate(shard: Shard, start: int, end: int) -> tuple[int, int]:
    origin, stop = max(start - _MARGIN_BYTES, 0), min(end + HEADER_BYTES - 1, shard.size)
    with opened(shard.path) as file:
        is_same = google_crc32c.value(file.read(HEAD_BYTES)) == shard.head_checksum
        file.seek(shard.size - len(shard.tail))
        is_same &= file.read(len(shard.tail) + 1) == shard.tail
        file.seek(origin)
        if len(block := file.read(stop - origin)) < stop - origin or not is_same:
            return _DAMAGED
        starts, ends = (origin + places for places in _outer_records(block))
        if not len(starts):  # It may lie inside one long record.
            return (0, 0) if start else _DAMAGED
        # Each record must end where the next starts, also in the next split, or some are lost in silence.
        if (last := int(ends[-1])) < shard.size:
            file.seek(last)
            if not checksum_matches(file.read(HEADER_BYTES)):
                return _DAMAGED
    first = int(np.searchsorted(starts, start))
    linked = max(first - 1, 0)
    is_chain = np.array_equal(ends[linked:-1], starts[linked + 1 :]) and end <= last <= shard.size
    is_short = np.all(ends[first:] - starts[first:] <= MAX_RECORD_BYTES + FRAMING_BYTES)
    if not (is_chain and is_short and (start or starts[0] == 0)):
        return _DAMAGED
    return (int(starts[first]) if first < len(starts) else 0), len(starts) - first


def _outer_records(block: bytes) -> tuple[Numbers, Numbers]:
    """Where the records start and end whose headers are in these bytes, and not inside another of them."""
    # The upper half of a length is zero, so it holds two zero bytes at an even place.
    zeros = 2 * np.flatnonzero(np.frombuffer(block, np.int16, len(block) // 2) == 0)
    places = (zeros[:, None] - [5, 4]).ravel()
    places = places[(places >= 0) & (places + HEADER_BYTES <= len(block))]
    headers = np.frombuffer(block, np.uint8)[np.add.outer(places, range(HEADER_BYTES))]
    lengths, upper, stored = headers.view("<u4").T.astype(np.int64)
    crc = np.bitwise_xor.reduce(_checksum_terms()[np.arange(4), headers[:, :4]], axis=1)
    is_header = (upper == 0) & (((crc >> 15 | crc << 17) + CHECKSUM_MASK) % 2**32 == stored)
    starts, ends = places[is_header], (places + lengths + FRAMING_BYTES)[is_header]
    if np.all(ends[:-1] <= starts[1:]):
        return starts, ends
    outer = [0]
    while (following := int(np.searchsorted(starts, ends[outer[-1]]))) < len(starts):
        outer.append(following)
    return starts[outer], ends[outer]


@cache
def _checksum_terms() -> Numbers:
    """[4, 256]. A CRC is linear, so that of a length is the XOR of a term for each of its bytes."""
    lengths = [[(byte << 8 * at).to_bytes(8, "little") for byte in range(256)] for at in range(4)]
    terms = np.array([list(map(google_crc32c.value, row)) for row in lengths], np.int64)
    terms[1:] ^= terms[0, 0]
    return terms
