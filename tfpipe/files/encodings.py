"""How the bytes of a text file spell its characters."""

import codecs

from charset_normalizer import from_bytes

from tfpipe.core.errors import ConfigError

SELF_EVIDENT = ("utf-8", "utf-16", "utf-32")  # The last two are given only for a byte-order mark.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",  # It starts as UTF-16's does.
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def check_encoding(name: str | None) -> None:
    try:
        "a".encode(name or "utf-8")
    except (LookupError, TypeError):
        raise ConfigError(f"There is no encoding {name!r}. Give a name such as utf-8 or cp1251.") from None


def guessed_encoding(sample: bytes, strays: int = 0) -> str:
    """Returns UTF-8 if nothing matches. The first record that is not UTF-8 then asks for --encoding."""
    for mark, encoding in _MARKS.items():  # The library overrules a mark if the text is JSON.
        if sample.startswith(mark):
            return encoding
    # Offered every encoding, the library takes UTF-8 with one damaged byte for another, and garbles all its
    # letters. So UTF-16 needs a NUL, and Windows-1252 no letter of UTF-8 and no byte of a mark.
    offered = ["utf_8", "utf_16_le", "utf_16_be"] if b"\0" in sample else ["utf_8"]
    valid = sample.decode(errors="ignore")
    if valid.isascii() and len(sample) - len(valid) > strays and not (b"\xff" in sample or b"\xfe" in sample):
        offered.append("cp1252")
    best = from_bytes(sample, cp_isolation=offered).best()
    return codecs.lookup(best.encoding).name if best else "utf-8"


def guess_in_words(encoding: str) -> str:
    return f"it is not UTF-8, so it is read as {'Windows-1252' if encoding == 'cp1252' else encoding.upper()}"
