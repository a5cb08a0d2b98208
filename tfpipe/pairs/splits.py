"""Scans of a corpus's splits, which must give the same kind of text though their names for it may differ."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tfpipe.core.progress import log
from tfpipe.files.fields import Field
from tfpipe.files.options import ReadOptions
from tfpipe.files.scan import Scan
from tfpipe.pairs.fields import names_but, numbered_names, without_number
from tfpipe.pairs.wanted import WantedPairs, scan_pairs


def scan_splits(splits: Mapping[str, Any], options: ReadOptions) -> dict[str, Scan]:
    """The others take the fields that "train" chooses, or what they have in the place of its targets."""
    given, any_target = WantedPairs.of(options), replace(options, target_field=None)
    samples = {split: scan_pairs(paths, any_target).samples for split, paths in splits.items()}
    present = {split: names_but(given.texts[0], each) for split, each in samples.items()}

    def scan(split: str, source: Field, target: Field) -> Scan:
        wanted = replace(given, texts=(source, target))
        if own := _own_targets(target, present[split], present):
            log.info("The %s split has its abstracts in %s.", split, ", ".join(map(repr, own)))
            wanted = wanted.with_targets(own)
        return Scan(splits[split], options, wanted)

    train = scan("train", *given.texts)
    source, target = train.wanted.texts
    target = given.texts[1] if options.target_field else target
    return {split: train if split == "train" else scan(split, source, target) for split in splits}


def _own_targets(target: Field, present: Sequence[str], of_all: Mapping[str, Sequence[str]]) -> list[str]:
    """Empty if a split has all of the target's names, or nothing for them. A name in no split is a slip."""
    names = [name for name in (target.name or target.chosen, *target.further) if name]
    fields = [replace(target, name=name) for name in names]
    own = [found for field in fields for found in field.candidates(present)[:1]]
    if len(own) == len(fields) or not all(any(map(field.candidates, of_all.values())) for field in fields):
        return []
    stem = replace(target, name=without_number(names[0]))
    return own or stem.candidates(present)[:1] or numbered_names(stem, present)
