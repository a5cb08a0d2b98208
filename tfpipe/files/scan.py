"""One pass over many inputs, with progress, and the rule for bad records."""

import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tfpipe.core.errors import DataError, DataWarning, SkippedRecordsWarning, counted
from tfpipe.core.progress import Progress, log
from tfpipe.files.aligned import AlignedFiles, find_partner
from tfpipe.files.fields import Field, Texts
from tfpipe.files.file import File
from tfpipe.files.format import Format
from tfpipe.files.input import EXAMPLE_FORMATS, FORMATS, Input, Record, RecordFile
from tfpipe.files.kept import KindsSeen
from tfpipe.files.listing import data_files
from tfpipe.files.objects import Objects, objects_or_paths
from tfpipe.files.options import ReadOptions
from tfpipe.files.paths import name_of
from tfpipe.files.wanted import SAMPLED_RECORDS, FieldNames, Wanted, sampled_files

MAX_ERRORS_KEPT = 10_000
_ERRORS_SHOWN = 10
_FILES_SHOWN = 3
_SAMPLED_CHARACTERS = 2**20


class Listed(NamedTuple):
    """Files that have been found, and what messages call them all."""

    name: str
    files: Sequence[File]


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
        samples: The names in the first records of a few inputs, if a text's name had to be chosen.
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
        if isinstance(data, Listed):
            self.name, self.inputs = data.name, _open(data.files, options, wanted.texts)
        elif isinstance(given := objects_or_paths(data), Objects):
            self.name, self.inputs = given.name, [given]
        else:
            self.name, self.inputs = name_of(given), _open(data_files(given, options), options, wanted.texts)
        for input in self.inputs:
            if isinstance(input, RecordFile):
                input.format = format_of(input)
        self.samples: list[FieldNames] = []
        if not all(field.name or field.chosen for field in wanted.texts):
            self.samples = [input.sample(wanted) for input in sampled_files(self.inputs)]
            self.wanted = wanted.settled(self.samples)
        self.found = 0
        self.faults = Faults(options.on_error)
        self.progress = Progress(label and f"{label} {self.name}", sum(file.size for file in self.files))
        self._bytes_done = 0
        self._announced: dict[str, set[str]] = {}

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

    def first_texts(self) -> list[Texts]:
        """The good ones among each input's first records."""
        texts, faults = list[Texts](), Faults(self.options.on_error)
        for input in self.inputs:
            size = 0
            for item in itertools.islice(input.records(self.wanted), SAMPLED_RECORDS):
                if isinstance(item, DataError):
                    faults.add([item])
                    continue
                texts.append(item.texts)
                self.kinds.add(item.texts, [field.key for field in self.wanted.kept])
                if (
                    size := size + sum(len(it) for it in item.texts.values() if isinstance(it, str))
                ) > _SAMPLED_CHARACTERS:
                    break
            self.announce(input.files)
        self._conclude(len(texts), faults)
        return texts

    def announce(self, files: Iterable[File]) -> None:
        """Warns of each guess, for the first few files that it was made for."""
        for file in files if self._announces else ():
            for guess in file.guesses:
                told = self._announced.setdefault(guess, set())
                if file.name not in told and len(told) < _FILES_SHOWN:
                    told.add(file.name)
                    more = " Further files are not listed." if len(told) == _FILES_SHOWN else ""
                    warnings.warn(f"{file.name}: {guess}.{more}", DataWarning, stacklevel=2)

    def finish(self) -> None:
        self._conclude(self.found, self.faults)
        warn_of_empty([each.name for each in self.inputs if isinstance(each, RecordFile) and each.is_empty])
        self.faults.warn()

    def _conclude(self, found: int, faults: Faults) -> None:
        if found and self._announces:
            self._tell_choice()
        if not found and faults.count:
            raise DataError(
                self.name, "it has no good record", f"{faults.errors[0].remedy}:{faults.listing()}"
            )
        if not found:
            raise DataError(self.name, "it has no records", "Check that it was written in full.")

    def _tell_choice(self) -> None:
        """Only if there was another name to choose, or if a title had to stand in for a summary."""
        present = {name for sample in self.samples for names in set(map(tuple, sample)) for name in names}
        chosen = {field.chosen for field in self.wanted.texts}
        rivals = sorted(
            name
            for name in present - chosen
            if any(f.chosen and f.rank(name) is not None for f in self.wanted.texts)
        )
        for field in self.wanted.texts:
            if field.further and self.samples and not self.options.target_field:
                names = ", ".join(map(repr, (field.name, *field.further)))
                log.info("%s: took %s as references. Training uses the first.", self.name, names)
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


def _open(files: Sequence[File], options: ReadOptions, fields: Sequence[Field]) -> list[Input]:
    format = FORMATS[options.format] if options.format else None
    listed = {Path(file.name): file for file in files}
    paths, partners = list(listed), set[Path]()
    inputs: list[Input] = []
    for file in files:
        input = RecordFile(file, format)
        may_be_aligned = format is None and input.format not in EXAMPLE_FORMATS
        if may_be_aligned and (partner := find_partner(Path(file.name), paths, fields)):
            partners.add(partner.resolve())
            inputs.append(AlignedFiles(file, listed.get(partner) or File(partner, options.encoding)))
        else:
            inputs.append(input)
    return [input for input in inputs if not partners or Path(input.name).resolve() not in partners]


def report_unusable(name: str, fault: str, unusable: int, total: int) -> None:
    if unusable == total:
        raise DataError(name, f"every record has {fault}", "Check the file and its fields.")
    if unusable:
        message = f"{name}: skipped {unusable:,} of {total:,} records with {fault}."
        warnings.warn(message, DataWarning, stacklevel=2)


def warn_of_empty(names: Sequence[str]) -> None:
    if names:
        listed = ", ".join(names[:_FILES_SHOWN]) + (", ..." if len(names) > _FILES_SHOWN else "")
        warnings.warn(f"{len(names):,} of the files have no content: {listed}", DataWarning, stacklevel=4)
