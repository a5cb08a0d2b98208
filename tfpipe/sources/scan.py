"""One pass over many files, with progress, and the rule for bad records."""

import warnings
from collections.abc import Iterator, Sequence

from tfpipe.errors import DataError, DataWarning, check_choice
from tfpipe.progress import Progress
from tfpipe.sources.fields import Field
from tfpipe.sources.paths import Paths, find_files, list_patterns
from tfpipe.sources.record_file import Record, RecordFile

_ERRORS_SHOWN = 3


def check_on_error(on_error: str) -> None:
    check_choice("on_error", on_error, ("fail", "skip"))


class Scan:
    """Stops at the first bad record, or with `on_error="skip"` counts them and warns once at the end."""

    def __init__(
        self,
        paths: Paths,
        fields: Sequence[Field],
        *,
        format: str | None = None,
        on_error: str = "fail",
        label: str | None = "Reading",
    ) -> None:
        check_on_error(on_error)
        patterns = list_patterns(paths)
        self.name = patterns[0] + (f" and {len(patterns) - 1:,} more" if len(patterns) > 1 else "")
        self.files = [RecordFile(path, format) for path in find_files(patterns)]
        self.fields = fields
        self.found = self.skipped = 0
        self._progress = Progress(label and f"{label} {self.name}", sum(file.size for file in self.files))
        self._on_error = on_error
        self._first_errors: list[DataError] = []
        self._bytes_done = 0

    def texts(self) -> Iterator[dict[str, str]]:
        """The whole pass, for those who want the records in Python."""
        for file in self.each_file():
            for record in self.good_records(file):
                yield record.texts
        self.finish()

    def each_file(self) -> Iterator[RecordFile]:
        with self._progress:
            for file in self.files:
                yield file
                self._bytes_done += file.size
                self._progress.update(self._bytes_done)

    def good_records(self, file: RecordFile, errors: list[DataError] | None = None) -> Iterator[Record]:
        """The good records of one file. What was skipped is also added to `errors`."""
        for count, item in enumerate(file.records(self.fields)):
            if isinstance(item, DataError):
                self.reject(item)
                if errors is not None:
                    errors.append(item)
            else:
                self.found += 1
                yield item
            if count % 256 == 0:
                self._progress.update(self._bytes_done + file.bytes_read)

    def reject(self, error: DataError) -> None:
        if self._on_error == "fail":
            self._progress.close()
            raise error
        self.skipped += 1
        if self.skipped <= _ERRORS_SHOWN:
            self._first_errors.append(error)

    def finish(self) -> None:
        if not self.found and self.skipped:
            raise DataError(self.name, "it has no good record", f"Mend them, starting with:{self._listing()}")
        if not self.found:
            raise DataError(self.name, "it has no records", "Check that the file was written in full.")
        if empty := [str(file.path) for file in self.files if file.is_empty]:
            listed = ", ".join(empty[:_ERRORS_SHOWN]) + (", ..." if len(empty) > _ERRORS_SHOWN else "")
            warnings.warn(f"{len(empty):,} of the files have no content: {listed}", DataWarning, stacklevel=3)
        self.warn_of_skipped()

    def warn_of_skipped(self) -> None:
        if self.skipped:
            first = ", starting with" if self.skipped > _ERRORS_SHOWN else ""
            message = (
                f"Skipped {self.skipped:,} bad record{'s' * (self.skipped > 1)}{first}:{self._listing()}"
            )
            warnings.warn(message, DataWarning, stacklevel=4)

    def _listing(self) -> str:
        return "".join(f"\n  {str(error).splitlines()[0]}" for error in self._first_errors)
