"""The vocabulary file: one `word count` pair a line, or one word a line."""

import codecs
import json
import os
import warnings
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from tfpipe.core.errors import DataError, DataWarning
from tfpipe.core.storage import PathLike, atomic, is_remote, local, reading, without_secrets
from tfpipe.files.encodings import guess_in_words, guessed_encoding
from tfpipe.text.foreign_vocabs import as_word_list, refuse_binary

_FIX = "Give a UTF-8 file with one `word count` pair a line, most frequent first."


def read_entries(path: PathLike, limit: int | None, reserved: Collection[str]) -> dict[str, int | None]:
    """Returns the first `limit` usable words with their counts, and warns once of the lines passed over."""
    content, path = _stored(path), without_secrets(os.fspath(path))
    lines = as_word_list(path, _utf8_bytes(path, content))
    has_counts = _has_counts(lines)
    entries: dict[str, int | None] = {}
    skipped: dict[str, list[int]] = defaultdict(list)
    for number, parts in enumerate(map(bytes.split, lines), 1):  # Bytes split on ASCII whitespace.
        if len(entries) == limit:
            break
        if not parts:
            continue
        word = _word(parts, has_counts)
        if word is None:
            skipped["malformed"].append(number)
        elif word in reserved:
            skipped["special"].append(number)
        elif word in entries:
            skipped["repeated"].append(number)
        else:
            entries[word] = int(parts[1]) if has_counts else None
    report = "; ".join(_describe(kind, numbers) for kind, numbers in skipped.items())
    if not entries:
        raise DataError(path, "the vocabulary has no words" + (f": {report}" if report else ""), _FIX)
    if len(skipped.get("malformed", ())) > 10 * len(entries):
        raise DataError(path, f"it is no vocabulary: {report}", _FIX)
    if skipped:
        warnings.warn(f"{path}: skipped vocabulary lines: {report}.", DataWarning, stacklevel=3)
    return entries


def write_entries(path: Path, entries: Mapping[str, int | None]) -> None:
    lines = (word if count is None else f"{word} {count}" for word, count in entries.items())
    text = "".join(f"{line}\n" for line in lines)
    with atomic(path) as draft:
        # A first word that starts with U+FEFF would otherwise be read back as a byte-order mark.
        draft.write_bytes(text.encode("utf-8-sig" if text.startswith("\ufeff") else "utf-8"))


def folder_settings(path: PathLike) -> dict[str, str]:
    """The file cannot name its tokenizer and convention, but the prepared or run folder around it does."""
    if is_remote(path) or (file := local(path)).name != "vocab":
        return {}
    for neighbour in (file.parent / "manifest.json", file.parent / "run.json"):
        with suppress(OSError, ValueError, KeyError, AttributeError, TypeError):
            stored = json.loads(neighbour.read_bytes())
            settings = stored.get("vocab", stored)
            return {"tokenizer": settings["tokenizer"], "convention": settings.get("convention", "default")}
    return {}


def _stored(path: PathLike) -> bytes:
    if is_remote(path):
        from tfpipe.files.remote.copies import cached_copies
        from tfpipe.files.remote.store import blob_at

        blob = blob_at(os.fspath(path))
        path = cached_copies(blob.name, [blob])[blob]
    with reading(path):
        return Path(path).read_bytes()


def _utf8_bytes(path: PathLike, content: bytes) -> bytes:
    refuse_binary(path, content)
    if (encoding := guessed_encoding(content)) == "cp1252":
        warnings.warn(f"{path}: {guess_in_words(encoding)}.", DataWarning, stacklevel=4)
    try:
        return (
            content.removeprefix(codecs.BOM_UTF8)
            if encoding == "utf-8"
            else content.decode(encoding).encode()
        )
    except UnicodeError:
        raise DataError(path, f"it starts as {encoding.upper()}, but is not", _FIX) from None


def _has_counts(lines: list[bytes]) -> bool:
    """Most lines decide, so that one odd line cannot change how all the others are read."""
    votes = ((len(it) == 2 and it[1].isdigit()) - (len(it) == 1) for it in map(bytes.split, lines))
    return sum(votes) >= 0


def _word(parts: list[bytes], has_counts: bool) -> str | None:
    well_formed = len(parts) == 2 and parts[1].isdigit() if has_counts else len(parts) == 1
    try:
        return parts[0].decode() if well_formed else None
    except UnicodeDecodeError:
        return None


def _describe(kind: str, numbers: list[int]) -> str:
    first = ", ".join(map(str, numbers[:3])) + (", ..." if len(numbers) > 3 else "")
    return f"{len(numbers):,} {kind} ({'lines' if len(numbers) > 1 else 'line'} {first})"
