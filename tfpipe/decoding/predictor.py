"""Articles in, summaries out."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfpipe.decoding.answerer import Answerer
from tfpipe.decoding.beam_search import BeamSearch
from tfpipe.decoding.bridge import traced
from tfpipe.decoding.export import export
from tfpipe.decoding.inputs import articles_in
from tfpipe.decoding.pointer_search import PointerSearch
from tfpipe.decoding.summariser import Summariser
from tfpipe.errors import ConfigError, check_flag, check_integer, check_number
from tfpipe.fields import Texts
from tfpipe.metrics.scores import Evaluation
from tfpipe.metrics.summaries import scored
from tfpipe.models import PointerGenerator
from tfpipe.models.reader import Reader
from tfpipe.ports import check_ports, named
from tfpipe.progress import Progress
from tfpipe.runs.run import Run
from tfpipe.storage import PathLike, local
from tfpipe.tasks.multiple_choice import MultipleChoice
from tfpipe.tasks.summarize import Summarize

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


class Predictor:
    """Summarises by beam search. It never gives `[UNK]`.

    Given a reader and its task, `Predictor(model, task)` returns an `Answerer` instead.

    Example:
        ```python
        summaries = tfpipe.Predictor(model, task)(["germany beat argentina ..."])
        summaries = tfpipe.Predictor.load("runs/news", beams=8)(articles)
        ```

    Args:
        model: A trained model. Later changes to its weights are followed.
        task: The task that it was trained on.
        beams: The hypotheses kept for each article. One is greedy decoding.
        min_length: The fewest words in a summary.
        max_length: The most words; by default the task's `max_dec_steps`.
        no_repeat_ngram: If not 0, no run of this many words appears twice in a summary.
        batch_size: The articles that are decoded together.
        detokenize: If off, a summary is the model's own tokens, with a space between each two.
        length_penalty: A summary scores its log probability over its length to this power. More is longer.
        coverage_penalty: What it loses for each unit of attention, above 1, on one word of the article.
        consensus: Ranks the beams by the words that each can expect to share with the others.

    Raises:
        ConfigError: If the model does not fit the task, or an option is out of range.
    """

    needs = named(PointerGenerator.gives, "log_prob", "p_gen", "attention")

    def __new__(cls, model: Any = None, task: Any = None, *args: Any, **options: Any) -> Any:
        """Returns an `Answerer` if `model` is a reader of questions, and otherwise a `Predictor`."""
        is_reader = isinstance(model, Reader) or (
            isinstance(task, MultipleChoice) and not isinstance(model, PointerGenerator)
        )
        return _answerer(model, task, options) if is_reader else super().__new__(cls)

    def __init__(
        self,
        model: PointerGenerator,
        task: Summarize,
        *,
        beams: int = 4,
        min_length: int = 1,
        max_length: int | None = None,
        no_repeat_ngram: int = 0,
        batch_size: int = 16,
        detokenize: bool = True,
        length_penalty: float = 1.0,
        coverage_penalty: float = 0.0,
        consensus: bool = False,
    ) -> None:
        has_cues = isinstance(task, Summarize) and getattr(model, "cues", False)
        reading = replace(task, word_shapes=True) if has_cues else task
        check_ports(reading, model, self)
        model.check_vocabulary(len(task.vocab))
        check_integer("batch_size", batch_size, 1)
        check_number("coverage_penalty", coverage_penalty)
        check_flag("consensus", consensus)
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

    @classmethod
    def load(cls, folder: PathLike, **options: Any) -> "Predictor":
        """Opens the run folder that `tfpipe train` wrote.

        Args:
            folder: The run folder.
            **options: Arguments of `Predictor`, which replace the run's own decoding settings.

        Returns:
            A `Predictor`, or for a reader's run an `Answerer`.

        Raises:
            DataError: If the folder is missing, is damaged, or has no model yet.
            ConfigError: If its model is a reader of your own, whose class has not been imported.
        """
        run = Run.open(local(folder))
        kept = {name: value for name, value in run.decoding.items() if name not in options}
        run.check_names(Predictor.__init__, "self", "model", "task", **kept)
        if isinstance(longest := options.get("max_length"), int) and kept.get("min_length", 0) > longest:
            kept["min_length"] = max((longest + 1) // 2, 0)
        model, task = run.load()
        return cls(model, task, **kept, **options)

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
        if "summary" in getattr(records, "kept", ()):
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
            check_integer("n, which cannot exceed beams,", n, 1, self._beams)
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


def _answerer(model: Any, task: Any, options: dict[str, Any]) -> Answerer:
    for name in options.keys() - {"batch_size", "max_span"}:
        raise ConfigError(f"{name} is not for a reader, which takes batch_size and max_span.")
    return Answerer(model, task, **options)
