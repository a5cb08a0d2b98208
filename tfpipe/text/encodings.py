"""How the bytes of a text file spell its characters."""

import codecs
import re

from tfpipe.errors import ConfigError

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}

_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")
_HIGH_BYTES = re.compile(rb"[\x80-\xff]+")
# Not what Western text holds: unassigned bytes, þ and ÿ, long runs, and the first byte of a cut UTF-8 letter.
_NOT_WESTERN = re.compile(rb"[\x81\x8d\x8f\x90\x9d\xfe\xff]|[\xc0-\xff]{4}|[\xc2\xc3]$")


def check_encoding(name: str | None) -> None:
    try:
        "a".encode(name or "utf-8")
    except (LookupError, TypeError):
        raise ConfigError(f"There is no encoding {name!r}. Give a name such as utf-8 or cp1251.") from None


def marked_encoding(head: bytes) -> str | None:
    return next((name for mark, name in _MARKS.items() if head.startswith(mark)), None)


def unmarked_utf16(head: bytes) -> str | None:
    """Spaces and ASCII letters leave a NUL in every other byte."""
    even, odd = head[:512:2].count(0), head[1:512:2].count(0)
    if max(even, odd) > len(head[:512]) / 16 + 8 * min(even, odd):
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def looks_like_windows_1252(data: bytes, min_signs: int = 1) -> bool:
    """Whether `data` is Western text in that encoding, and not damaged UTF-8 or another script."""
    text, invalid = _ESCAPED_BYTE.subn("", data.decode("utf-8", "surrogateescape"))
    valid = len(text) - len(text.encode("ascii", "ignore"))
    if invalid <= 50 * valid:  # A few valid sequences, such as É”, arise by chance.
        return False
    runs = _HIGH_BYTES.findall(data)
    western = sum(not _NOT_WESTERN.search(run) for run in runs)
    return western >= max(min_signs, 0.9 * len(runs))
