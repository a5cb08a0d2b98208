"""One pass over many inputs, with progress, and the rule for bad records."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from tfpipe.core.checks import check_fields, one_of
from tfpipe.core.errors import DataError, DataWarning, SkippedRecordsWarning, counted
from tfpipe.core.progress import Progress, log
from tfpipe.files.aligned import AlignedFiles, find_partner
from tfpipe.files.encodings import check_encoding
from tfpipe.files.fields import Field, Texts
from tfpipe.files.file import File
from tfpipe.files.format import Format
from tfpipe.files.input import EXAMPLE_FORMATS, FORMATS, Input, Record, RecordFile
from tfpipe.files.kept import KindsSeen, kept_names
from tfpipe.files.objects import Objects, objects_or_paths
from tfpipe.files.paths import find_data
from tfpipe.files.wanted import FieldNames, Wanted, sampled_files, settle

MAX_ERRORS_KEPT = 10_000
_ERRORS_SHOWN = 10
_FILES_SHOWN = 3


@dataclass(frozen=True)
class ReadOptions:
    """The arguments of `tfpipe.read`."""

    format: Annotated[str, one_of(*FORMATS)] | None = None
    source_field: str | None = None
    target_field: str | Sequence[str] | None = None
    target_list: Annotated[str, one_of("sentences", "references")] | None = None
    encoding: str | None = None
    on_error: Annotated[str, one_of("fail", "skip")] = "fail"
    keep: Sequence[str] = ()
    weight_field: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "keep", kept_names(self.keep))
        if isinstance(self.target_field, list):
            object.__setattr__(self, "target_field", tuple(self.target_field) or None)
        check_fields(self)
        check_encoding(self.encoding)

    @property
    def names_fields(self) -> bool:
        return (self.source_field, self.target_field, self.target_list) != (None, None, None)


class Faults:
    """The bad records met so far: all are counted, and the first `MAX_ERRORS_KEPT` are kept."""

    def __init__(self, on_error: str) -> None:
        self.on_error = on_error
        self.count = 0
        self.errors: list[DataError] = []

    def add(self, errors: Sequence[DataError], count: int = 1) -> None:
        if errors and self.on_error == "fail":
            raise errors[0]
        self.count += count
        self.errors += errors[: MAX_ERRORS_KEPT - len(self.errors)]

    def warn(self) -> None:
        if self.count:
            message = f"Skipped {counted(self.count, 'bad record')}:{self.listing()}"
            warnings.warn(message, SkippedRecordsWarning, stacklevel=4)

    def listing(self) -> str:
        more = f"\n  and {self.count - _ERRORS_SHOWN:,} more" if self.count > _ERRORS_SHOWN else ""
        return "".join(f"\n  {error.summary}" for error in self.errors[:_ERRORS_SHOWN]) + more


class Scan:
    """Stops at the first bad record, or with `on_error="skip"` counts them and warns once at the end.

    Args:
        format_of: Has the last word on each file's format.

    Attributes:
        wanted: What is read of each record, with the names that were chosen for its texts.
        kinds: The types of the kept fields, in the records that `good_texts` has given.
    """

    def __init__(
        self,
        data: Any,
        options: ReadOptions,
        wanted: Wanted,
        label: str | None = "Reading",
        announces: bool = True,
        format_of: Callable[[RecordFile], Format | None] = lambda input: input.format,
    ) -> None:
        self.options, self.wanted, self.kinds, self._announces = options, wanted, KindsSeen(), announces
        self.inputs: list[Input]
        if isinstance(given := objects_or_paths(data), Objects):
            self.name, self.inputs = given.name, [given]
        else:
            self.name = given[0] + (f" and {len(given) - 1:,} more" if len(given) > 1 else "")
            self.inputs = _open(find_data(given), options, wanted.texts)
        for input in self.inputs:
            if isinstance(input, RecordFile):
                input.format = format_of(input)
        self._samples: list[FieldNames] = []
        if not all(field.name or field.chosen for field in wanted.texts):
            self._samples = [input.sample(wanted) for input in sampled_files(self.inputs)]
            self.wanted = replace(wanted, texts=settle(wanted.texts, self._samples))
        self.found = 0
        self.faults = Faults(options.on_error)
        self.progress = Progress(label and f"{label} {self.name}", sum(file.size for file in self.files))
        self._bytes_done = 0
        self._announced: dict[str, set[Path]] = {}

    @property
    def files(self) -> list[File]:
        return [file for input in self.inputs for file in input.files]

    def texts(self) -> Iterator[Texts]:
        """The whole pass, for those who want the records in Python."""
        yield from self.good_texts()
        self.finish()

    def good_texts(self) -> Iterator[Texts]:
        with self.progress:
            for record in self.good_records(self.inputs, self.faults, self.kinds):
                self.found += 1
                yield record.texts

    def good_records(self, inputs: Iterable[Input], faults: Faults, kinds: KindsSeen) -> Iterator[Record]:
        """Bad records go to `faults`, and the types of the good ones' kept fields to `kinds`."""
        keys = [field.key for field in self.wanted.kept]
        for input in inputs:
            for count, item in enumerate(input.records(self.wanted)):
                if count % 256 == 0:
                    self.announce(input.files)
                    self.progress.update(self._bytes_done + sum(file.bytes_read for file in input.files))
                if isinstance(item, DataError):
                    faults.add([item])
                else:
                    kinds.add(item.texts, keys)
                    yield item
            self.announce(input.files)
            self._bytes_done += sum(file.size for file in input.files)

    def announce(self, files: Iterable[File]) -> None:
        """Warns of each guess, for the first few files that it was made for."""
        for file in files if self._announces else ():
            for guess in file.guesses:
                told = self._announced.setdefault(guess, set())
                if file.path not in told and len(told) < _FILES_SHOWN:
                    told.add(file.path)
                    more = " Further files are not listed." if len(told) == _FILES_SHOWN else ""
                    warnings.warn(f"{file.path}: {guess}.{more}", DataWarning, stacklevel=2)

    def finish(self) -> None:
        if self.found and self._announces:
            self._tell_choice()
        if not self.found and self.faults.count:
            fix = f"{self.faults.errors[0].remedy}:{self.faults.listing()}"
            raise DataError(self.name, "it has no good record", fix)
        if not self.found:
            raise DataError(self.name, "it has no records", "Check that it was written in full.")
        warn_of_empty([each.name for each in self.inputs if isinstance(each, RecordFile) and each.is_empty])
        self.faults.warn()

    def _tell_choice(self) -> None:
        """Only if there was another name to choose, or if a title had to stand in for a summary."""
        present = {name for sample in self._samples for names in set(map(tuple, sample)) for name in names}
        chosen = {field.chosen for field in self.wanted.texts}
        rivals = sorted(
            name
            for name in present - chosen
            if any(f.chosen and f.rank(name) is not None for f in self.wanted.texts)
        )
        taken = " and ".join(
            f"{field.chosen!r} as the {field.key}" for field in self.wanted.texts if field.chosen
        )
        if present and (
            rivals or any(field.is_last_resort(field.chosen or "") for field in self.wanted.texts)
        ):
            others = f" Other usual names in it: {', '.join(map(repr, rivals))}." if rivals else ""
            log.info("%s: took %s.%s", self.name, taken, others)
        for field in self.wanted.texts:
            if field.chosen and not field.is_last_resort(field.chosen):
                odd = [each for each in self.inputs if field.is_last_resort(each.names.get(field.key, ""))]
                for input in odd[:_FILES_SHOWN]:
                    message = "%s: took %r as the %s, though other files have %r."
                    log.warning(message, input.name, input.names[field.key], field.key, field.chosen)


def _open(paths: Sequence[Path], options: ReadOptions, fields: Sequence[Field]) -> list[Input]:
    format = FORMATS[options.format] if options.format else None
    inputs: list[Input] = []
    partners = set()
    for path in paths:
        input = RecordFile(File(path, options.encoding), format)
        may_be_aligned = format is None and input.format not in EXAMPLE_FORMATS
        if may_be_aligned and (partner := find_partner(path, paths, fields)):
            partners.add(partner.resolve())
            inputs.append(AlignedFiles(input.file, File(partner, options.encoding)))
        else:
            inputs.append(input)
    return [input for input in inputs if not partners or input.files[0].path.resolve() not in partners]


def warn_of_empty(names: Sequence[str]) -> None:
    if names:
        listed = ", ".join(names[:_FILES_SHOWN]) + (", ..." if len(names) > _FILES_SHOWN else "")
        warnings.warn(f"{len(names):,} of the files have no content: {listed}", DataWarning, stacklevel=4)
