"""Records that Python tokenises once, into the cache, and the rows that are made of them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tfpipe.errors import ConfigError, DataError
from tfpipe.fields import OWN_FIELDS, BadRecordError, Texts
from tfpipe.progress import Progress
from tfpipe.sources.id_rows import IdRows
from tfpipe.sources.records import Records
from tfpipe.sources.selection import report_unusable
from tfpipe.sources.source import Source
from tfpipe.sources.stream import Stream
from tfpipe.text.counting import groups
from tfpipe.text.encoders import Encoder, Ids, require_spelling

Sample = Sequence[Ids]  # The parts that a task makes of a record: none, if it cannot use it.
Tokenize = Callable[[list[Texts], Counter[str]], Iterable[Sample]]


def stored_samples(
    source: Source, recipe: object, encoder: Encoder, tokenize: Tokenize, parts: int, fault: str
) -> IdRows:
    """The samples of all usable records. The `findings` have the tally, and the others' numbers as "empty".

    Args:
        recipe: Its `repr` says all that decides the samples, apart from the records.
        encoder: What `tokenize` uses.
        tokenize: Gives a sample for each of some records, and may count things in a tally.
        fault: What an unusable record has, for the warning.
    """
    tally, empty = Counter[str](), list[int]()

    def samples() -> Iterator[Sample]:
        done, first = 0, next(groups(source), [])
        for name in OWN_FIELDS:
            require_spelling(encoder, [record[name] for record in first], source.name)
        with Progress(f"Tokenising {source.name}", len(source)) as progress:
            try:
                for sample in (each for group in groups(source) for each in tokenize(group, tally)):
                    if sample:
                        yield sample
                    else:
                        empty.append(done)
                    progress.update(done := done + 1)
            except BadRecordError as bad:
                raise DataError(source.name, bad.cause, f"{bad.fix}.", done + 1, unit="record") from None

    rows = IdRows((recipe, source.cache_key()), samples, lambda: {**tally, "empty": empty}, parts)
    report_unusable(source.name, fault, len(rows.findings["empty"]), len(source))
    return rows


def require_no_kept_fields(source: Stream) -> None:
    if source.kept:
        raise ConfigError(
            f"Packed records share a row, so it cannot have their {', '.join(source.kept)}.\n"
            "Turn pack off, or leave keep and weight_field out."
        )


class Rows(Source):
    """Samples end to end. `row_of` says which row each is in, and `names` names their parts.

    For each part, a record has [n] strings for `decode_raw`, and the samples' ragged lengths as `NAME_lens`.
    """

    holds = "rows"

    def __init__(
        self, name: str, samples: IdRows, row_of: npt.NDArray[np.int64], names: Sequence[str]
    ) -> None:
        self.name, self._samples, self.alarms, self._names = name, samples, samples.alarms, names
        self._members = tf.constant(np.argsort(row_of, kind="stable"), tf.int64)
        self._edges = tf.constant(np.cumsum(np.append(0, np.bincount(row_of))), tf.int64)
        self.skipped = len(samples.findings["empty"])

    def __len__(self) -> int:
        return len(self._edges) - 1

    def gather(self, numbers: tf.Tensor) -> Records:
        at = tf.ragged.range(tf.gather(self._edges, numbers), tf.gather(self._edges, numbers + 1))
        records = {}
        for part, name in enumerate(self._names):
            samples = self._samples.read(tf.gather(self._members, at.values), part)
            records[name] = tf.strings.unsorted_segment_join(samples, at.value_rowids(), tf.size(numbers))
            records[f"{name}_lens"] = at.with_values(tf.strings.length(samples) // 4)
        return records
