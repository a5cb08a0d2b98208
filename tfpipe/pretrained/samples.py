"""Pairs of texts that Python tokenises once, into the cache."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from tfpipe.core.errors import ConfigError, DataError
from tfpipe.core.progress import Progress
from tfpipe.data.selection import report_unusable
from tfpipe.data.source import Source
from tfpipe.data.stored_rows import StoredRows
from tfpipe.data.stream import Stream
from tfpipe.files.fields import PAIR_KEYS, BadRecordError, Texts
from tfpipe.text.counting import groups
from tfpipe.text.encoders import Encoder, Ids, require_spelling

Row = Sequence[Ids]  # The parts that a task makes of a record: none, if it cannot use it.
Tokenize = Callable[[list[Texts], Counter[str]], Iterable[Row]]


def stored_samples(
    source: Source, recipe: object, encoder: Encoder, tokenize: Tokenize, parts: Sequence[str], fault: str
) -> StoredRows:
    """The samples of all usable records. Their `findings` have the tally.

    Args:
        recipe: Its `repr` says all that decides the samples, apart from the records.
        encoder: What `tokenize` uses.
        tokenize: Gives a sample for each of some records, and may count things in a tally.
        fault: What an unusable record has, for the warning.
    """
    tally = Counter[str]()

    def samples() -> Iterator[Row]:
        done, first = 0, next(groups(source), [])
        for name in PAIR_KEYS:
            require_spelling(encoder, [record[name] for record in first], source.name)
        with Progress(f"Tokenising {source.name}", len(source)) as progress:
            try:
                for sample in (each for group in groups(source) for each in tokenize(group, tally)):
                    yield sample
                    progress.update(done := done + 1)
            except BadRecordError as bad:
                raise DataError(source.name, bad.cause, f"{bad.fix}.", done + 1, unit="record") from None

    rows = StoredRows(source, (recipe, source.cache_key()), samples(), parts, lambda: dict(tally))
    report_unusable(source.name, fault, rows.skipped, len(source))
    return rows


def require_no_kept_fields(source: Stream) -> None:
    if source.kept:
        raise ConfigError(
            f"Packed records share a row, so it cannot have their {', '.join(source.kept)}.\n"
            "Turn pack off, or leave keep and weight_field out."
        )
