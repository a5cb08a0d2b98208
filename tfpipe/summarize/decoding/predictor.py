"""Articles in, summaries out."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfpipe.core.checks import Flag, Positive, checked, real
from tfpipe.core.errors import ConfigError
from tfpipe.core.ports import check_ports, named
from tfpipe.core.storage import PathLike, local
from tfpipe.data.task import Tensors
from tfpipe.files.fields import Texts
from tfpipe.summarize.decoding.base import BasePredictor, BatchFunction, Candidate, Row, overridden
from tfpipe.summarize.decoding.beam_search import BeamSearch
from tfpipe.summarize.decoding.export import export
from tfpipe.summarize.decoding.plain_search import PlainSearch, require_plain_model
from tfpipe.summarize.decoding.pointer_search import PointerSearch
from tfpipe.summarize.decoding.summariser import Search, Summariser
from tfpipe.summarize.model.pointer_generator import PointerGenerator
from tfpipe.summarize.task import Summarize
from tfpipe.training.bridge import traced
from tfpipe.training.model import Model
from tfpipe.training.run import Run
from tfpipe.training.scores import Evaluation


class Explanation(NamedTuple):
    """How a summary of T tokens came from an article of S."""

    summary: str
    tokens: list[str]
    article: list[str]  # The tokens that the model read.
    attention: Any  # [T, S]
    p_gen: Any  # [T]
    copied: Any  # [T]: the share of each token's probability that came from copying
    is_unknown: Any  # [T]: whether the vocabulary lacks it
    truncated: bool  # Whether the article has more than those S tokens.


class SummaryPredictor(BasePredictor):
    """What `tfpipe.Predictor` is for a Keras summariser. That class documents the arguments."""

    needs = named(PointerGenerator.gives, "log_prob", "p_gen", "attention")

    @checked
    def __init__(
        self,
        model: Any,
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
        super().__init__(model, task, beams, batch_size)
        self._has_attention = isinstance(model, Model)  # One of ours. Any other is the user's own.
        if self._has_attention:
            if isinstance(task, Summarize) and getattr(model, "cues", False):
                task = replace(task, word_shapes=True)
            check_ports(task, model, self)
            model.check_vocabulary(len(task.vocab))
        else:
            require_plain_model(model, task, coverage_penalty)
        longest = task.max_dec_steps if max_length is None else max_length
        beam = BeamSearch(beams, min_length, longest, no_repeat_ngram, length_penalty)
        search: Search = (
            PointerSearch(model, task.vocab, beam, coverage_penalty, consensus)
            if self._has_attention
            else PlainSearch(model, task, beam, consensus)
        )
        self._graph = graph = Summariser(search, task, detokenize)
        self._summaries, self._hypotheses, self._explained = (
            _in_rows(function) for function in (graph.summaries, graph.ranked, graph.explained)
        )

    def explain(self, articles: Iterable[Any]) -> Iterator[Explanation]:
        """Shows how each summary came about.

        Args:
            articles: As for a call.

        Returns:
            An iterator of named tuples: the `summary`, its T `tokens`, the S tokens of the `article`, the
                `attention` as [T, S], and for each token `p_gen`, the share that was `copied`, and whether it
                `is_unknown`; and whether the article was `truncated`.

        Raises:
            ConfigError: If the model is no pointer-generator.
        """
        if not self._has_attention:
            raise ConfigError("Only a pointer-generator can explain its summaries.")
        return map(_explanation, self._rows(self._explained, articles))

    def export(self, folder: PathLike) -> None:
        """Writes a SavedModel from `text` to `summary` and `truncated`, which loads without tfpipe.

        Args:
            folder: A new or empty local folder.

        Raises:
            ConfigError: If the folder is in use, or Keras's backend is not TensorFlow.
        """
        export(self._graph.summaries, self.model, self.task.vocab, self._batch_size, local(folder))

    def _best(self, articles: list[bytes]) -> Iterable[Row]:
        return self._summaries(articles)

    def _ranked(self, articles: list[bytes]) -> Iterator[Row]:
        for row in self._hypotheses(articles):
            found = zip(row["summaries"], row["scores"].tolist(), strict=True)
            yield row | {
                "summaries": [Candidate(text.decode(), score) for text, score in found if score > -math.inf]
            }

    def _evaluate(self, records: Sequence[Texts]) -> Evaluation:
        if not self._has_attention:
            return super()._evaluate(records)
        rows, p_gen = [], []
        for explanation in self.explain([record["article"] for record in records]):
            rows.append({"summary": explanation.summary, "truncated": explanation.truncated})
            p_gen += explanation.p_gen.tolist()
        evaluation = self._scored(records, rows)
        evaluation.figures["p_gen"] = float(np.mean(p_gen or [0]))
        return evaluation


def decoding_of(run: Run, options: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a run's arguments for its predictor, with these `options` in the place of its own."""
    kept = {name: value for name, value in run.decoding.items() if name not in options}
    run.check_names(SummaryPredictor.__init__, "self", "model", "task", **kept)
    return overridden(kept, options)


def _in_rows(function: Callable[[tf.Tensor], Tensors]) -> BatchFunction:
    """Traces a function of the graph, and cuts its result into a row for each article."""
    graph = traced(function, tf.TensorSpec([None], tf.string))

    def rows(articles: list[bytes]) -> list[Row]:
        columns = {name: tensor.numpy() for name, tensor in graph(tf.constant(articles)).items()}
        columns["truncated"] = columns["truncated"].tolist()
        if "summary" in columns:
            columns["summary"] = [text.decode() for text in columns["summary"]]
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    return rows


def _explanation(row: Row) -> Explanation:
    tokens, article = (
        [token.decode(errors="replace") for token in row[key] if token] for key in ("tokens", "article")
    )
    p_gen, copied, is_unknown = (row[key][: len(tokens)] for key in ("p_gen", "copied", "is_unknown"))
    attention = row["attention"][: len(tokens), : len(article)]
    return Explanation(
        row["summary"], tokens, article, attention, p_gen, copied, is_unknown, row["truncated"]
    )
