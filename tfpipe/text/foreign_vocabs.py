"""Vocabularies that other tools write. Each is read, or refused by name."""

import json
import re
from contextlib import suppress
from typing import Any

from tfpipe.core.errors import DataError
from tfpipe.core.storage import PathLike

Lines = list[bytes]  # Each has a word, and perhaps its count.

_GIVE_MODEL = (
    "Give its .model file as the tokenizer, as in --tokenizer sentencepiece:FILE.model, and no vocabulary."
)
_GIVE_TOKENIZER = (
    "For its own ids, give a tokenizer.json to TextToText, to Instruct or to `prepare --task lm`. "
    "For a summariser, give --tokenizer wordpiece:vocab.txt or sentencepiece:FILE.model."
)
_BINARY = {
    rb"(?s)\n.\n.[^\n]{1,40}\x15": ("it is a SentencePiece model", _GIVE_MODEL),
    rb"\x80[\x02-\x05]|PK\x03\x04|\x93NUMPY": (
        "it is a pickle, a zip or an array, which is not opened",
        "Write its words to a text file, one a line.",
    ),
    rb"\x1f\x8b\x08": ("it is compressed", "Unpack it."),
}
_PIECE_AND_SCORE = re.compile(rb"\S+\t(?:-[\d.e+-]+|0)")


def refuse_binary(path: PathLike, content: bytes) -> None:
    for pattern, (cause, fix) in _BINARY.items():
        if re.match(pattern, content):
            raise DataError(path, cause, fix)


def as_word_list(path: PathLike, text: bytes) -> Lines:
    """The lines of a text file, or a line for each word of a JSON map or list."""
    with suppress(ValueError, RecursionError):
        if text.lstrip().startswith((b"{", b"[")) and (content := json.loads(text)):
            return _of_json(path, content)
    lines = text.splitlines()
    if re.match(rb'\s*(?:\{\s*"[^"\n]*"\s*:|\[\s*"[^"\n]*"\s*,)', text):
        raise DataError(path, "it starts as JSON, but is not one whole map or list", "Copy the file again.")
    if b"\t-" in text and 2 * sum(bool(_PIECE_AND_SCORE.fullmatch(line)) for line in lines) > len(lines):
        raise DataError(path, "it is SentencePiece's .vocab, which cannot split text", _GIVE_MODEL)
    if text.startswith(b"#version:"):
        raise DataError(path, "it is a list of BPE merges", _GIVE_TOKENIZER)
    return lines


def _of_json(path: PathLike, content: Any) -> Lines:
    """A map's numbers are ids if they differ and have few gaps, and otherwise counts."""
    if isinstance(content, dict) and isinstance(content.get("model"), dict):
        raise DataError(path, "it is a Hugging Face tokenizer.json", _GIVE_TOKENIZER)
    if isinstance(content, dict) and all(map(str.isdecimal, content)) and _all_are(str, content.values()):
        content = [content[number] for number in sorted(content, key=int)]
    if not _all_are(str, content) or (isinstance(content, dict) and not _all_are(int, content.values())):
        raise DataError(
            path, "it is JSON, but no list of words or map of them to numbers", "Give one of those."
        )
    if 10 * sum(word.startswith(("\u0120", "\u2581")) for word in content) > len(content):
        raise DataError(path, "it is the vocab.json of a sub-word tokenizer", _GIVE_TOKENIZER)
    if isinstance(content, list):
        return [_line(word) for word in content]
    numbers = list(content.values())
    are_falling = len(numbers) > 1 and min(numbers) > 1 and numbers == sorted(numbers, reverse=True)
    are_rising = numbers == sorted(numbers)
    if (
        len(set(numbers)) == len(numbers)
        and not are_falling
        and (are_rising or max(numbers) < 2 * len(numbers))
    ):
        return [_line(word) for word in sorted(content, key=content.get)]
    return [_line(f"{word} {content[word]}") for word in sorted(content, key=lambda word: -content[word])]


def _line(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _all_are(kind: type, values: Any) -> bool:
    return all(type(value) is kind for value in values)
