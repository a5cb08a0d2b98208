"""Jack's questions as a source."""

import json
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from tfpipe.errors import DataError, DataWarning
from tfpipe.fields import Field, Texts
from tfpipe.formats.example import Schema
from tfpipe.formats.file import File
from tfpipe.formats.jack import files_of, questions_in
from tfpipe.formats.kept import KeptField, KindsSeen, kept_fields
from tfpipe.formats.scan import Faults, ReadOptions
from tfpipe.formats.tfrecord import to_tfrecord
from tfpipe.sources.cache import cached_by_content, cached_with_findings
from tfpipe.sources.indexed import own_files
from tfpipe.sources.records import Records
from tfpipe.sources.source import Source, joined

_FIELDS = ("instance", "question", "support", "candidates", "classes", "answers")
_PACKED = "json"


class QuestionSource(Source):
    """One file's questions. A record has `instance`, `question`, `support`, `candidates` and `answers`.

    Each answer has its `text`, and may have a `span` in the passage `doc_idx`. `classes` is whether the
    candidates are the file's global ones.

    Args:
        shard: What `framed` wrote.
        schema: Of the kept fields.
    """

    holds, is_opaque = "questions", True

    def __init__(self, name: str, shard: Path, schema: Schema) -> None:
        self._files = own_files([shard], Schema({_PACKED: _PACKED, **schema.names}, schema.kinds))
        self.name, self.kinds, self.alarms = name, dict(schema.kinds), [self._files.alarm]
        self.kept, self.fields = tuple(self.kinds), (*_FIELDS, *self.kinds)

    def __len__(self) -> int:
        return len(self._files)

    def record(self, number: int) -> Texts:
        stored = self._files.record(number)
        return json.loads(stored.pop(_PACKED)) | stored

    def gather(self, numbers: tf.Tensor) -> Records:
        return self._files.gather(numbers)


def framed(questions: Iterable[Texts]) -> Iterator[bytes]:
    """What a `QuestionSource` reads: each question as JSON, with its kept fields beside it."""
    for record in questions:
        kept = {name: value for name, value in record.items() if name not in _FIELDS}
        yield to_tfrecord({_PACKED: json.dumps({name: record[name] for name in _FIELDS}), **kept})


def read_questions(paths: Any, options: ReadOptions) -> Source:
    kept = kept_fields(options.keep, options.weight_field, [Field(name, "") for name in (*_FIELDS, _PACKED)])
    faults, files = Faults(options.on_error), [File(path, options.encoding) for path in files_of(paths)]
    shards = [_copied(file, kept, faults, options.format) for file in files]
    kinds = KindsSeen(pair for _, seen in shards for pair in seen.pairs).widest()

    def opened(file: File, shard: Path, seen: KindsSeen) -> Source:
        source = QuestionSource(str(file.path), shard, Schema.own(kinds, ()))
        if seen.fit(kinds):
            return source
        return QuestionSource(source.name, cached_by_content(framed(source)), Schema.own(kinds, ()))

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
    shard, found = cached_with_findings(recipe, lambda: framed(questions()), findings)
    faults.add([DataError(file.path, *args) for args in found["errors"]], found["skipped"])
    for guess in found["guesses"]:
        warnings.warn(f"{file.path}: {guess}.", DataWarning, stacklevel=2)
    if not shard.stat().st_size:
        raise DataError(file.path, "it has no good question", f"Mend it:{faults.listing()}")
    return shard, KindsSeen(found["kinds"])
