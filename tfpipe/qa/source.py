"""Questions as a source: from files, or from a prepared folder."""

import json
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tfpipe.core.cache import cached_by_content, cached_with_findings
from tfpipe.core.errors import DataError, DataWarning
from tfpipe.data.example_files import own_files
from tfpipe.data.indexing import IndexedSource
from tfpipe.data.source import Source, joined
from tfpipe.data.spec import RecordSpec
from tfpipe.files.fields import Field, Texts
from tfpipe.files.file import File
from tfpipe.files.kept import KeptField, Kinds, KindsSeen, kept_fields
from tfpipe.files.listing import data_files
from tfpipe.files.options import ReadOptions
from tfpipe.files.paths import as_paths
from tfpipe.files.scan import Faults
from tfpipe.files.tfrecord import to_tfrecord
from tfpipe.qa.jack import questions_in
from tfpipe.training.corpus.corpus import PreparedCorpus

_FIELDS = ("instance", "question", "support", "candidates", "classes", "answers")
_PACKED = "json"
_SPEC = RecordSpec(
    "questions",
    texts=(Field(_PACKED, ""),),
    is_opaque=True,
    instead_of_map="Use map_fields, which runs in Python.",
)
_LABELS_SHOWN = 10


class QuestionSource(IndexedSource):
    """One file's questions. A record has `instance`, `question`, `support`, `candidates` and `answers`.

    Each answer has its `text`, and may have a `span` in the passage `doc_idx`. `classes` is whether the
    candidates are the file's global ones.

    Args:
        shard: What `framed_questions` wrote.
        kinds: Of the kept fields.
    """

    def __init__(self, name: str, shard: Path, kinds: Kinds) -> None:
        super().__init__(own_files([shard], _SPEC.stored(kinds)))
        self.name = name

    def record(self, number: int) -> Texts:
        return _unpacked(super().record(number))

    def __iter__(self) -> Iterator[Texts]:
        return map(_unpacked, super().__iter__())


def _unpacked(stored: Texts) -> Texts:
    return json.loads(stored.pop(_PACKED)) | stored


def framed_questions(questions: Iterable[Texts]) -> Iterator[bytes]:
    """What a `QuestionSource` reads: each question as JSON, with its kept fields beside it."""
    for record in questions:
        kept = {name: value for name, value in record.items() if name not in _FIELDS}
        yield to_tfrecord({_PACKED: json.dumps({name: record[name] for name in _FIELDS}), **kept})


class QuestionCorpus(PreparedCorpus):
    own_fields = _FIELDS

    def _open(self, split: str) -> Source:
        (shard,) = self.manifest.splits[split].shards
        shard.require(self.folder)
        return QuestionSource(shard.file, self.folder / shard.file, self.kept)


def read_questions(paths: Any, options: ReadOptions) -> Source:
    kept = kept_fields(options.keep, options.weight_field, (*_FIELDS, _PACKED))
    faults, files = Faults(options.on_error), data_files(as_paths(paths), options)
    shards = [_copied(file, kept, faults, options.format) for file in files]
    kinds = KindsSeen(pair for _, seen in shards for pair in seen.pairs).widest()

    def opened(file: File, shard: Path, seen: KindsSeen) -> Source:
        source = QuestionSource(file.name, shard, kinds)
        if seen.fit(kinds):
            return source
        return QuestionSource(source.name, cached_by_content(framed_questions(source)), kinds)

    source = joined([opened(file, *shard) for file, shard in zip(files, shards, strict=True)])
    source.skipped, source.errors = faults.count, faults.errors
    faults.warn()
    return source


def _copied(
    file: File, kept: Sequence[KeptField], faults: Faults, format: str | None
) -> tuple[Path, KindsSeen]:
    own, kinds = Faults(faults.on_error), KindsSeen()

    def questions() -> Iterator[Texts]:
        for record in questions_in(file, kept, own, format):
            kinds.add(record, (field.key for field in kept))
            yield record

    def findings() -> dict[str, Any]:
        errors = [error.args[1:] for error in own.errors]
        return {"skipped": own.count, "errors": errors, "kinds": sorted(kinds.pairs), "guesses": file.guesses}

    recipe = "questions", file.checksum(), file.encoding, format, kept
    shard, found = cached_with_findings(recipe, lambda: framed_questions(questions()), findings)
    faults.add([DataError(file.name, *args) for args in found["errors"]], found["skipped"])
    for guess in found["guesses"]:
        warnings.warn(f"{file.name}: {guess}.", DataWarning, stacklevel=2)
    if not shard.stat().st_size:
        raise DataError(file.name, "it has no good question", f"Mend it:{faults.listing()}")
    return shard, KindsSeen(found["kinds"])


def describe_questions(source: Source) -> dict[str, Any]:
    sizes, labels, spans, unanswered = [], Counter[str](), 0, 0
    for record in source:
        support = sum(len(passage.split()) for passage in record["support"])
        sizes.append((len(record["question"].split()), support, len(record["candidates"])))
        labels.update(answer["text"] for answer in record["answers"] if record["classes"])
        spans += any("span" in answer for answer in record["answers"])
        unanswered += not record["answers"]
    spreads = np.percentile(sizes, [0, 50, 100], axis=0).T.astype(int).tolist()
    return {
        "questions": len(source),
        "with_spans": spans,
        "without_an_answer": unanswered,
        **{
            name: dict(zip(("min", "median", "max"), values, strict=True))
            for name, values in zip(("question_words", "support_words", "candidates"), spreads, strict=True)
        },
        "commonest_classes": dict(labels.most_common(_LABELS_SHOWN)),
        "bad": source.skipped,
        "errors": [error.summary for error in source.errors],
    }
