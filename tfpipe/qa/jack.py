"""Jack the Reader's JSON and SQuAD's, in which each question is a record."""

import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

from tfpipe.core.errors import DataError
from tfpipe.core.limits import MAX_RECORD_BYTES, over_the_limit
from tfpipe.files.fields import BadRecordError, Texts, recognised, text_of
from tfpipe.files.file import BrokenFileError, File
from tfpipe.files.json_text import JSON_STRAYS
from tfpipe.files.kept import KeptField, choose_kept, read_kept
from tfpipe.files.listing import data_files
from tfpipe.files.options import ReadOptions
from tfpipe.files.paths import as_paths
from tfpipe.files.scan import Faults
from tfpipe.pairs.fields import summary_fields
from tfpipe.qa.nli import is_nli, nli_questions
from tfpipe.qa.squad_rows import as_instance, holds_squad_rows, squad_rows

QUESTION_FORMATS = (None, "json", "jsonl", "csv", "tsv", "parquet", "arrow")

_SIGNS = re.compile(
    r'(?s)\s*\{.*?(?:"globals"\s*:\s*\{|"instances"\s*:\s*(?:\[\s*\]|.*?"(?:questions|support)"\s*:))'
)
_SQUAD_SIGNS = re.compile(r'(?s)\s*\{(?>.*?"data"\s*:\s*\[)(?>.*?"paragraphs"\s*:\s*\[\s*\{).*?"qas"\s*:')
_META = re.compile(r'\s*\{\s*"meta"\s*:\s*')
MAX_QUESTION_FILE_BYTES = 512 * 2**20


def holds_questions(paths: Any, options: ReadOptions) -> bool:
    """Whether the first file is Jack's, SQuAD's or SNLI's. Summaries, too, may be wrapped in "instances"."""
    names = as_paths(paths)
    if not names or options.format not in QUESTION_FORMATS or options.names_fields:
        return False
    file = data_files(names, options, copies=False)[0]
    try:
        head = _after_meta(file, file.preview(file.head()))
    except BrokenFileError:
        return False
    if _holds_pairs(head) or holds_squad_rows(file, options.format):
        return True
    if options.format not in (None, "json"):
        return False
    if _SQUAD_SIGNS.match(head):
        return True
    return (
        bool(_SIGNS.match(head)) and recognised(summary_fields(), set(re.findall(r'"(\w+)"\s*:', head))) < 2
    )


def _holds_pairs(head: str) -> bool:
    """Whether it is SNLI's own layout, and not Jack's JSON that has kept SNLI's keys."""
    return is_nli(head) and not _SIGNS.match(head)


def _after_meta(file: File, head: str) -> str:
    """Returns the head of a file without a leading "meta", which can push out all that tells the format."""
    if opening := _META.match(head):
        text, pieces = "", file.text()
        while len(text) < MAX_RECORD_BYTES and (more := "".join(islice(pieces, 1 + len(text) // len(head)))):
            text += more  # It doubles, so all the attempts together take linear time.
            with suppress(json.JSONDecodeError, RecursionError):
                _, end = json.JSONDecoder(strict=False).raw_decode(text, opening.end())
                return "{" + (text[end:] + next(pieces, ""))[: len(head)]
    return head


def questions_in(
    file: File, kept: Sequence[KeptField], faults: Faults, format: str | None
) -> Iterator[Texts]:
    """The good questions. A kept field is the question's own, or else its instance's."""
    try:
        if _holds_pairs(file.preview(file.head())):
            yield from nli_questions(file, kept, faults, format)
            return
        if holds_squad_rows(file, format):
            for entry in squad_rows(file, kept, format):
                with _skipping(file, faults, entry.number or 1):
                    yield from _questions(as_instance(entry), entry.number or 1, [], kept)
            return
        content = json.loads(_whole_text(file), strict=False)
        if isinstance(content, dict) and "data" in content and "instances" not in content:
            content = {"instances": _squad_instances(content["data"])}
        if not isinstance(content, dict) or not content.keys() & {"instances", "globals", "meta"}:
            raise DataError(file.name, "it is not Jack's JSON", 'Give an object with a list of "instances".')
        if not (instances := _many(content.get("instances"))):
            raise DataError(file.name, "it has no instances", "Check that it was written in full.")
        classes = _texts(_object(content.get("globals") or {}, "globals").get("candidates"), "candidates")
    except json.JSONDecodeError as error:
        raise DataError(file.name, f"it is not valid JSON ({error.msg})", "Mend it.", error.lineno) from None
    except (BrokenFileError, BadRecordError, RecursionError) as error:
        raise DataError(file.name, error.args[0], "Mend it, or copy it again.") from None
    for number, instance in enumerate(instances, 1):
        with _skipping(file, faults, number):
            yield from _questions(instance, number, classes, kept)


def _questions(instance: Any, number: int, classes: list[str], kept: Sequence[KeptField]) -> list[Texts]:
    support = _texts(_object(instance, "instance").get("support"), "support")
    if not (questions := _many(instance.get("questions"))):
        raise BadRecordError("it has no questions", "Add one")
    return [
        {"instance": number, **_question(item, support, classes), **_kept(kept, instance, item)}
        for item in questions
    ]


@contextmanager
def _skipping(file: File, faults: Faults, number: int) -> Iterator[None]:
    try:
        yield
    except BadRecordError as bad:
        fix = f"{bad.fix}, or pass --on-error skip to leave such instances out."
        faults.add([DataError(file.name, bad.cause, fix, number, unit="instance")])


def _whole_text(file: File) -> str:
    pieces, size = [], 0
    for piece in file.text(JSON_STRAYS):
        pieces.append(piece)
        if (size := size + len(piece)) > MAX_QUESTION_FILE_BYTES:
            raise DataError(
                file.name, over_the_limit(MAX_QUESTION_FILE_BYTES), "Split it into several files."
            )
    return "".join(pieces)


def _squad_instances(articles: Any) -> list[dict[str, Any]]:
    """Turns each of SQuAD's paragraphs into an instance, with its article's title."""
    return [
        {**article, **paragraph, "support": paragraph.get("context"), "questions": paragraph.get("qas")}
        for article in (_object(item, "article") for item in _many(articles))
        for paragraph in (_object(item, "paragraph") for item in _many(article.get("paragraphs")))
    ]


def _kept(kept: Sequence[KeptField], instance: dict[str, Any], item: Any) -> Texts:
    values = instance | (item if isinstance(item, dict) else {})
    return read_kept(kept, choose_kept(kept, values), values)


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
    span = item.get("span")
    if "answer_start" in item and isinstance(text, str):  # SQuAD's way to say it.
        start = item["answer_start"]
        span = [start, start + len(text)] if type(start) is int else [start]
    if span not in (None, []):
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
