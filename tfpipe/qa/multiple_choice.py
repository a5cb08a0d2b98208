"""Question answering, as Jack the Reader lays it out: choosing a candidate, or a span of the support."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfpipe.core.checks import Flag, Natural, Positive, check_fields, checked
from tfpipe.core.errors import ConfigError, DataError
from tfpipe.core.ports import NUM_SPECIALS, Axis, Port, VocabSize
from tfpipe.core.progress import Progress
from tfpipe.data.records import Records
from tfpipe.data.seeds import key
from tfpipe.data.source import Source, leaves, require_source
from tfpipe.data.stored_rows import StoredRows
from tfpipe.data.stream import Stream, require_kind
from tfpipe.data.task import Task, Tensors
from tfpipe.files.fields import BadRecordError, Texts
from tfpipe.files.scan import report_unusable
from tfpipe.qa.ports import CHOICE_PORTS, SPAN_PORTS, TEXT_PORTS, WORD_PORTS
from tfpipe.qa.questions import Located, Question, as_text, label_of, token_span, tokenised
from tfpipe.text.vocab import Vocab

_AT_ONCE = 512
_MAX_QUESTION = 512


class _Rows(NamedTuple):
    """A question as it is stored: a row of numbers for each of these."""

    question: Sequence[int]
    support: Sequence[int]
    candidate_ids: Sequence[int]
    candidate_lens: Sequence[int]
    right: Sequence[int]  # 1 for each right candidate; with `whole_vocab`, the ids of the right words.
    spans: Sequence[int]


_STORED = _Rows._fields


@dataclass(frozen=True)
class MultipleChoice(Task):
    """Turns questions into the ids that a reader trains on. Make one with `from_data`.

    Example:
        ```python
        task = tfpipe.MultipleChoice.from_data(train := tfpipe.read("snli_1.0_train.jsonl"))
        loader = tfpipe.Loader(train, task, batch_size=32)
        ```

    Args:
        vocab: Lowercased words, after an id for each label.
        labels: The classes, in order. Empty where each question has its own candidates.
        choices: Whether batches have candidates and targets.
        spans: Whether they have answer spans.
        whole_vocab: Whether every word of the vocabulary is a candidate. Batches then have the ids of the
            right words, so `choices` and `spans` must be off.
        negatives: If not 0, a shuffling loader keeps the right candidates and draws this many wrong ones.
        marks: Puts `[START]` and `[STOP]` round the question and each passage.
        max_support: The tokens kept of a question's passages.

    Raises:
        ConfigError: If the options do not fit one another, or the vocabulary lacks the labels' ids.
    """

    vocab: Vocab
    labels: Sequence[str] = ()
    _: KW_ONLY
    choices: bool = True
    spans: bool = False
    whole_vocab: Flag = False
    negatives: Natural = 0
    marks: Flag = False
    max_support: Positive = 2000

    def __post_init__(self) -> None:
        if not isinstance(self.vocab, Vocab) or not all(map(self.vocab.__contains__, self._class_words)):
            raise ConfigError("The vocabulary does not go with these labels. Use MultipleChoice.from_data.")
        check_fields(self)
        if self.whole_vocab and (self.choices or self.spans or self.negatives):
            raise ConfigError(
                "whole_vocab scores every word, so it goes with no choices, spans or negatives."
            )
        if self.negatives and not self.choices:
            raise ConfigError("negatives are wrong candidates, and this data has none.")
        object.__setattr__(self, "labels", tuple(self.labels))

    @classmethod
    @checked
    def from_data(
        cls,
        source: Source,
        *,
        max_size: VocabSize | None = None,
        min_count: int = 1,
        whole_vocab: bool = False,
        **options: Any,
    ) -> "MultipleChoice":
        """Takes the words, the labels and the kind of answer from training data.

        Args:
            source: The training questions.
            max_size: The most ids, apart from those of labels.
            min_count: Rarer words stay unknown.
            whole_vocab: Makes every word of the vocabulary a candidate, in the place of the data's own.
                Answers of one word then get ids first, however rare they are.
            **options: `negatives`, `marks` and `max_support`.

        Returns:
            The task, which also serves for validation, for test and for new questions.

        Raises:
            DataError: If no question has an answer.
        """
        counts: Counter[str] = Counter()
        classes, answers, right_words = dict[str, None](), set[str](), set[str]()
        has_own = has_spans = False
        for _, record, question in _questions(source, "Counting words in"):
            for text in (question.question, *question.support, *question.candidates):
                counts.update(text.tokens)
            if whole_vocab:
                counts.update(question.one_word_answers)
                right_words.update(question.one_word_answers)
                continue
            if record.get("classes"):
                classes |= dict.fromkeys(as_text(name).strip() for name in record["candidates"])
            elif not record["candidates"]:
                answers.update(map(label_of, record["answers"]))
            has_own |= bool(question.candidates)
            has_spans |= any("span" in answer for answer in record["answers"])
        labels = [*classes, *sorted(() if has_spans else answers - classes.keys())]
        if not (labels or has_own or has_spans or right_words):
            cause = "none of its questions has an answer" + (" of one word" if whole_vocab else "")
            raise DataError(source.name, cause, "Give the training data.")
        ranked = sorted(counts.items(), key=lambda entry: (entry[0] not in right_words, -entry[1], entry[0]))
        ranked = ranked[: max_size and max_size - NUM_SPECIALS]
        common = {word: count for word, count in ranked if count >= min_count or word in right_words}
        entries = {_class_word(number): 1 for number in range(len(labels))} | (common or dict(ranked))
        return cls(
            Vocab(entries, "words", "default"),
            labels,
            choices=bool(labels) or has_own,
            spans=has_spans,
            whole_vocab=whole_vocab,
            **options,
        )

    @property
    def options(self) -> dict[str, Any]:
        """The JSON values that, with the vocabulary, make the task again."""
        names = ["labels", "choices", "spans", "negatives", "marks", "max_support"]
        if self.whole_vocab:  # Only then, so that the fingerprints of stored runs hold.
            names.append("whole_vocab")
        return {name: getattr(self, name) for name in names}

    @property
    def ports(self) -> tuple[Port, ...]:
        ports: tuple[Port, ...] = TEXT_PORTS
        if self.choices:
            ports += CHOICE_PORTS
        if self.spans:
            ports += SPAN_PORTS
        return ports + WORD_PORTS if self.whole_vocab else ports

    @property
    def axes(self) -> tuple[Axis, ...]:
        axes = [
            Axis("support", "support_lens", self.max_support),
            Axis("question", "question_lens", _MAX_QUESTION),
        ]
        if self.choices:
            axes += [Axis("candidate", "candidate_counts"), Axis("word", "candidate_widths")]
        if self.spans:
            axes.append(Axis("answer", "answer_counts"))
        if self.whole_vocab:
            axes.append(Axis("answer", "answer_id_counts"))
        return tuple(axes)

    @property
    def supervision(self) -> tuple[str, str]:
        if self.whole_vocab:
            return "answer_ids", "answer_id_mask"
        return ("targets", "candidate_mask") if self.choices else ("answer_spans", "answer_mask")

    @property
    def fingerprint(self) -> dict[str, Any]:
        vocabulary = f"{len(self.vocab):,} ids with digest {self.vocab.fingerprint[:16]}"
        return {"vocabulary": vocabulary, **self.options, "labels": list(self.labels)}

    def select(self, sources: Sequence[Stream], keep_text: bool) -> list[Source]:
        return [self._stored(_require_questions(source)) for source in sources]

    def check(self, source: Source) -> None:
        """Raises the `DataError` that a loader would, for a record that does not fit."""
        for name, record, question in _questions(source, "Checking"):
            with _placed(name, record):
                self._rows(record, question)

    def candidates_of(self, record: Texts) -> list[str]:
        """Returns the texts of a record's candidates, in the order of the port `candidates`."""
        return (
            list(self.labels)
            if self._takes_labels(record)
            else [as_text(text).strip() for text in record["candidates"]]
        )

    def encode_questions(self, records: Sequence[Texts]) -> tuple[Tensors, list[Question]]:
        """Returns one batch for prediction, and the tokens behind it."""
        questions = list(tokenised(records))
        rows = [
            self._rows({**record, "answers": []}, each)
            for record, each in zip(records, questions, strict=True)
        ]
        columns: Records = {}
        for name, part in zip(_STORED, zip(*rows, strict=True), strict=True):
            lengths = tf.constant(list(map(len, part)), tf.int32)
            ids = np.concatenate(part).astype(np.int32)
            padded = tf.RaggedTensor.from_row_lengths(ids, lengths).to_tensor()
            columns |= {f"stored/{name}": padded, f"stored/{name}_lens": lengths}
        return self.encode(columns), questions

    def support_positions(self, question: Question) -> list[int]:
        """Where the first token of each passage stands in `support`."""
        lengths = [len(passage.tokens) + 2 * self.marks for passage in question.support]
        return [start + self.marks for start in itertools.accumulate([0, *lengths[:-1]])]

    def encode(self, records: Tensors) -> Tensors:
        tensors = {}
        for name in ("question", "support"):
            tensors[name], tensors[f"{name}_lens"] = _part(records, name)
        if self.spans:
            ends, counts = _part(records, "spans")
            spans = tf.reshape(ends, [tf.size(counts), tf.shape(ends)[1] // 2, 2])
            mask = tf.sequence_mask(counts // 2, tf.shape(spans)[1], tf.float32)
            tensors |= {"answer_spans": spans, "answer_mask": mask, "answer_counts": counts // 2}
        if self.whole_vocab:
            ids, counts = _part(records, "right")
            tensors |= {
                "answer_ids": ids,
                "answer_id_mask": tf.cast(ids > 0, tf.float32),
                "answer_id_counts": counts,
            }
        return tensors | (self._choice_tensors(records) if self.choices else {})

    def _choice_tensors(self, records: Tensors) -> Tensors:
        (ids, _), (lengths, counts), (right, _) = (_part(records, name) for name in _STORED[2:5])
        starts = tf.cumsum(lengths, 1, exclusive=True)  # [n, C], in `ids`
        is_live, is_right = tf.sequence_mask(counts, tf.shape(lengths)[1]), right > 0
        if self.negatives and "stored/seed" in records:
            is_live = is_right | _drawn(is_live & ~is_right, records["stored/seed"], self.negatives)
            counts = tf.math.count_nonzero(is_live, 1, dtype=tf.int32)
            # Of equals, the first.
            kept = tf.math.top_k(tf.cast(is_live, tf.int32), tf.reduce_max(counts)).indices
            starts, lengths, is_live, is_right = (
                tf.gather(values, kept, batch_dims=1) for values in (starts, lengths, is_live, is_right)
            )
            lengths = tf.where(is_live, lengths, 0)
        widths = tf.reduce_max(tf.pad(lengths, [[0, 0], [0, 1]]), 1)
        offsets = tf.range(tf.reduce_max(widths))
        at = tf.where(offsets < lengths[..., None], starts[..., None] + offsets + 1, 0)  # [n, C, W]
        return {
            "candidates": tf.gather(tf.pad(ids, [[0, 0], [1, 0]]), at, batch_dims=1),
            "candidate_lens": lengths,
            "candidate_mask": tf.cast(is_live, tf.float32),
            "candidate_counts": counts,
            "candidate_widths": widths,
            "targets": tf.cast(is_right, tf.float32),
        }

    def _stored(self, source: Source) -> Source:
        def rows() -> Iterator[Sequence[Sequence[int]]]:
            for name, record, question in _questions(source, "Encoding"):
                with _placed(name, record):
                    row = self._rows(record, question)
                is_usable = any(row.right) if self.choices or self.whole_vocab else row.spans
                yield row if is_usable else ()

        recipe = "questions", source.fingerprint, replace(self, negatives=0).fingerprint
        stored = _SeededRows(source, recipe, rows(), _STORED)
        fault = "no answer" if self.choices else f"no span, or none in its first {self.max_support:,} tokens"
        fault = "no answer that is one word of the vocabulary" if self.whole_vocab else fault
        report_unusable(source.name, fault, stored.skipped, len(source))
        return stored

    def _rows(self, record: Texts, question: Question) -> _Rows:
        support = [id for passage in question.support for id in self._ids(passage, self.marks)][
            : self.max_support
        ]
        candidates: list[list[int]] = []
        right: list[int] = []
        if self.whole_vocab:
            right = sorted(
                {self.vocab.word2id(word) for word in question.one_word_answers if word in self.vocab}
            )
        if self.choices:
            names, answers = self.candidates_of(record), set(map(label_of, record["answers"]))
            if not names:
                raise BadRecordError("it has no candidates, as the training questions have", "Give some")
            if (missing := min(answers - set(names), default=None)) is not None:
                where = "the labels of the training data" if self._takes_labels(record) else "its candidates"
                raise BadRecordError(f"the answer {missing!r:.60} is not among {where}", "Mend it")
            if self._takes_labels(record) or set(names) <= self._class_ids.keys():
                candidates = [self._class_ids[name] for name in names]
            else:
                candidates = [self._ids(text, marks=False) for text in question.candidates]
            right = [name in answers for name in names]
        spans, positions = [], self.support_positions(question)
        for answer in (answer for answer in record["answers"] if "span" in answer and not self.whole_vocab):
            first, last = np.add(
                token_span(answer, question.support[answer["doc_idx"]]), positions[answer["doc_idx"]]
            )
            if last < len(support):
                spans += [first, last]
        flat = [id for ids in candidates for id in ids]
        return _Rows(
            self._ids(question.question, self.marks)[:_MAX_QUESTION],
            support,
            flat,
            list(map(len, candidates)),
            right,
            spans,
        )

    def _takes_labels(self, record: Texts) -> bool:
        return bool(record.get("classes")) or not record["candidates"]

    def _ids(self, text: Located, marks: bool) -> list[int]:
        ids = list(map(self.vocab.word2id, text.tokens))
        return [self.vocab.start_id, *ids, self.vocab.stop_id] if marks else ids

    @property
    def _class_words(self) -> list[str]:
        return list(map(_class_word, range(len(self.labels))))

    @cached_property
    def _class_ids(self) -> dict[str, list[int]]:
        return {
            label: [self.vocab.word2id(word)]
            for label, word in zip(self.labels, self._class_words, strict=True)
        }


class _SeededRows(StoredRows):
    def draw(self, numbers: tf.Tensor, keys: tf.Tensor) -> Records:
        return self.gather(numbers) | {"stored/seed": key(keys, numbers)}


def _class_word(number: int) -> str:
    return f"[class:{number}]"  # The tokenizer splits brackets off, so no text has this word.


def _require_questions(records: Stream) -> Source:
    source = require_source(records, "MultipleChoice", "tokenises in Python first")
    require_kind(source, "questions", "MultipleChoice", "Give a file of Jack's, SQuAD's or SNLI's.")
    return source


def _questions(source: Source, doing: str) -> Iterator[tuple[str, Texts, Question]]:
    """Yields each question's file name, its record and its tokens."""
    _require_questions(source)
    with Progress(f"{doing} {source.name}", len(source)) as progress:
        done = 0
        for part in leaves(source):
            records = iter(part)
            while group := list(itertools.islice(records, _AT_ONCE)):
                with _placed(part.name, {}):
                    questions = list(tokenised(group))
                yield from zip(itertools.repeat(part.name), group, questions)
                progress.update(done := done + len(group))


@contextmanager
def _placed(name: str, record: Texts) -> Iterator[None]:
    try:
        yield
    except BadRecordError as bad:
        raise DataError(name, bad.cause, f"{bad.fix}.", record.get("instance"), unit="instance") from None


def _part(records: Records, name: str) -> tuple[tf.Tensor, tf.Tensor]:
    """[n, longest] numbers, padded with 0, and their lengths."""
    return records[f"stored/{name}"], records[f"stored/{name}_lens"]


def _drawn(is_eligible: tf.Tensor, seeds: tf.Tensor, count: int) -> tf.Tensor:
    """[n, C] bool: up to `count` of each row's eligible places."""
    width = tf.shape(is_eligible)[1]
    lots = tf.where(is_eligible, key(seeds[:, None], tf.range(tf.cast(width, tf.int64))), -1)
    return is_eligible & (lots >= tf.math.top_k(lots, tf.minimum(count, width)).values[:, -1:])
