"""SNLI's and MultiNLI's own files, in which each pair of sentences is a question."""

import re
from collections.abc import Iterator, Sequence

from tfpipe.core.errors import DataError
from tfpipe.files.fields import Field, Texts, recognised
from tfpipe.files.file import File
from tfpipe.files.input import FORMATS, RecordFile
from tfpipe.files.kept import KeptField
from tfpipe.files.scan import Faults
from tfpipe.files.wanted import Wanted
from tfpipe.pairs.fields import summary_fields

_CLASSES = ["entailment", "neutral", "contradiction"]  # In Jack's order.
_UNLABELLED = ("-", "hidden")  # The labellers did not agree, or the label is withheld.
_FIELDS = (
    Field("support", "", "sentence1"),
    Field("question", "", "sentence2"),
    Field("answers", "", "gold_label"),
)
_HEADER_WITHIN = 10  # Lines.


def is_nli(head: str) -> bool:
    """Whether its keys, or a header near its top, have the three names, and none of a summary's."""
    keys = re.findall(r'(?<!\\)"(\w+)"\s*:', head)
    rows = (re.split(r"[\t,;|]", line.replace('"', "")) for line in head.splitlines()[:_HEADER_WITHIN])
    return any(
        recognised(_FIELDS, names) == 3 and recognised(summary_fields(), names) < 2 for names in (keys, *rows)
    )


def nli_questions(
    file: File, kept: Sequence[KeptField], faults: Faults, format: str | None
) -> Iterator[Texts]:
    """The premise is the support, and the hypothesis the question. A pair with no label has no answers."""
    input = RecordFile(file, FORMATS[format] if format else None)
    for record in input.records(Wanted(_FIELDS, tuple(kept))):
        if isinstance(record, DataError):
            faults.add([record])
            continue
        texts, number = record.texts, record.entry.number
        if (label := texts["answers"].strip().lower()) not in (*_CLASSES, *_UNLABELLED):
            cause = f"its gold_label, {texts['answers']!r:.40}, is not {', '.join(_CLASSES)} or -"
            fix = "Mend it, or pass --on-error skip to leave such records out."
            faults.add([DataError(file.name, cause, fix, number, unit=input.unit)])
            continue
        yield texts | {
            "instance": number,
            "support": [texts["support"]],
            "candidates": _CLASSES,
            "classes": True,
            "answers": [{"text": label}] if label in _CLASSES else [],
        }
