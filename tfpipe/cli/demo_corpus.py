"""A small invented newswire. Every name appears in one story only, so a summary can only copy it."""

import csv
import gzip
import itertools
import json
import random
from collections.abc import Iterator
from pathlib import Path

from tfpipe.core.storage import atomic_folder
from tfpipe.files.tfrecord import to_tfrecord

SIZES = {"train": 4000, "val": 200, "test": 200}
_RECORDS_IN_A_SHARD = 500

# Each event is a sentence of the article, and the summary that goes with it.
_EVENTS = (
    (
        "{person} was elected mayor of {town} on {day}, ahead of {rival}.",
        "{person} becomes mayor of {town}.",
    ),
    (
        "Voters in {town} turned {rival} out of office on {day} and chose {person} instead.",
        "{person} becomes mayor of {town}.",
    ),
    (
        "{firm} will open a {works} in {town} and hire {count} workers, its founder {person} said.",
        "{firm} plans a {works} in {town}.",
    ),
    (
        "The {works} at {town} is to close, after {firm} lost its contract with {other_firm}.",
        "{firm} shuts its {town} {works}.",
    ),
    (
        "{other_firm} has been sold to {firm} for {count} million, both boards confirmed on {day}.",
        "{firm} buys {other_firm} for {count} million.",
    ),
    (
        "{rival} led for most of the {sport} final in {town}, but lost it to {person}.",
        "{person} beats {rival} in the {sport} final.",
    ),
    (
        "A {disaster} forced {count} families to leave {town} on {day}, and most fled to {other_town}.",
        "Families flee {town} after a {disaster}.",
    ),
    (
        "While digging near {town}, a team led by {person} came upon an ancient {relic}.",
        "{person} finds an ancient {relic} near {town}.",
    ),
)
_ASIDES = (
    "It has been a busy week for the region.",
    "{witness}, who lives in nearby {far_town}, said that few people had expected it.",
    "Our reporter {reporter} sends this account.",
    "Officials in {capital} declined to comment.",
    "Rumours had been going round since {other_day}.",
    "A statement is due before the end of the month.",
    "The news was first carried by the {paper} Gazette.",
    "Analysts at {bank} are watching closely.",
)
_NAMES = (
    *("person", "rival", "witness", "reporter", "firm", "other_firm", "bank", "paper"),
    *("town", "other_town", "far_town", "capital"),
)
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_DETAILS = {
    "day": _DAYS,
    "other_day": _DAYS,
    "count": ("twelve", "twenty", "forty", "sixty", "ninety"),
    "works": ("factory", "brewery", "shipyard", "mill", "laboratory"),
    "sport": ("chess", "rowing", "fencing", "tennis", "cycling"),
    "disaster": ("flood", "wildfire", "landslide", "blizzard"),
    "relic": ("temple", "ship", "tomb", "library", "bridge"),
}
_ONSETS = ("b", "br", "d", "dr", "f", "g", "k", "l", "m", "n", "p", "r", "s", "t", "v", "z")
_ENDINGS = ("dax", "lok", "mir", "nek", "quo", "rix", "sko", "thul", "vik", "zen")


def stories(seed: int) -> Iterator[dict[str, str]]:
    """Records with an `article` and a `summary`, and the `names` that the summary uses."""
    generator = random.Random(seed)
    fresh_names = _unique_names(generator)
    while True:
        names = {role: next(fresh_names) for role in _NAMES}
        facts = names | {kind: generator.choice(options) for kind, options in _DETAILS.items()}
        event, summary = generator.choice(_EVENTS)
        sentences = generator.sample(_ASIDES, generator.randint(2, 3))
        sentences.insert(generator.randint(0, 2), event)
        yield {
            "article": " ".join(sentences).format(**facts),
            "summary": summary.format(**facts),
            "names": " ".join(name for role, name in names.items() if f"{{{role}}}" in summary),
        }


def write_stories(folder: Path) -> None:
    """Writes the stories with ids, for the manual: as `stories.csv`, `jsonl/` and gzip `shards/`."""
    records = [
        {"id": number, "article": story["article"], "summary": story["summary"]}
        for number, story in enumerate(itertools.islice(stories(seed=0), sum(SIZES.values())))
    ]
    with atomic_folder(folder) as draft:
        with (draft / "stories.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([records[0].keys(), *(record.values() for record in records)])
        for kind in ("shards", "jsonl"):
            (draft / kind).mkdir()
        unwritten = iter(records)
        for split, size in SIZES.items():
            for number, start in enumerate(range(0, size, _RECORDS_IN_A_SHARD)):
                part = list(itertools.islice(unwritten, min(size - start, _RECORDS_IN_A_SHARD)))
                shard, name = gzip.compress(b"".join(map(to_tfrecord, part))), f"{split}-{number:03}"
                (draft / "shards" / f"{name}.tfrecord.gz").write_bytes(shard)
                (draft / "jsonl" / f"{name}.jsonl").write_text("".join(f"{json.dumps(it)}\n" for it in part))


def _unique_names(generator: random.Random) -> Iterator[str]:
    used = set()
    while True:
        syllables = [
            generator.choice(_ONSETS) + generator.choice("aeiou") for _ in range(generator.randint(1, 3))
        ]
        if (name := "".join(syllables) + generator.choice(_ENDINGS)) not in used:
            used.add(name)
            yield name.capitalize()
