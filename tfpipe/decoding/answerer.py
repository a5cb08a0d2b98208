"""Questions in, answers out."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfpipe.decoding.bridge import bridged, traced
from tfpipe.errors import ConfigError, check_integer, suggestion
from tfpipe.fields import BadRecordError, Texts
from tfpipe.metrics.answers import choice_scores, span_scores
from tfpipe.metrics.scores import Evaluation
from tfpipe.models import SpanReader
from tfpipe.models.reader import ChoiceReader, Reader
from tfpipe.ports import check_ports
from tfpipe.progress import Progress
from tfpipe.tasks.multiple_choice import MultipleChoice
from tfpipe.tasks.questions import Question, as_text, label_of

_MAX_SPANS = 20
_KEYS = {"question", "support", "candidates"}
_NOT_CARRIED = {"instance", "classes", "answers", "sample_weight"}


class Answer(NamedTuple):
    text: str
    probability: float


class Answerer:
    """What `Predictor` is for a reader.

    Example:
        predictor = tfpipe.Predictor(reader, task)
        predictor([{"question": "Who sang?", "support": "Zoë sang.", "candidates": ["Zoë", "Bo"]}])

    Args:
        batch_size: The questions that are answered together.
        max_span: The most tokens in a span.
    """

    def __init__(
        self, model: Reader, task: MultipleChoice, *, batch_size: int = 64, max_span: int = 30
    ) -> None:
        self._finds_spans = isinstance(model, SpanReader)
        self.needs = (SpanReader if self._finds_spans else ChoiceReader).gives
        check_ports(task, model, self)
        model.check_vocabulary(len(task.vocab))
        check_integer("batch_size", batch_size, 1)
        check_integer("max_span", max_span, 1)
        self.model, self.task, self._batch_size, self._max_span = model, task, batch_size, max_span
        self._specs = {
            port.name: tf.TensorSpec([None] * (1 + len(port.axes)), port.dtype)
            for port in model.needs
            if not port.for_training
        }
        self._scores = traced(bridged(lambda batch: model(batch), model), self._specs)

    def __call__(self, questions: Iterable[Mapping[str, Any]]) -> list[str]:
        """Each has a `question`, and may have `support` and `candidates`. A source's records will do."""
        return [answers[0].text for answers in self.n_best(questions, 1)]

    def records(self, questions: Iterable[Mapping[str, Any]]) -> Iterator[Texts]:
        """For each question, a dict of its `answer` and its kept fields: of a dict, all its others."""
        for_model, for_output = itertools.tee(questions)
        for answers, given in zip(self.n_best(for_model, 1), for_output, strict=True):
            kept = {name: value for name, value in given.items() if name not in _KEYS | _NOT_CARRIED}
            yield kept | {"answer": answers[0].text}

    def n_best(self, questions: Iterable[Mapping[str, Any]], n: int | None = None) -> Iterator[list[Answer]]:
        """Each question's candidates, or its 20 best spans, likeliest first."""
        if isinstance(questions, str | Mapping):
            raise ConfigError('A reader takes a list of questions. For one, pass [{"question": ...}].')
        if n is not None:
            check_integer("n", n, 1)
        records, done = itertools.starmap(self._record, enumerate(questions)), 0
        with Progress("Answering", len(questions) if isinstance(questions, Sequence) else None) as progress:
            while group := list(itertools.islice(records, self._batch_size)):
                batch, tokens = self.task.encode_questions(group)
                outputs = self._scores({name: tf.convert_to_tensor(batch[name]) for name in self._specs})
                rows = zip(*(outputs[port.name].numpy() for port in self.needs), strict=True)
                for record, question, row in zip(group, tokens, rows, strict=True):
                    if self._finds_spans:
                        yield list(itertools.islice(self._spans(question, *row), n)) or [Answer("", 0.0)]
                    else:
                        yield self._choices(record, *row)[:n]
                progress.update(done := done + len(group))

    def _evaluate(self, records: Sequence[Texts]) -> Evaluation:
        records = [record for record in records if record["answers"]]
        if not records:
            raise ConfigError("None of the questions has an answer to compare with.")
        answers, predictions = [list(map(label_of, record["answers"])) for record in records], self(records)
        asked = [f"{as_text(r['question'])} | {' '.join(map(as_text, r['support']))}" for r in records]
        examples = list(zip(asked, map(" | ".join, answers), predictions, strict=True))
        return Evaluation(
            (span_scores if self._finds_spans else choice_scores)(answers, predictions), examples
        )

    def _record(self, index: int, given: Mapping[str, Any]) -> Texts:
        if not isinstance(given, Mapping) or "question" not in given:
            raise ConfigError(f'Question {index} must be a dict with a "question", not {given!r:.60}.')
        for name in given.keys() - _KEYS:
            if near := suggestion(name, _KEYS - given.keys()):
                raise ConfigError(f"Question {index} has the key {name!r}.{near}")
        listed = {name: given.get(name) or [] for name in ("support", "candidates")}
        try:
            record: Texts = {
                name: [
                    as_text(text).encode().decode() for text in ([value] if isinstance(value, str) else value)
                ]
                for name, value in listed.items()
            }
            record |= {
                "question": as_text(given["question"]).encode().decode(),
                "classes": given.get("classes"),
            }
        except (BadRecordError, UnicodeError, TypeError):
            raise ConfigError(
                f"Question {index} holds something other than valid text: {given!r:.80}."
            ) from None
        if self._finds_spans and not record["support"]:
            raise ConfigError(f"Question {index} has no support, in which this model would find its answer.")
        if self._finds_spans and record["candidates"] and not self.task.choices:
            raise ConfigError(
                f"Question {index} has candidates, but this model answers with a span of the support."
            )
        if self.task.choices and not self.task.candidates_of(record):
            raise ConfigError(
                f"Question {index} needs candidates (--candidate), since this model has no classes."
            )
        return record

    def _choices(self, record: Texts, log_probs: Any) -> list[Answer]:
        """Ties go by the text, so that the candidates' order cannot decide."""
        names = self.task.candidates_of(record)
        answers = [Answer(name, math.exp(score)) for name, score in zip(names, log_probs, strict=False)]
        return sorted(answers, key=lambda answer: (-round(answer.probability, 6), answer.text))

    def _spans(self, question: Question, starts: Any, ends: Any) -> Iterator[Answer]:
        """Within one passage, and as they are written there."""
        found = []
        for passage, at in zip(question.support, self.task.support_positions(question), strict=False):
            count = min(len(passage.tokens), self.task.max_support - at)
            first, extra = np.indices((max(count, 0), self._max_span)).reshape(2, -1)
            first, last = first[first + extra < count], (first + extra)[first + extra < count]
            scores = starts[at + first] + ends[at + last]
            found += [
                (scores[k], passage, first[k], last[k])
                for k in np.argsort(-scores, kind="stable")[:_MAX_SPANS]
            ]
        for score, passage, first, last in sorted(found, key=lambda span: -span[0])[:_MAX_SPANS]:
            yield Answer(passage.text[passage.starts[first] : passage.ends[last]], math.exp(score))
