"""Which fields of a record hold its texts, and how their values become text."""

import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any

# A text for each field's key. A record with several references has the others in a list, under this key.
Texts = dict[str, Any]
ALTERNATIVES = "alternatives"
PAIR_KEYS = ("article", "abstract")  # Also the features of the files that we write.

# What people call the two texts of a pair, in tiers, best first.
SOURCE_NAMES = (
    "article articles",
    "document documents body source src input inputs prompt dialogue story report text texts content "
    "article_text source_text input_text maintext article_body full_text",
    "abstract",  # A paper's abstract is the source of its title or its highlights.
)
TARGET_NAMES = (
    "abstract abstracts",
    "highlights summary summaries target targets tgt output outputs completion tldr "
    "abstract_text target_text output_text",
    "reference references",
    "headline headlines title titles subject subject_line",
)
_USUALLY_REFERENCES = f"target targets tldr summaries outputs {TARGET_NAMES[2]} {TARGET_NAMES[3]}".split()
_LISTED_NAMES = 20
_PRINTED_LIST = re.compile(r"""(?s)\[[\[\s]*+[ub]?['"].*['"][\s\]]{0,20}\]\s*""")


class BadRecordError(Exception):
    """Carries a cause and a fix up to the code that knows the file and the record.

    An offer to skip the record may follow `fix`. `fix_for_all` is for a fault that all the records have.
    """

    def __init__(self, cause: str, fix: str, fix_for_all: str | None = None) -> None:
        super().__init__(cause, fix)
        self.cause, self.fix, self.fix_for_all = cause, fix, f"{fix_for_all or fix}."


class UnclearFieldsError(BadRecordError):
    """The user must name the fields. Skipping records would not help."""


@dataclass(frozen=True)
class Field:
    """A text that is wanted of each record, under `key`.

    Attributes:
        flag: The flag that names it.
        name: The name or column number that the user gave.
        usual: The names to look for otherwise, in tiers, best first.
        lists: What a list means: "sentences", "references", or None to go by the field's name.
        joint: What joins sentences.
        further: The names of more references, which the user gave.
        chosen: The usual name that a sample of all the input showed to be best.
        ruled_out: Those that cannot stand in for it, in a file that lacks it.
    """

    key: str
    flag: str
    name: str | None = None
    usual: tuple[str, ...] = ()
    lists: str | None = "sentences"
    joint: str = "\n"
    further: tuple[str, ...] = ()
    chosen: str | None = None
    ruled_out: tuple[str, ...] = ()

    def candidates(self, present: Collection[str]) -> list[str]:
        if self.name is not None and self.name in present:
            return [self.name]
        ranks = {name: rank for name in present if (rank := self.rank(name)) is not None}
        best = min(ranks.values(), default=0)
        return [name for name in ranks if ranks[name] == best]

    def rank(self, name: str) -> int | None:
        """The tier of a name that could hold it, from 0."""
        return _ranks(self.usual if self.name is None else (plain_name(self.name),)).get(plain_name(name))

    def is_last_resort(self, name: str) -> bool:
        """Whether it is another text than the better names hold, as a title is, and no synonym of them."""
        return self.name is None and self.rank(name) == len(self.usual) - 1 > 0

    @property
    def column(self) -> int | None:
        """The column's index from 0, or None if the name is no column number."""
        return int(self.name) - 1 if self.name and re.fullmatch("[1-9][0-9]{0,5}", self.name) else None

    def meaning_of_lists(self, name: str) -> str:
        return self.lists or ("references" if plain_name(name) in _USUALLY_REFERENCES else "sentences")

    def read(self, values: Mapping[str, object], name: str, announce: Callable[[str], None]) -> Texts:
        texts = self._read_one(values, name, announce)
        for other in (replace(self, name=name, further=()) for name in self.further):
            name = choose([other], values)[self.key]
            if values[name] is not None:  # Some records have fewer references than others.
                more = other._read_one(values, name, announce)
                references = (*texts.get(ALTERNATIVES, ()), more[self.key], *more.get(ALTERNATIVES, ()))
                texts = self._references([texts[self.key], *references])
        return texts

    def _references(self, texts: Sequence[str]) -> Texts:
        first, *others = [text for text in texts if text.strip()] or [""]
        return {self.key: first, ALTERNATIVES: others} if others else {self.key: first}

    def _read_one(self, values: Mapping[str, object], name: str, announce: Callable[[str], None]) -> Texts:
        if name not in values:
            raise self.missing(name, values)
        value = values[name]
        if isinstance(value, str) or (items := items_of(value)) is None:
            if (text := text_of(value, name)).startswith("[") and _PRINTED_LIST.fullmatch(text):
                announce(
                    f"{name!r} holds lists that were printed as text, and is read with their brackets and "
                    "quotes. Join the items first, or save real lists as JSON Lines or Parquet"
                )
            return {self.key: text}
        texts = [
            " ".join(text_of(word, name) for word in items_of(item) or [item]) for item in items if item != []
        ]
        meaning = self.meaning_of_lists(name)
        if self.lists is None and len(texts) > 1:
            what, other = meaning, "references"
            if meaning == "references":
                what, other = "alternative references, of which the first is trained on", "sentences"
            announce(
                f"the lists in {name!r} are taken as {what}. If that is wrong, pass --target-list {other}"
            )
        if meaning == "sentences":
            return {self.key: self.joint.join(texts)}
        return self._references(texts)

    def missing(self, name: str, present: Collection[str]) -> BadRecordError:
        cause = f"it has no field {name!r}, only {_listed(present)}"
        if name == "0":
            cause += " (columns count from 1)"
        if not self.flag:  # Its name is fixed.
            return BadRecordError(cause, "Add the field")
        return BadRecordError(
            cause,
            f"Mend the record, name another field with {self.flag}",
            f"Check the name given to {self.flag}",
        )


def choose(fields: Sequence[Field], present: Collection[str]) -> dict[str, str]:
    """For each key, the name that holds it. A name that serves one field is not guessed for another."""
    chosen: dict[str, str] = {}
    for field in fields:
        if field.name is not None:
            by_number = list(present)[field.column :] if field.column is not None else []
            if not (found := field.candidates(present) or by_number):
                raise field.missing(field.name, present)
            chosen[field.key] = found[0]
    for field in fields:
        free = [name for name in present if name not in chosen.values()]
        found = field.candidates(free)
        if field.chosen:
            same = [name for name in free if plain_name(name) == plain_name(field.chosen)]
            if not (found := same or [name for name in found if plain_name(name) not in field.ruled_out]):
                raise field.missing(field.chosen, present)
        if field.name is None and len(found) == 1:
            chosen[field.key] = found[0]
    if unclear := [field for field in fields if field.key not in chosen]:
        if fields[0].is_last_resort(chosen.get(fields[0].key, "")):
            unclear = list(fields)
        keys = " and which the ".join(field.key for field in unclear)
        flags = " ".join(f"{field.flag} NAME" for field in unclear)
        raise UnclearFieldsError(
            f"it is not clear which of its fields ({_listed(present)}) holds the {keys}", f"Pass {flags}"
        )
    return chosen


def choose_available(fields: Sequence[Field], present: Collection[str]) -> dict[str, str]:
    """`choose`, but a last field that nobody named may be absent, as the targets of new texts are."""
    *required, last = fields
    return choose(fields if last.name or recognised(fields, present) == len(fields) else required, present)


def recognised(fields: Sequence[Field], present: Collection[str]) -> int:
    """How many of the fields could be found under different names."""
    taken: list[str] = []
    for field in fields:
        taken += field.candidates([name for name in present if name not in taken])[:1]
    return len(taken)


def items_of(value: object) -> Sequence[object] | None:
    """Returns None unless it is a list, a tuple or an array."""
    if isinstance(value, list | tuple):
        return value
    return value.tolist() if getattr(value, "ndim", 0) else None  # type: ignore[attr-defined]


def text_of(value: object, name: str) -> str:
    if type(value) is str and value.isascii():
        return value
    try:
        if isinstance(value, bytes):
            return value.decode()
        if isinstance(value, str):
            return value.encode().decode()  # Fails on the lone surrogates that stand for invalid bytes.
    except UnicodeError as error:
        raise _not_unicode(error.object[error.start], name) from None  # type: ignore[attr-defined]
    if type(value) is int or (isinstance(value, float) and math.isfinite(value)):
        return str(value)
    kind = "null" if value is None or isinstance(value, float) else f"of type {type(value).__name__}"
    raise BadRecordError(f"its field {name!r} is {kind}, not text", "Make it a string")


def _not_unicode(fault: str | int, name: str) -> BadRecordError:
    """Decoding spells the invalid byte 0xE9 as the surrogate DCE9, which JSON's escapes can spell too."""
    code = ord(fault) if isinstance(fault, str) else 0xDC00 + fault
    half = f"a lone surrogate, \\u{code:04x}: half of a character, as when an emoji is cut in two"
    if not 0xDC80 <= code <= 0xDCFF:
        return BadRecordError(f"it is not valid UTF-8: its field {name!r} has {half}", "Remove that half")
    what = f"the byte 0x{code & 0xFF:02X}"
    if isinstance(fault, str):
        what += f", or the lone surrogate \\u{code:04x}"
    fix = "Save the text as UTF-8, name its encoding with --encoding"
    return BadRecordError(f"it is not valid UTF-8, in the field {name!r} ({what})", fix)


@cache
def _ranks(tiers: tuple[str, ...]) -> dict[str, int]:
    return {name: rank for rank, tier in enumerate(tiers) for name in tier.split(" ")}


@lru_cache(maxsize=64)  # Each record has the same few names.
def plain_name(name: str) -> str:
    """Case, spaces and hyphens do not count."""
    return re.sub(r"[\s_-]+", "_", name.replace("\ufeff", "").strip().lower())


def _listed(names: Collection[str]) -> str:
    shown = [f"{name:.40}" for name in list(names)[:_LISTED_NAMES]]
    return ", ".join(map(repr, shown)) + (", ..." if len(names) > _LISTED_NAMES else "") or "none"
