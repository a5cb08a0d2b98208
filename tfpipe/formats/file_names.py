"""What the names of some files, and TensorFlow Datasets' notes beside them, say about the data."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase

from tfpipe.errors import DataError

TFDS_INFO = "dataset_info.json"

# A word of its own, also in camel case.
_SPLIT = re.compile(
    r"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
    r"(?i:(train|val|dev(?:test)?|eval|test|h[eo]ld[-_]?out)(?:ing|id|idation|uation|set)?)"
    r"(?![a-z]|[A-Z](?![a-z]))"
)
_SHARD = re.compile(r"(?P<before>.*?)(?<!\d)(?P<number>\d{1,9})(?P<of>[-_]of[-_](?P<count>\d{1,9}))(?!\d)")


def require_training_apart(pattern: str, paths: Sequence[str]) -> None:
    """Refuses a folder or a glob that names training files together with held-out ones."""
    common = os.path.commonprefix(list(paths))  # noqa: RUF071  What all the names have tells none apart.
    folder, shared = common.rfind("/") + 1, max(map(common.rfind, "/-_. ")) + 1
    first_of: dict[str, str] = {}
    for path in paths:
        if words := [match[1] for part in path[shared:].split("/") if (match := _SPLIT.search(part))]:
            first_of.setdefault(words[-1].lower(), path[folder:])
    training = first_of.pop("train", None)
    if training and (held_out := min(first_of.values(), default=None)):
        end = training.lower().rindex("train") + len("train")
        glob = paths[0][:folder] + training[:end] + ("*/*" if "/" in training[end:] else "*")
        raise DataError(
            pattern,
            f"it mixes training files, such as {training}, with held-out ones, such as {held_out}",
            f"Name one split, as in '{glob}'. To read several, list a pattern for each.",
        )


def require_all_shards(pattern: str, paths: Sequence[str]) -> None:
    """Refuses a gap among files such as train-00002-of-00016, unless the pattern itself leaves it."""
    series: dict[tuple[str, str, str], dict[int, re.Match[str]]] = defaultdict(dict)
    for folder, name in map(os.path.split, paths):
        if match := _SHARD.match(name):
            series[folder, match["before"], match["of"]][int(match["number"])] = match
    for (folder, before, of), found in series.items():
        known = found[min(found)]
        count, glob = int(known["count"]), os.path.basename(pattern)
        if glob == known.string:
            continue
        is_folder = not fnmatchcase(known.string, glob)
        first = 1 if count in found and 0 not in found else 0
        for number in range(first, first + count):
            name = f"{before}{number:0{len(known['number'])}}{of}{known.string[known.end() :]}"
            if number not in found and (is_folder or fnmatchcase(name, glob)):
                cause = f"this shard is missing: {len(found):,} of the {count:,} are there"
                fix = "Copy it again. To do without it, list the others, or give a glob that leaves it out."
                raise DataError(os.path.join(folder, name), cause, fix)


def promised_records(info: bytes) -> dict[str, int]:
    """Returns the number of records that a dataset_info.json gives for each shard, by the shard's name."""
    try:
        notes = json.loads(info)
        return {
            f"{notes['name']}-{split['name']}.tfrecord-{number:05}-of-{len(split['shardLengths']):05}": int(
                count
            )
            for split in notes["splits"]
            for number, count in enumerate(split["shardLengths"])
        }
    except (ValueError, KeyError, TypeError):  # It has no counts, or is another library's.
        return {}


def miscount(found: int, promised: int) -> str:
    return f"it has {found:,} records, but {TFDS_INFO} says {promised:,}"
