"""From any source or stream of pairs to rows of ids, with one sample in each or several."""

import numpy as np

from tfpipe.core.errors import ConfigError
from tfpipe.data.source import Source
from tfpipe.data.stored_rows import PackedRows
from tfpipe.data.stream import Stream
from tfpipe.pretrained.packing import Packing
from tfpipe.pretrained.samples import Samples, stored_samples
from tfpipe.pretrained.streamed import packed_stream, streamed_samples


def rows_of(records: Stream, samples: Samples, packing: Packing | None) -> Stream:
    """They have the fields of `PackedRows`."""
    if packing and records.kept:
        raise ConfigError(
            f"Packed records share a row, so it cannot have their {', '.join(records.kept)}.\n"
            "Turn pack off, or leave keep and weight_field out."
        )
    if not isinstance(records, Source):
        return packed_stream(records, samples, packing) if packing else streamed_samples(records, samples)
    stored = stored_samples(records, samples)
    return PackedRows(stored, packing.rows(stored.all_lengths()) if packing else np.arange(len(stored)))
