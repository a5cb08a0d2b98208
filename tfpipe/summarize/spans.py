"""Where a model's tokens stand in the text that a user wrote, whichever tokenizer made them."""

import re
import unicodedata
from collections.abc import Sequence

_PIECE_MARKS = re.compile("^##(?=.)|\u2581")
_LOOK_AHEAD = 100  # Characters, after a token that is spelt otherwise in the text.


def spans_of(tokens: Sequence[str], text: str) -> list[tuple[int, int]]:
    """Returns a start and an end for each token. One such as "-lrb-" takes what lies between others."""
    spellings = [_plain(_PIECE_MARKS.sub("", token)) for token in tokens]
    letters, places = _letters(text, sum(map(len, spellings)) + _LOOK_AHEAD * len(tokens))
    starts, at, is_lost = list[int](), 0, False
    for spelling in spellings:
        found = letters.find(spelling, at, at + len(spelling) + (_LOOK_AHEAD if is_lost else 0))
        is_lost = found < 0
        starts.append(at if is_lost else found)
        at = at if is_lost else found + len(spelling)
    ends = [*starts[1:], min(at + is_lost, len(letters))]
    spans, end = [], 0
    for first, after in zip(starts, ends, strict=False):
        start = max(end, places[first]) if first < after else end
        end = max(start, places[after - 1] + 1) if first < after else end
        while end < len(text) and unicodedata.combining(text[end]):
            end += 1
        spans.append((start, end))
    return spans


def _letters(text: str, most: int) -> tuple[str, list[int]]:
    """Returns the plain form of a text's start, and for each of its characters the place in the text."""
    letters, places = [], list[int]()
    for place, character in enumerate(text):
        if len(places) > most:
            break
        letters.append(plain := _plain(character))
        places += [place] * len(plain)
    return "".join(letters), places


def _plain(text: str) -> str:
    """Without what a tokenizer may drop: case, accents, spaces and control characters."""
    parts = unicodedata.normalize("NFKD", text).casefold()
    return "".join(part for part in parts if unicodedata.category(part)[0] not in "CMZ")
