"""How the bytes of a text file spell its characters."""

import codecs
import re

from charset_normalizer import from_bytes

from tfpipe.errors import ConfigError

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}

_WIDE = ["utf_16_le", "utf_16_be"]
_INVALID_BYTE = re.compile("[\udc80-\udcfd]")  # Without þ and ÿ, which damage leaves more often than writers.
_UTF8_LETTER = re.compile("[^\x00-\x7f\udc80-\udcff]")


def check_encoding(name: str | None) -> None:
    try:
        "a".encode(name or "utf-8")
    except (LookupError, TypeError):
        raise ConfigError(f"There is no encoding {name!r}. Give a name such as utf-8 or cp1251.") from None


def marked_encoding(head: bytes) -> str | None:
    return next((name for mark, name in _MARKS.items() if head.startswith(mark)), None)


def guessed_encoding(sample: bytes, min_signs: int = 1) -> str:
    """That of bytes with no mark: "utf-8", "utf-16-le", "utf-16-be" or "cp1252".

    Any bytes can pass for Windows-1252, so it is on offer only if at least `min_signs` are invalid in UTF-8
    and next to none are valid. Otherwise one damaged byte would garble every letter of the file.
    """
    if sample.isascii() and 0 not in sample:
        return "utf-8"
    text = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode(sample)
    invalid = len(_INVALID_BYTE.findall(text))
    is_western = invalid >= min_signs and invalid > 50 * len(_UTF8_LETTER.findall(text))
    if not (others := _WIDE * (sample.count(0, 0, 512) >= 8) + ["cp1252"] * is_western):
        return "utf-8"
    best = from_bytes(sample + b" " * (len(sample) % 2), cp_isolation=["utf_8", *others]).best()
    return best.encoding.replace("_", "-") if best else "utf-8"


def guess_in_words(encoding: str) -> str:
    return f"it is not UTF-8, so it is read as {'Windows-1252' if encoding == 'cp1252' else encoding.upper()}"
