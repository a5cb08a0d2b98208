"""Which fields hold a record's article and its abstract."""

import re
from collections.abc import Mapping, Sequence

from tfpipe.core.errors import ConfigError
from tfpipe.files.fields import (
    ALTERNATIVES,
    SOURCE_NAMES,
    TARGET_NAMES,
    Field,
    Texts,
    UnclearFieldsError,
    items_of,
    plain_name,
    text_of,
)
from tfpipe.files.wanted import FieldNames

TURNS = "turns"  # A conversation has its prompts and answers in a list, under this key.
CHAT = "chat"  # For a chat template, it has its messages and its tools in another, each as JSON.

_WORDS_OF_PROSE = 10


def summary_fields(
    source_field: str | None = None,
    target_field: str | Sequence[str] | None = None,
    target_list: str | None = None,
) -> tuple[Field, Field]:
    """Several target fields are references, of which the first is trained on."""
    targets = [*target_field] if isinstance(target_field, list | tuple) else [target_field]
    names = [source_field, *(targets or [None])]
    for name in names:
        if not isinstance(name, str | int | None):
            raise ConfigError(f"A field is given by its name or its column number, not {name!r}.")
    source, target, *further = (None if name is None else str(name) for name in names)
    return (
        Field("article", "--source-field", source, SOURCE_NAMES, joint=" "),
        Field(
            "abstract", "--target-field", target, TARGET_NAMES, target_list, further=(*filter(None, further),)
        ),
    )


def names_but(source: Field, samples: Sequence[FieldNames]) -> list[str]:
    """Returns the names in some records, without that of the source."""
    present = dict.fromkeys(name for sample in samples for names in sample for name in names)
    taken = source.candidates(present)
    return [name for name in present if name not in taken]


def without_number(name: str) -> str:
    return re.sub(r"[\s_-]*\d+$", "", name)


def numbered_names(field: Field, present: Sequence[str]) -> list[str]:
    """Those that are a name for the field and a number, in the order of the numbers."""
    stems = field.candidates([without_number(name) for name in present if without_number(name) != name])
    found = [name for name in present if without_number(name) != name and without_number(name) in stems[:1]]
    return sorted(found, key=lambda name: (len(name), name))


def ambiguity(fields: Sequence[Field], names: Mapping[str, str], values: Mapping[str, object]) -> str | None:
    """A warning if the field taken for the article looks too short. A `source` may well name a newspaper."""
    source = fields[0]
    sizes = {name: len(value) for name, value in values.items() if isinstance(value, str | bytes)}
    others = [name for name in sizes if name not in names.values()]
    longest = max(others, key=sizes.__getitem__, default=None)
    if (
        source.name
        or longest is None
        or not 0 < sizes.get(names[source.key], 0) < min(40, sizes[longest] / 5)
    ):
        return None
    is_prose = len(str(values[longest]).split(maxsplit=_WORDS_OF_PROSE)) > _WORDS_OF_PROSE
    if is_prose and plain_name(names[source.key]) == "source":
        cause = (
            f"it is not clear whether {names[source.key]!r} or the far longer {longest!r} holds the article"
        )
        raise UnclearFieldsError(cause, f"Pass {source.flag} NAME")
    taken = f"{names[source.key]!r} is taken as the {source.key}"
    return f"{taken}, though {longest!r} is far longer. If that is wrong, pass {source.flag}"


def stored_beside(values: Mapping[str, object], abstract: str) -> Texts:
    """Returns the further references and the conversation of a record that we ourselves wrote."""
    found: Texts = {}
    if ALTERNATIVES not in values and TURNS not in values:
        return found
    if others := items_of(values.get(ALTERNATIVES)):
        found[ALTERNATIVES] = [text_of(other, ALTERNATIVES) for other in others]
    turns = [
        turn.decode(errors="replace") if isinstance(turn, bytes) else turn
        for turn in items_of(values.get(TURNS)) or ()
    ]
    if turns[-1:] == [abstract] and len(turns) % 2 == 0 and all(isinstance(turn, str) for turn in turns):
        found[TURNS] = turns
        if len(chat := items_of(values.get(CHAT)) or ()) == 2:
            found[CHAT] = [text_of(part, CHAT) for part in chat]
    return found
