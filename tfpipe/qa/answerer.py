"""Questions in, answers out."""

import itertools
import math
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfpipe.core.checks import Positive, checked
from tfpipe.core.errors import ConfigError, suggestion
from tfpipe.core.ports import NUM_SPECIALS, check_ports
from tfpipe.core.progress import Progress
from tfpipe.files.fields import BadRecordError, Texts
from tfpipe.qa.multiple_choice import MultipleChoice
from tfpipe.qa.questions import Question, as_text, label_of
from tfpipe.qa.reader import ChoiceReader, Reader
from tfpipe.qa.scores import choice_scores, span_scores
from tfpipe.qa.span_reader import SpanReader
from tfpipe.training.bridge import bridged, traced
from tfpipe.training.scores import Evaluation, Scorable

_DEFAULT_N = 20  # Of spans and of words, which are too many to list.
_KEYS = {"question", "support", "candidates"}
_NOT_CARRIED = {"instance", "classes", "answers", "sample_weight"}


class Answer(NamedTuple):
    text: str
    probability: float


class Answerer(Scorable):
    """What `tfpipe.Predictor` returns for a reader. It answers questions.

    Example:
        ```python
        predictor = tfpipe.Predictor(reader, task)
        predictor([{"question": "Who sang?", "support": "Zoë sang.", "candidates": ["Zoë", "Bo"]}])
        ```

    Args:
        model: One of our readers, or any Keras model that declares the ports it `needs` and `gives`. It must
            give `candidate_log_probs`, or `start_log_probs` and `end_log_probs`.
        task: The task that it was trained on.
        batch_size: The questions that are answered together.
        max_span: The most tokens in a span.

    Raises:
        ConfigError: If the model does not fit the task.
    """

    @checked
    def __init__(
        self, model: Any, task: MultipleChoice, *, batch_size: Positive = 64, max_span: Positive = 30
    ) -> None:
        self._finds_spans = any(port.name == "start_log_probs" for port in getattr(model, "gives", ()))
        self.needs = (SpanReader if self._finds_spans else ChoiceReader).gives
        check_ports(task, model, self)
        if isinstance(model, Reader):
            model.check_vocabulary(len(task.vocab))
        self.model, self.task, self._batch_size, self._max_span = model, task, batch_size, max_span
        self._specs = {
            port.name: tf.TensorSpec([None] * (1 + len(port.axes)), port.dtype)
            for port in model.needs
            if not port.for_training
        }
        self._scores = traced(bridged(lambda batch: model(batch), model), self._specs)

    def __call__(self, questions: Iterable[Mapping[str, Any]]) -> list[str]:
        """Answers each question.

        Args:
            questions: Dicts with a `question`, and perhaps `support` and `candidates`; or a source.

        Returns:
            The likeliest answer to each, in order.

        Raises:
            ConfigError: If a question lacks what the model needs.
        """
        return [answers[0].text for answers in self.n_best(questions, 1)]

    def records(self, questions: Iterable[Mapping[str, Any]]) -> Iterator[Texts]:
        """Answers each question, and carries its other fields along.

        Args:
            questions: As for a call.

        Yields:
            For each question, a dict of its `answer` and its kept fields. A plain dict keeps all its others.
        """
        for_model, for_output = itertools.tee(questions)
        for answers, given in zip(self.n_best(for_model, 1), for_output, strict=True):
            kept = {name: value for name, value in given.items() if name not in _KEYS | _NOT_CARRIED}
            yield kept | {"answer": answers[0].text}

    @checked
    def n_best(
        self, questions: Iterable[Mapping[str, Any]], n: Positive | None = None
    ) -> Iterator[list[Answer]]:
        """Gives the top answers to each question.

        Args:
            questions: As for a call.
            n: How many. By default all candidates, or 20 spans or words of the vocabulary.

        Yields:
            For each question, a list of `(text, probability)`, likeliest first.
        """
        if isinstance(questions, str | Mapping):
            raise ConfigError('A reader takes a list of questions. For one, pass [{"question": ...}].')
        records, done = itertools.starmap(self._record, enumerate(questions)), 0
        with Progress("Answering", len(questions) if isinstance(questions, Sequence) else None) as progress:
            while group := list(itertools.islice(records, self._batch_size)):
                batch, tokens = self.task.encode_questions(group)
                outputs = self._scores({name: tf.convert_to_tensor(batch[name]) for name in self._specs})
                rows = zip(*(outputs[port.name].numpy() for port in self.needs), strict=True)
                for record, question, row in zip(group, tokens, rows, strict=True):
                    if self._finds_spans:
                        yield list(self._spans(question, n or _DEFAULT_N, *row)) or [Answer("", 0.0)]
                    elif self.task.whole_vocab:
                        yield self._words(n or _DEFAULT_N, *row)
                    else:
                        yield self._choices(record, *row)[:n]
                progress.update(done := done + len(group))

    def _evaluate(self, records: Sequence[Texts]) -> Evaluation:
        records = [record for record in records if record["answers"]]
        if not records:
            raise ConfigError("None of the questions has an answer to compare with.")
        answers, predictions = [list(map(label_of, record["answers"])) for record in records], self(records)
        if self.task.whole_vocab:  # A word of the vocabulary has no case.
            answers = [[unicodedata.normalize("NFC", text.lower()) for text in right] for right in answers]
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
        if self.task.whole_vocab and record["candidates"] and "instance" not in given:  # Not a file's record.
            raise ConfigError(f"Question {index} has candidates, but this model chooses among all its words.")
        if self.task.choices and not self.task.candidates_of(record):
            raise ConfigError(
                f"Question {index} needs candidates (--candidate), since this model has no classes."
            )
        return record

    def _choices(self, record: Texts, log_probs: Any) -> list[Answer]:
        """Ranks a question's candidates. Ties go by the text, so that their order cannot decide."""
        names = self.task.candidates_of(record)
        answers = [Answer(name, math.exp(score)) for name, score in zip(names, log_probs, strict=False)]
        return sorted(answers, key=lambda answer: (-round(answer.probability, 6), answer.text))

    def _words(self, n: int, log_probs: Any) -> list[Answer]:
        ids = NUM_SPECIALS + np.argsort(-log_probs[NUM_SPECIALS:], kind="stable")[:n]
        return [Answer(self.task.vocab.id2word(id), math.exp(log_probs[id])) for id in ids.tolist()]

    def _spans(self, question: Question, n: int, starts: Any, ends: Any) -> Iterator[Answer]:
        """Yields the `n` likeliest spans, each within one passage and as it is written there."""
        found = []
        for passage, at in zip(question.support, self.task.support_positions(question), strict=False):
            count = min(len(passage.tokens), self.task.max_support - at)
            first, extra = np.indices((max(count, 0), self._max_span)).reshape(2, -1)
            first, last = first[first + extra < count], (first + extra)[first + extra < count]
            scores = starts[at + first] + ends[at + last]
            found += [(scores[k], passage, first[k], last[k]) for k in np.argsort(-scores, kind="stable")[:n]]
        for score, passage, first, last in sorted(found, key=lambda span: -span[0])[:n]:
            yield Answer(passage.text[passage.starts[first] : passage.ends[last]], math.exp(score))
