"""SQuAD as Hugging Face has it: a row for each question, in JSON Lines, Parquet or Arrow."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from tfpipe.core.errors import DataError
from tfpipe.files.fields import BadRecordError, Field, plain_name
from tfpipe.files.file import File
from tfpipe.files.format import Entry
from tfpipe.files.input import FORMATS, RecordFile
from tfpipe.files.kept import KeptField, with_numbers
from tfpipe.files.wanted import Wanted

_FIELDS = tuple(Field(name, "", name) for name in ("context", "question", "answers"))
_FORMATS = ("json", "jsonl", "parquet", "arrow")


def holds_squad_rows(file: File, format: str | None) -> bool:
    with suppress(DataError, BadRecordError):  # Whoever reads the file reports it.
        input = RecordFile(file, FORMATS[format] if format else None)
        if input.format is not None and input.format.name in _FORMATS:
            for entry in itertools.islice(input.entries(Wanted(_FIELDS)), 1):
                row = {plain_name(name): value for name, value in entry.fields.items()}
                return row.keys() >= {"context", "question"} and "answer_start" in str(row.get("answers"))
    return False


def squad_rows(file: File, kept: Sequence[KeptField], format: str | None) -> Iterator[Entry]:
    return RecordFile(file, FORMATS[format] if format else None).entries(Wanted(_FIELDS, tuple(kept)))


def as_instance(entry: Entry) -> dict[str, Any]:
    """Returns a row in Jack's layout, with its other fields beside."""
    if entry.problem:
        raise BadRecordError(entry.problem, entry.fix)
    row = {plain_name(name): value for name, value in entry.fields.items()}
    answers = row.get("answers") or []
    if isinstance(answers, dict):
        texts, starts = (answers.get(name, []) for name in ("text", "answer_start"))
        if not (isinstance(texts, list) and isinstance(starts, list) and len(texts) == len(starts)):
            raise BadRecordError("its answers do not have an answer_start for each text", "Mend them")
        answers = [{"text": text, "answer_start": at} for text, at in zip(texts, starts, strict=True)]
    answers = with_numbers(answers)
    question = {"question": row.get("question"), "answers": answers}
    return {**entry.fields, "support": row.get("context"), "questions": [question]}
