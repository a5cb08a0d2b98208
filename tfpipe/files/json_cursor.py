"""Reading JSON a value at a time, within the limits."""

import gc
import json
import math
import re
from collections.abc import Iterator
from functools import lru_cache

from tfpipe.core.limits import MAX_HELD_BYTES, MAX_JSON_VALUES, MAX_RECORD_BYTES, over_the_limit
from tfpipe.files.file import BrokenFileError
from tfpipe.files.kept import Number

# Numbers keep their spelling, since a title may well be 2020 or 1.50.
_number = lru_cache(2**16)(Number)
DECODER = json.JSONDecoder(
    parse_int=_number, parse_float=_number, parse_constant=lambda _: None, strict=False
)
TOO_DEEP = "its JSON is nested too deeply"
TOO_MANY_VALUES = f"it has more values than the limit of {MAX_JSON_VALUES:,}"
VISIBLE = re.compile(r"[^\s\ufeff]")  # Files joined with `cat` keep their byte-order marks.

_UP_TO_A_STRING = re.compile(r'([^"]*+)(?:"(?:[^"\\]++|\\.)*+"?)?', re.DOTALL)
_LONGEST_LITERAL = len(r"\ud83d\ude00")


class TooLargeError(ValueError):
    """A value is past a limit."""


def count_values(text: str, start: int = 0, end: int | None = None) -> int:
    """An estimate up to the limit, and never far too low. Each costs some 80 bytes when it is parsed."""
    end = len(text) if end is None else end
    if (with_prose := _count_marks(text, start, end)) < MAX_JSON_VALUES // 64:
        return with_prose
    count = 0.0
    for match in _UP_TO_A_STRING.finditer(text, start, end):
        if (count := count + max(_count_marks(text, *match.span(1)), 0.5)) > MAX_JSON_VALUES:
            break
    return math.ceil(count)


def _count_marks(text: str, start: int, end: int) -> int:
    return max(text.count(",", start, end), text.count("[", start, end) + text.count("{", start, end))


def decode_at(text: str, at: int) -> tuple[object, int]:
    """Returns a value and its end. The garbage collector is paused, or a huge one would take long."""
    if len(text) - at < 2**20 or not gc.isenabled():
        return DECODER.raw_decode(text, at)
    gc.disable()
    try:
        return DECODER.raw_decode(text, at)
    finally:
        gc.enable()


class Cursor:
    """A place in a stream of JSON, of which little more than one value is in memory."""

    def __init__(self, pieces: Iterator[str]) -> None:
        self._pieces = pieces
        self._text, self._at = "", 0
        self._held_characters = self._held_values = 0
        self._fault: BrokenFileError | None = None

    def find(self, pattern: re.Pattern[str], is_limited: bool = True) -> str:
        """Moves to the next match, and returns its first character: none at the end of the file."""
        passed = 0
        while not (match := pattern.search(self._text, self._at)):
            if (passed := passed + len(self._text) - self._at - 256) > MAX_RECORD_BYTES and is_limited:
                raise BrokenFileError(
                    f"it has no record for more than the limit of {MAX_RECORD_BYTES >> 20} MiB"
                )
            self._at = max(self._at, len(self._text) - 256)  # A match may straddle two pieces.
            if not self._read_more():
                return ""
        self._at = match.start()
        return match[0][0]

    def take(self, expected: str) -> bool:
        found = self.find(VISIBLE) == expected
        self._at += found
        return found

    def starts(self, pattern: str) -> bool:
        self.find(VISIBLE)
        while len(self._text) - self._at < 256 and not self._fault and self._read_more():
            pass
        return re.compile(pattern).match(self._text, self._at) is not None

    def value(self, is_held: bool = False) -> object:
        """Raises ValueError with what is wrong, after moving past the value's first character.

        A value that `is_held` shares a larger limit with the others, until `release`.
        """
        self.find(VISIBLE)
        fault: ValueError
        limit = MAX_HELD_BYTES if is_held else MAX_RECORD_BYTES
        while True:
            try:
                value, end = decode_at(self._text, self._at)
                if (excess := self._excess(end, limit)) is None:
                    if is_held:
                        self._held_characters += end - self._at
                        self._held_values += count_values(self._text, self._at, end)
                    self._at = end
                    return value
                fault = excess
            except RecursionError:
                fault = ValueError(TOO_DEEP)
            except json.JSONDecodeError as error:
                fault = ValueError(f"it is not valid JSON ({error.msg.removesuffix(' at')})")
                if error.msg.startswith("Unterminated") or error.pos >= len(self._text) - _LONGEST_LITERAL:
                    if excess := self._excess(len(self._text), limit):
                        fault = excess
                    elif self._read_more(limit):
                        continue
            self._at += 1
            raise fault

    def release(self) -> None:
        self._held_characters = self._held_values = 0

    def _excess(self, end: int, limit: int) -> TooLargeError | None:
        if self._held_characters + end - self._at > limit:
            return TooLargeError(over_the_limit(limit))
        room = MAX_JSON_VALUES - self._held_values
        is_over = end - self._at > room and count_values(self._text, self._at, end) > room
        return TooLargeError(TOO_MANY_VALUES) if is_over else None

    def _read_more(self, limit: int = MAX_RECORD_BYTES) -> bool:
        """Doubles what is in hand, so that parsing a long value again and again stays linear."""
        if self._fault:
            raise self._fault
        rest, pieces, size = self._text[self._at :], [], 0
        try:
            for piece in self._pieces:
                pieces.append(piece)
                if (size := size + len(piece)) > min(len(rest), limit - len(rest)):
                    break
        except BrokenFileError as fault:
            self._fault = fault  # The values before it come first.
        self._text, self._at = "".join([rest, *pieces]), 0
        return size > 0 or self._fault is not None
