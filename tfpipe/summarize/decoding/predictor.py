"""Articles in, summaries out."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfpipe.core.checks import Flag, Positive, check, checked, real, whole
from tfpipe.core.errors import ConfigError
from tfpipe.core.ports import check_ports, named
from tfpipe.core.progress import Progress
from tfpipe.core.storage import PathLike, local
from tfpipe.data.stream import Stream
from tfpipe.files.fields import Texts
from tfpipe.summarize.decoding.beam_search import BeamSearch
from tfpipe.summarize.decoding.export import export
from tfpipe.summarize.decoding.inputs import articles_in
from tfpipe.summarize.decoding.pointer_search import PointerSearch
from tfpipe.summarize.decoding.summariser import Summariser
from tfpipe.summarize.model.pointer_generator import PointerGenerator
from tfpipe.summarize.scoring import scored
from tfpipe.summarize.task import Summarize
from tfpipe.training.bridge import traced
from tfpipe.training.run import Run
from tfpipe.training.scores import Evaluation, Scorable

_SORTED_BATCHES = 32  # Articles of like length share a batch, within a group of this many batches.


class Candidate(NamedTuple):
    summary: str
    score: float


class Explanation(NamedTuple):
    """How a summary of T tokens came from an article of S."""

    summary: str
    tokens: list[str]
    article: list[str]  # The tokens that the model read.
    attention: Any  # [T, S]
    p_gen: Any  # [T]
    copied: Any  # [T]: the share of each token's probability that came from copying
    is_unknown: Any  # [T]: whether the vocabulary lacks it


class SummaryPredictor(Scorable):
    """What `tfpipe.Predictor` is for a pointer-generator. That class documents the arguments."""

    needs = named(PointerGenerator.gives, "log_prob", "p_gen", "attention")

    @checked
    def __init__(
        self,
        model: PointerGenerator,
        task: Summarize,
        *,
        beams: int = 4,
        min_length: int = 1,
        max_length: int | None = None,
        no_repeat_ngram: int = 0,
        batch_size: Positive = 16,
        detokenize: bool = True,
        length_penalty: float = 1.0,
        coverage_penalty: Annotated[float, real()] = 0.0,
        consensus: Flag = False,
    ) -> None:
        has_cues = isinstance(task, Summarize) and getattr(model, "cues", False)
        reading = replace(task, word_shapes=True) if has_cues else task
        check_ports(reading, model, self)
        model.check_vocabulary(len(task.vocab))
        self.model, self.task, self._batch_size, self._beams = model, task, batch_size, beams
        longest = task.max_dec_steps if max_length is None else max_length
        search = BeamSearch(beams, min_length, longest, no_repeat_ngram, length_penalty)
        self._graph = graph = Summariser(
            PointerSearch(model, task.vocab, search, coverage_penalty, consensus), reading, detokenize
        )
        self._summaries, self._ranked, self._explained = (
            traced(function, tf.TensorSpec([None], tf.string))
            for function in (graph.summaries, graph.ranked, graph.explained)
        )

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
        return (summary.decode() for summary in self._rows(self._summaries, articles))

    def records(self, records: Iterable[Any]) -> Iterator[Texts]:
        """Summarises records, and carries their other fields along.

        Example:
            ```python
            for record in predictor.records(tfpipe.stream("new/*.tfrecord", keep=["id"])):
                print(record["id"], record["summary"])
            ```

        Args:
            records: As for a call. A plain dict keeps all its fields but the texts.

        Returns:
            An iterator with a dict for each record, in order: its kept fields and its `summary`.

        Raises:
            ConfigError: If a kept field is called `summary`.
        """
        if isinstance(records, Stream) and "summary" in records.kept:
            raise ConfigError(
                "'summary' cannot be kept, since the result has that name.\nRename it with map."
            )
        for_model, for_output = itertools.tee(articles_in(records))
        summaries = self.stream(article for article, _ in for_model)
        return (kept | {"summary": summary} for summary, (_, kept) in zip(summaries, for_output, strict=True))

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
        if n is not None:
            check("n, which cannot exceed beams,", n, Annotated[int, whole(1, self._beams)])
        return (
            [
                Candidate(text.decode(), float(score))
                for text, score in zip(*row, strict=True)
                if score > -math.inf
            ][:n]
            for row in self._rows(self._ranked, articles)
        )

    def explain(self, articles: Iterable[Any]) -> Iterator[Explanation]:
        """Shows how each summary came about.

        Args:
            articles: As for a call.

        Yields:
            For each article, a named tuple: the `summary`, its T `tokens`, the S tokens of the `article`, the
                `attention` as [T, S], and for each token `p_gen`, the share that was `copied`, and whether it
                `is_unknown`.
        """
        for row in self._rows(self._explained, articles):
            tokens, article = (
                [token.decode(errors="replace") for token in row[key] if token]
                for key in ("tokens", "article")
            )
            each_token = (row[key][: len(tokens)] for key in ("p_gen", "copied", "is_unknown"))
            attention = row["attention"][: len(tokens), : len(article)]
            yield Explanation(row["summary"].decode(), tokens, article, attention, *each_token)

    def export(self, folder: PathLike) -> None:
        """Writes a SavedModel from `text` to `summary`, which loads without tfpipe.

        Args:
            folder: A new or empty local folder.

        Raises:
            ConfigError: If the folder is in use, or Keras's backend is not TensorFlow.
        """
        export(self._graph.summaries, self.model, self.task.vocab, self._batch_size, local(folder))

    def _evaluate(self, records: Sequence[Texts], lead: int | None = None) -> Evaluation:
        """`lead` is the baseline's number of sentences."""
        summaries, p_gen = [], []
        for explanation in self.explain([record["article"] for record in records]):
            summaries.append(explanation.summary)
            p_gen += explanation.p_gen.tolist()
        evaluation = scored(records, summaries, lead)
        evaluation.figures["p_gen"] = float(np.mean(p_gen or [0]))
        return evaluation

    def _rows(self, function: Callable[[tf.Tensor], Any], articles: Iterable[Any]) -> Iterator[Any]:
        """Each article's row of what `function` gives."""
        texts, done = (article for article, _ in articles_in(articles)), 0
        with Progress("Summarising", len(articles) if isinstance(articles, Sequence) else None) as progress:
            while group := list(itertools.islice(texts, _SORTED_BATCHES * self._batch_size)):
                rows, by_length = [None] * len(group), np.argsort(list(map(len, group)), kind="stable")
                for start in range(0, len(group), self._batch_size):
                    indices = by_length[start : start + self._batch_size]
                    results = function(tf.constant([group[index] for index in indices]))
                    columns = [tensor.numpy() for tensor in tf.nest.flatten(results)]
                    for index, *values in zip(indices, *columns, strict=True):
                        rows[index] = tf.nest.pack_sequence_as(results, values)
                    progress.update(done := done + len(indices))
                progress.close()  # What the caller prints must not mix with the bar.
                yield from rows


def decoding_of(run: Run, options: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a run's arguments for its predictor, with these `options` in the place of its own."""
    kept = {name: value for name, value in run.decoding.items() if name not in options}
    run.check_names(SummaryPredictor.__init__, "self", "model", "task", **kept)
    if isinstance(longest := options.get("max_length"), int) and kept.get("min_length", 0) > longest:
        kept["min_length"] = max((longest + 1) // 2, 0)
    return kept | dict(options)
