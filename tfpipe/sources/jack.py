"""Jack the Reader's JSON, in which each question is a record."""

import json
import os
import re
import unicodedata
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, cast

import tensorflow as tf

from tfpipe.errors import DataError, DataWarning
from tfpipe.sources.cache import cached_with_findings
from tfpipe.sources.fields import BadRecordError, Texts, recognised, text_of
from tfpipe.sources.file import MAX_RECORD_BYTES, BrokenFileError, File
from tfpipe.sources.objects import objects_or_paths
from tfpipe.sources.paths import find_files
from tfpipe.sources.scan import Faults, ReadOptions
from tfpipe.sources.source import Records, Source, joined
from tfpipe.sources.tfrecord import TFRecordSource, index_sound_file, to_tfrecord
from tfpipe.storage import checksum

_SIGNS = re.compile(
    r'(?s)\s*\{.*?(?:"globals"\s*:\s*\{|"instances"\s*:\s*(?:\[\s*\]|.*?"(?:questions|support)"\s*:))'
)
_META = re.compile(r'\s*\{\s*"meta"\s*:\s*')


class QuestionSource(Source):
    """One file's questions. A record has `instance`, `question`, `support`, `candidates` and `answers`.

    Each answer has its `text`, and may have a `span` in the passage `doc_idx`. `classes` is whether the
    candidates are the file's global ones.
    """

    holds = "questions"

    def __init__(self, name: str, shard: Path) -> None:
        self.name, self._stored = name, TFRecordSource([index_sound_file(shard)], {"json": "json"})

    def __len__(self) -> int:
        return len(self._stored)

    def record(self, number: int) -> Texts:
        return json.loads(self._stored.record(number)["json"])

    def gather(self, numbers: tf.Tensor) -> Records:
        return self._stored.gather(numbers)


def framed(questions: Iterable[Texts]) -> Iterator[bytes]:
    """What a `QuestionSource` reads."""
    return (to_tfrecord({"json": json.dumps(question)}) for question in questions)


def holds_questions(paths: Any, options: ReadOptions) -> bool:
    """Whether the first file is Jack's JSON. Summaries, too, may be wrapped in "instances"."""
    names = paths if isinstance(paths, list | tuple) else [paths]
    if not names or not all(isinstance(name, str | os.PathLike) for name in names):
        return False
    if options.format not in (None, "json") or options.fields != ReadOptions().fields:
        return False
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)  # Whoever reads the files lists them again.
        file = File(_files(paths)[0], options.encoding)
    try:
        head = _after_meta(file, file.preview(file.head()))
    except BrokenFileError:
        return False
    return bool(_SIGNS.match(head)) and recognised(options.fields, set(re.findall(r'"(\w+)"\s*:', head))) < 2


def _after_meta(file: File, head: str) -> str:
    """A long "meta" pushes all that tells the format out of the file's head."""
    if opening := _META.match(head):
        text, pieces = "", file.text()
        while len(text) < MAX_RECORD_BYTES and (more := "".join(islice(pieces, 1 + len(text) // len(head)))):
            text += more  # It doubles, so all the attempts together take linear time.
            with suppress(json.JSONDecodeError, RecursionError):
                _, end = json.JSONDecoder(strict=False).raw_decode(text, opening.end())
                return "{" + (text[end:] + next(pieces, ""))[: len(head)]
    return head


def read_questions(paths: Any, options: ReadOptions) -> Source:
    faults = Faults(options.on_error)
    source = joined([_read(File(path, options.encoding), faults) for path in _files(paths)])
    source.skipped, source.errors = faults.count, faults.errors
    faults.warn()
    return source


def _files(paths: Any) -> list[Path]:
    return find_files(cast(list[str], objects_or_paths(paths)))


def _read(file: File, faults: Faults) -> QuestionSource:
    own = Faults(faults.on_error)

    def findings() -> dict[str, Any]:
        return {"skipped": own.count, "errors": [error.args[1:] for error in own.errors]}

    recipe = "jack", checksum(file.path), file.encoding
    shard, found = cached_with_findings(recipe, lambda: framed(_questions(file, own)), findings)
    faults.add([DataError(file.path, *args) for args in found["errors"]], found["skipped"])
    if not shard.stat().st_size:
        raise DataError(file.path, "it has no good question", f"Mend it:{faults.listing()}")
    return QuestionSource(str(file.path), shard)


def _questions(file: File, faults: Faults) -> Iterator[Texts]:
    try:
        content = json.loads("".join(file.text(min_signs=2)), strict=False)
        if not isinstance(content, dict) or not content.keys() & {"instances", "globals", "meta"}:
            raise DataError(file.path, "it is not Jack's JSON", 'Give an object with a list of "instances".')
        if not (instances := _many(content.get("instances"))):
            raise DataError(file.path, "it has no instances", "Check that it was written in full.")
        classes = _texts(_object(content.get("globals") or {}, "globals").get("candidates"), "candidates")
    except json.JSONDecodeError as error:
        raise DataError(file.path, f"it is not valid JSON ({error.msg})", "Mend it.", error.lineno) from None
    except (BrokenFileError, BadRecordError, RecursionError) as error:
        raise DataError(file.path, error.args[0], "Mend it, or copy it again.") from None
    for number, instance in enumerate(instances, 1):
        try:
            support = _texts(_object(instance, "instance").get("support"), "support")
            if not (questions := _many(instance.get("questions"))):
                raise BadRecordError("it has no questions", "Add one")
            yield from [{"instance": number, **_question(item, support, classes)} for item in questions]
        except BadRecordError as bad:
            fix = f"{bad.args[1]}, or pass --on-error skip to leave such instances out."
            faults.add([DataError(file.path, bad.args[0], fix, number, unit="instance")])


def _question(item: Any, support: list[str], classes: list[str]) -> Texts:
    item = item if isinstance(item, dict) else {"question": item}
    candidates = classes or _texts(item.get("candidates"), "candidates")
    return {
        "question": " ".join(_texts([item.get("question", item.get("text"))], "question")),
        "support": support,
        "candidates": candidates,
        "classes": bool(classes),
        "answers": [_answer(answer, support, candidates) for answer in _many(item.get("answers"))],
    }


def _answer(item: Any, support: list[str], candidates: list[str]) -> Texts:
    item = item if isinstance(item, dict) else {"text": item}
    answer, text, index = dict[str, Any](), item.get("text"), item.get("index")
    if (span := item.get("span")) not in (None, []):
        passage = item.get("doc_idx") or 0
        if not isinstance(span, list) or len(span) != 2 or not all(type(n) is int for n in (*span, passage)):
            raise BadRecordError(f"the span {span!r:.40} is not [start, end] in a doc_idx", "Mend it")
        if not 0 <= passage < len(support) or not 0 <= span[0] < span[1] <= len(support[passage]):
            cause = f"the span {span} is outside its passage, number {passage} of {len(support)} from 0"
            raise BadRecordError(cause, "Count characters from 0, and exclude the end")
        answer = {"span": span, "doc_idx": passage}
        text = support[passage][slice(*span)] if text is None else text
    if text is None and type(index) is int:
        if not 0 <= index < len(candidates):
            raise BadRecordError(
                f"the index {index} is outside its {len(candidates)} candidates", "Count from 0"
            )
        text = candidates[index]
    (text,) = _texts([text], "answers")
    if answer and not candidates and _letters(text) not in _letters(support[answer["doc_idx"]]):
        raise BadRecordError(
            f"the answer {text!r:.60} is not in the passage of its span", "Check its doc_idx"
        )
    if candidates and text.strip() not in map(str.strip, candidates):
        raise BadRecordError(f"the answer {text!r:.60} is not among its candidates", "Add it to them")
    return {"text": text, **answer}


def _letters(text: str) -> str:
    return re.sub(r"\W", "", unicodedata.normalize("NFC", text).casefold())


def _many(value: Any) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]


def _texts(value: Any, name: str) -> list[str]:
    texts = (item.get("text") if isinstance(item, dict) else item for item in _many(value))
    return [text_of(json.dumps(text) if isinstance(text, bool) else text, name) for text in texts]


def _object(value: Any, name: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise BadRecordError(f"its {name} is not a JSON object", "Mend it")
    return value
