"""From Jack's questions to ids and token positions, in Python, before training."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfpipe.files.fields import BadRecordError, Texts
from tfpipe.text.tokenizers.words import Words


class Located(NamedTuple):
    """A text's tokens, and the characters at which each starts and ends."""

    text: str
    tokens: list[str]
    starts: list[int]
    ends: list[int]


class Question(NamedTuple):
    question: Located
    support: list[Located]
    candidates: list[Located]
    one_word_answers: list[str]  # As tokens.


def as_text(value: object) -> str:
    """`map_fields` may have split a text into tokens."""
    if isinstance(value, list) and all(isinstance(token, str) for token in value):
        return " ".join(value)
    if not isinstance(value, str):
        raise BadRecordError(f"it has {value!r:.40} in the place of a text", "Make it a string")
    return value


def label_of(answer: Texts) -> str:
    return as_text(answer["text"]).strip()


def tokenised(records: Sequence[Texts]) -> Iterator[Question]:
    """Tokenises each record's texts. Global candidates are classes, whose names are not read."""
    parts = [
        (
            [record["question"]],
            record["support"],
            [] if record.get("classes") else record["candidates"],
            [answer["text"] for answer in record.get("answers", ())],
        )
        for record in records
    ]
    texts = list({as_text(text): None for groups in parts for group in groups for text in group})
    located = dict(zip(texts, _locate(texts), strict=True))
    for groups in parts:
        (question,), support, candidates, answers = (
            [located[as_text(text)] for text in group] for group in groups
        )
        words = [answer.tokens[0] for answer in answers if len(answer.tokens) == 1]
        yield Question(question, support, candidates, words)


def token_span(answer: Texts, passage: Located) -> tuple[int, int]:
    """The first and the last token that the answer's characters touch."""
    start, end = _characters(answer, passage.text)
    first, last = np.searchsorted(passage.ends, start, "right"), np.searchsorted(passage.starts, end) - 1
    if first > last:
        raise BadRecordError(f"the span {answer['span']} holds no word", "Mend it")
    return int(first), int(last)


def _characters(answer: Texts, passage: str) -> tuple[int, int]:
    """If the text has moved, as it may under `map_fields`, the span follows it to its nearest place."""
    (start, end), text = answer["span"], label_of(answer)
    if end <= len(passage) and passage[start:end].strip().lower() == text.lower():
        return start, end
    if text and (places := [match.span() for match in re.finditer(re.escape(text), passage, re.IGNORECASE)]):
        return min(places, key=lambda place: abs(place[0] - start))
    if end > len(passage):
        raise BadRecordError(
            f"the span {answer['span']} is outside its passage", "Map the answers as the support"
        )
    return start, end


def _locate(texts: list[str]) -> Iterator[Located]:
    columns = _tokenizer().locate(tf.constant(texts, tf.string))
    rows = (np.split(column.values.numpy(), column.row_splits[1:-1].numpy()) for column in columns)
    for text, tokens, *offsets in zip(texts, *rows, strict=True):
        is_first_byte = np.frombuffer(text.encode(), np.uint8) & 0xC0 != 0x80
        characters = np.append(0, np.cumsum(is_first_byte))
        yield Located(
            text, [token.decode() for token in tokens], *(characters[at].tolist() for at in offsets)
        )


_tokenizer = cache(Words)
