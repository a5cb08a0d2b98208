"""What the formats are asked for when records are pairs of texts."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from tfpipe.files.fields import ALTERNATIVES, PAIR_KEYS, Texts, recognised
from tfpipe.files.kept import kept_fields
from tfpipe.files.options import ReadOptions
from tfpipe.files.scan import Scan
from tfpipe.files.wanted import FieldNames, Wanted, settle
from tfpipe.pairs.chat import (
    CONVERSATIONS,
    is_conversation,
    layout_of,
    prompt_columns,
    require_no_unread_prompt,
    with_what_is_beside,
)
from tfpipe.pairs.fields import (
    CHAT,
    TURNS,
    ambiguity,
    names_but,
    numbered_names,
    stored_beside,
    summary_fields,
    without_number,
)


class WantedPairs(Wanted):
    """An article and its abstract, which an instruction or a conversation can stand for."""

    @classmethod
    def of(cls, options: ReadOptions) -> Self:
        texts = summary_fields(options.source_field, options.target_field, options.target_list)
        return cls(texts, kept_fields(options.keep, options.weight_field, (*PAIR_KEYS, TURNS, CHAT)))

    def choose(self, values: Mapping[str, object]) -> dict[str, str]:
        names = super().choose(self._titled(values))
        require_no_unread_prompt(self.texts[0], names[self.texts[0].key], values)
        return names

    def settled(self, samples: Sequence[FieldNames]) -> Self:
        """`summary1`, `summary2` and so on are references, if there is no plain name for the abstract."""
        source, target = self.texts[0], self.texts[-1]
        if len(self.texts) == 2 and not (target.name or target.chosen):
            others = names_but(source, samples)
            numbered = numbered_names(target, others)
            has_plain_name = not all(map(target.is_last_resort, target.candidates(others)))
            if numbered and not (has_plain_name or target.is_last_resort(without_number(numbered[0]))):
                return self.with_targets(numbered).settled(samples)
        return super().settled(samples)

    def with_targets(self, names: Sequence[str]) -> Self:
        source, target = self.texts
        target = replace(target, name=names[0], further=tuple(names[1:]), chosen=None, ruled_out=())
        return replace(self, texts=(source, target))

    def doubt(self, names: Mapping[str, str], values: Mapping[str, object]) -> str | None:
        return ambiguity(self.texts, names, values)

    def read(
        self, names: Mapping[str, str], values: Mapping[str, object], announce: Callable[[str], None]
    ) -> Texts:
        texts = super().read(names, self._titled(values), announce)
        if names.get("abstract") == "abstract":
            texts |= stored_beside(values, texts["abstract"])
        return with_what_is_beside(texts, names, values)

    def layout_of(self, values: Mapping[str, object]) -> Callable[[], Texts] | None:
        return layout_of(self.texts, values)

    def is_one_record(self, values: Mapping[str, object]) -> bool:
        names = (*CONVERSATIONS, "prompt", "completion", "chosen")
        return any(is_conversation(values.get(name)) for name in names)

    def further_columns(self, names: Sequence[str]) -> Collection[str]:
        return {*prompt_columns(tuple(names)).values()} | {ALTERNATIVES, TURNS, CHAT}.intersection(names)

    def name_items(self, row: Sequence[object]) -> dict[str, object]:
        return dict(zip(PAIR_KEYS, row, strict=True)) if len(row) == 2 else super().name_items(row)

    def _titled(self, values: Mapping[str, object]) -> Mapping[str, object]:
        """Who names the source alone may want no target, so a title that was taken for one may be absent."""
        source, title = self.texts[0], self.texts[-1].chosen
        if not (source.name and title and self.texts[-1].is_last_resort(title)):
            return values
        found = self.texts[-1].candidates([name for name in values if name != source.name]) or [title]
        return {**values, found[0]: ""} if values.get(found[0]) is None else values


def scan_pairs(data: Any, options: ReadOptions, label: str | None = "Reading") -> Scan:
    return Scan(data, options, WantedPairs.of(options), label)


def drop_absent_target(scan: Scan) -> None:
    """Makes it read the source alone, if its first records have that and nothing that could be a target."""
    (source, target), present = scan.wanted.texts, [names for sample in scan.samples for names in sample]
    is_alone = (source.candidates(names) and recognised((source, target), names) == 1 for names in present)
    if present and not (target.name or target.chosen or scan.options.target_list) and all(is_alone):
        scan.wanted = replace(scan.wanted, texts=settle([source], scan.samples))
