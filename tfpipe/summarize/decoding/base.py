"""What the predictors of all summarisers share: what they take, their batches, and what they give."""

import itertools
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any, NamedTuple, Self

import numpy as np

from tfpipe.core.checks import check, whole
from tfpipe.core.errors import ConfigError
from tfpipe.core.progress import Progress, log
from tfpipe.data.stream import Stream
from tfpipe.files.fields import Texts
from tfpipe.summarize.baselines import Baselines
from tfpipe.summarize.decoding.inputs import articles_in
from tfpipe.summarize.scoring import scored
from tfpipe.training.scores import Evaluation, Scorable

Row = dict[str, Any]  # What came of one article. It always says whether that was `truncated`.
BatchFunction = Callable[[list[bytes]], Iterable[Row]]

_SORTED_BATCHES = 32  # Articles of like length share a batch, within a group of this many batches.


class Candidate(NamedTuple):
    summary: str
    score: float


class BasePredictor(Scorable):
    """A subclass summarises one batch."""

    def __init__(self, model: Any, task: Any, beams: int, batch_size: int) -> None:
        self.model, self.task, self._beams, self._batch_size = model, task, beams, batch_size
        self._baselines, self._has_told_of_cut = Baselines(), False

    @abstractmethod
    def _best(self, articles: list[bytes]) -> Iterable[Row]:
        """Each row has a `summary`."""

    @abstractmethod
    def _ranked(self, articles: list[bytes]) -> Iterable[Row]:
        """Each row has `summaries`, a list of candidates with the best first."""

    def __call__(self, articles: Iterable[Any]) -> list[str]:
        """Summarises some articles.

        Args:
            articles: Texts, as str, bytes or a tensor; dicts with an article; a `Stream`, a `Source` or a
                Dataset; or a dict of columns, such as a batch of a loader with `keep_text=True`.

        Returns:
            One summary for each article, in the order given. An empty article gets an empty summary.

        Raises:
            ConfigError: If an item is no text and has no article.
        """
        return list(self.stream(articles))

    def stream(self, articles: Iterable[Any]) -> Iterator[str]:
        """Summarises lazily, with only a few hundred articles in memory at a time.

        Args:
            articles: As for a call.

        Returns:
            An iterator of the summaries, in order.
        """
        return (row["summary"] for row in self._telling_of_cut(self._rows(self._best, articles)))

    def records(self, records: Iterable[Any], n_best: int | None = None) -> Iterator[Texts]:
        """Summarises records, and carries their other fields along.

        Example:
            ```python
            for record in predictor.records(tfpipe.stream("new/*.tfrecord", keep=["id"])):
                print(record["id"], record["summary"], record["truncated"])
            ```

        Args:
            records: As for a call. A plain dict keeps all its fields but the texts.
            n_best: Gives up to this many `summaries`, as `n_best` does, in the place of the `summary`.

        Returns:
            An iterator with a dict for each record, in order: its kept fields, its `summary`, and
            `truncated`, which says whether the article is longer than the model reads.

        Raises:
            ConfigError: If a kept field has the name of one of those.
        """
        names = ("summary" if n_best is None else "summaries", "truncated")
        if isinstance(records, Stream) and (taken := [name for name in names if name in records.kept]):
            raise ConfigError(
                f"{taken[0]!r} cannot be kept, since the result has that name.\nRename it with map."
            )
        for_model, for_output = itertools.tee(articles_in(records))
        articles = (article for article, _ in for_model)
        rows = self._rows(self._best, articles) if n_best is None else self._first_ranked(articles, n_best)
        return (
            kept | {name: row[name] for name in names}
            for row, (_, kept) in zip(rows, for_output, strict=True)
        )

    def n_best(self, articles: Iterable[Any], n: int | None = None) -> Iterator[list[Candidate]]:
        """Gives several summaries of each article.

        Args:
            articles: As for a call.
            n: How many, at most. By default `beams`.

        Returns:
            An iterator with a list of `(summary, score)` for each article, best first.

        Raises:
            ConfigError: If `n` exceeds `beams`.
        """
        rows = self._first_ranked(articles, self._beams if n is None else n)
        return (row["summaries"] for row in self._telling_of_cut(rows))

    def beside(self, baselines: Baselines) -> Self:
        """Makes its evaluations show the baselines of a run."""
        self._baselines = baselines
        return self

    def _evaluate(self, records: Sequence[Texts]) -> Evaluation:
        return self._scored(records, list(self._rows(self._best, [record["article"] for record in records])))

    def _scored(self, records: Sequence[Texts], rows: Sequence[Row]) -> Evaluation:
        evaluation = scored(records, [row["summary"] for row in rows], self._baselines)
        evaluation.figures["truncated"] = sum(row["truncated"] for row in rows)
        return evaluation

    def _first_ranked(self, articles: Iterable[Any], n: int) -> Iterator[Row]:
        check("n, which cannot exceed beams,", n, Annotated[int, whole(1, self._beams)])
        return (row | {"summaries": row["summaries"][:n]} for row in self._rows(self._ranked, articles))

    def _telling_of_cut(self, rows: Iterable[Row]) -> Iterator[Row]:
        """For results that have no place to say it."""
        for index, row in enumerate(rows):
            if row["truncated"] and not self._has_told_of_cut:
                self._has_told_of_cut = True
                log.warning(
                    f"Article {index} is cut to its first {self.task.max_enc_steps:,} tokens, all that "
                    "the model reads. Predictor.records marks each such article."
                )
            yield row

    def _rows(self, function: BatchFunction, articles: Iterable[Any]) -> Iterator[Row]:
        texts, done = (article for article, _ in articles_in(articles)), 0
        with Progress("Summarising", len(articles) if isinstance(articles, Sequence) else None) as progress:
            while group := list(itertools.islice(texts, _SORTED_BATCHES * self._batch_size)):
                rows: dict[int, Row] = {}
                by_length = np.argsort(list(map(len, group)), kind="stable").tolist()
                for start in range(0, len(group), self._batch_size):
                    indices = by_length[start : start + self._batch_size]
                    rows.update(zip(indices, function([group[index] for index in indices]), strict=True))
                    progress.update(done := done + len(indices))
                progress.close()  # What the caller prints must not mix with the bar.
                yield from (rows[index] for index in range(len(group)))


def overridden(own: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a model's `own` decoding with these `options`. Its minimum gives way to a lower maximum."""
    kept = dict(own)
    if isinstance(longest := options.get("max_length"), int) and kept.get("min_length", 0) > longest:
        kept["min_length"] = max((longest + 1) // 2, 0)
    return kept | dict(options)
