"""What a user can say about how files are read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

from tfpipe.core.checks import check_fields, one_of
from tfpipe.core.errors import ConfigError
from tfpipe.files.encodings import check_encoding
from tfpipe.files.input import FORMATS
from tfpipe.files.kept import kept_names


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
    storage_options: Mapping[str, Any] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.storage_options, Mapping | None):  # It may be a key, so it is not shown.
            raise ConfigError(f"storage_options is a dict, not a {type(self.storage_options).__name__}.")
        object.__setattr__(self, "keep", kept_names(self.keep))
        if isinstance(self.target_field, list):
            object.__setattr__(self, "target_field", tuple(self.target_field) or None)
        check_fields(self)
        check_encoding(self.encoding)

    @property
    def names_fields(self) -> bool:
        return (self.source_field, self.target_field, self.target_list) != (None, None, None)
