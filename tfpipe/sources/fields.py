"""Which fields of a record hold its texts."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from tfpipe.sources.lines import NOT_UNICODE

_USUAL_SOURCES = ("document", "body", "source", "inputs", "input", "text", "content", "dialogue")
_USUAL_TARGETS = ("highlights", "summary", "subject", "target", "targets", "output")
_LAST_RESORT_TARGETS = ("headline", "title")


class BadRecordError(Exception):
    """Carries a cause and a fix up to the code that knows the file and the record."""


@dataclass(frozen=True)
class Field:
    """A text that is wanted of each record, under `key`: from the field `name`, or else a `usual` one."""

    key: str
    flag: str
    name: str | None = None
    usual: tuple[tuple[str, ...], ...] = ()  # In tiers, best first.

    def find(self, present: Collection[str]) -> str:
        if self.name is not None:
            return self.name
        tiers = ([name for name in present if name.strip().lower() in tier] for tier in self.usual)
        if len(found := next(filter(None, tiers), [])) == 1:
            return found[0]
        cause = f"it is not clear which of its fields ({_listed(present)}) holds the {self.key}"
        raise BadRecordError(cause, f"Name it with {self.flag}")

    def text(self, fields: Mapping[str, object], name: str) -> str:
        if name not in fields:
            cause = f"it has no field {name!r}, only {_listed(fields)}"
            raise BadRecordError(cause, f"Mend the record, name another field with {self.flag}")
        value = fields[name]
        try:
            if isinstance(value, bytes):
                return value.decode()
            if isinstance(value, str):
                return value.encode().decode()  # Fails on the lone surrogates that stand for invalid bytes.
        except UnicodeError:
            raise BadRecordError(f"{NOT_UNICODE}, in the field {name!r}", "Save the text as UTF-8") from None
        kind = "null" if value is None else f"a {type(value).__name__}"
        raise BadRecordError(f"its field {name!r} is {kind}, not one text", "Make it one string")


def summary_fields(source_field: str | None = None, target_field: str | None = None) -> tuple[Field, Field]:
    named = {name.lower() for name in (source_field, target_field) if name}

    def free(*tiers: tuple[str, ...]) -> tuple[tuple[str, ...], ...]:
        """A field that was named for one text is not guessed for the other."""
        return tuple(tuple(name for name in tier if name not in named) for tier in tiers)

    return (
        Field("article", "--source-field", source_field, free(("article",), _USUAL_SOURCES)),
        Field(
            "abstract",
            "--target-field",
            target_field,
            free(("abstract",), _USUAL_TARGETS, _LAST_RESORT_TARGETS),
        ),
    )


def _listed(names: Collection[str]) -> str:
    return ", ".join(map(repr, sorted(names)[:20])) + (", ..." if len(names) > 20 else "") or "none"
