"""Pairs of texts that Python tokenises once, into the cache."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from tfpipe.core.errors import DataError, DataWarning
from tfpipe.core.groups import groups, in_parallel
from tfpipe.core.progress import Progress
from tfpipe.data.source import Source
from tfpipe.data.stored_rows import StoredRows
from tfpipe.files.fields import PAIR_KEYS, BadRecordError, Texts
from tfpipe.files.scan import report_unusable
from tfpipe.text.encoders import Encoder, Ids, require_spelling

Row = Sequence[Ids]  # The parts that a task makes of a record: none, if it cannot use it.
Tokenize = Callable[[list[Texts], Counter[str]], Iterable[Row]]


class Samples(NamedTuple):
    """How a task makes its samples.

    Attributes:
        user: The task's name.
        recipe: Its `repr` says all that decides the samples, apart from the records.
        encoder: What `tokenize` uses.
        tokenize: Gives a sample for each of some records. It may tally what befalls them, in words.
        parts: The names of a sample's parts.
        fault: What an unusable record has, for the warning.
        reads_turns: Whether it wants those of a conversation.
    """

    user: str
    recipe: object
    encoder: Encoder
    tokenize: Tokenize
    parts: Sequence[str]
    fault: str
    reads_turns: bool = False


def stored_samples(source: Source, samples: Samples) -> StoredRows:
    """The samples of all usable records."""
    tally, done = Counter[str](), 0

    def tokenized(group: list[Texts]) -> list[Row]:
        nonlocal done
        made = []
        try:
            for sample in samples.tokenize(group, tally):
                made.append(sample)
                done += 1
        except BadRecordError as bad:
            raise DataError(source.name, bad.cause, f"{bad.fix}.", done + 1, unit="record") from None
        return made

    def rows() -> Iterator[Row]:
        first = next(groups(source), [])
        for name in PAIR_KEYS:
            require_spelling(samples.encoder, [record[name] for record in first], source.name)
        with Progress(f"Tokenising {source.name}", len(source)) as progress:
            for made in in_parallel(tokenized, groups(source), threads=1):  # Meanwhile, more is read.
                yield from made
                progress.update(done)

    recipe = samples.recipe, source.cache_key()
    stored = StoredRows(source, recipe, rows(), samples.parts, lambda: {"tally": +tally})
    report_unusable(source.name, samples.fault, stored.skipped, len(source))
    for fate, count in stored.findings["tally"].items():
        warnings.warn(
            f"{source.name}: {count:,} of {len(source):,} samples {fate}.", DataWarning, stacklevel=2
        )
    return stored
