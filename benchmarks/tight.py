"""Encoding and padding in plain Python, as tightly as it allows. It does not import TensorFlow."""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, repeat
from pathlib import Path
from typing import Any

import numpy as np

PAD, UNK, START, STOP = range(4)
SORTED_TOGETHER = 1024
CEILING = "ceiling: "  # How the name of a pipeline starts that leaves the work out.

Ids = Any  # A list or an array.
Example = tuple[Ids, Ids, Ids, Ids, int]  # plain, extended, input, target, unknown
Batch = dict[str, Any]


# The `words` tokenizer, for text in the Latin script. Its start is there for speed alone.
_find_words = re.compile(
    r" *+([a-z]++(?= )|[0-9]+(?:[.,:][0-9]+)+|[^\W_]+|[^\s\x00-\x1f\x7f-\x9f\u200b\ufeff])"
).findall
CHARACTERS_A_WORD = 5.5  # Enough for most texts.


@dataclass(frozen=True)
class Job:
    files: list[Path]
    ids: dict[Any, int]  # Of words alone, which are `str` if the text is raw. The special tokens come first.
    batch_size: int
    max_enc_steps: int
    max_dec_steps: int
    is_raw: bool = False

    @property
    def vocab_size(self) -> int:
        return len(self.ids) + 4

    def encode(self, article: bytes, abstract: bytes) -> Example:
        if self.is_raw:
            return self._encode(
                _raw_words(article, self.max_enc_steps), _raw_words(abstract, self.max_dec_steps)
            )
        abstract = abstract.replace(b"<s>", b" ").replace(b"</s>", b" ")
        return self._encode(
            article.split(None, self.max_enc_steps)[: self.max_enc_steps],
            abstract.split(None, self.max_dec_steps)[: self.max_dec_steps],
        )

    def _encode(self, article: list[Any], words: list[Any]) -> Example:
        get, size = self.ids.get, self.vocab_size
        plain, abstract_plain = list(map(get, article, repeat(UNK))), list(map(get, words, repeat(UNK)))
        extended, unknown, at = plain.copy(), dict[Any, int](), -1
        for _ in range(plain.count(UNK)):  # Unknown words are few, and `index` finds them at C speed.
            at = plain.index(UNK, at + 1)
            extended[at] = unknown.setdefault(article[at], size + len(unknown))
        target = list(map(unknown.get, words, abstract_plain))
        return plain, extended, [START, *abstract_plain], [*target, STOP], len(unknown)


def _raw_words(stored: bytes, limit: int) -> list[str]:
    """One regular expression, over little more of the text than is needed."""
    text, end = stored.decode(), int(limit * CHARACTERS_A_WORD)
    while len(words := _find_words(text[:end].lower())) <= limit + 2 and end < len(text):
        end += end // 2
    return words[:limit]


def batches(examples: Iterator[Example], batch_size: int) -> Iterator[Batch]:
    while window := list(islice(examples, SORTED_TOGETHER)):
        window.sort(key=lambda example: len(example[0]))
        starts = range(0, len(window), batch_size)
        for start in random.sample(starts, len(starts)):
            yield padded(window[start : start + batch_size])


def pack(example: Example) -> bytes:
    """Stored ids for the peers. Unlike ours they are final, cut to one length and numbered for it."""
    plain, extended, inputs, target, unknown = example
    return np.array([len(plain), unknown, *plain, *extended, *inputs, *target], np.int32).tobytes()


def unpack(stored: bytes) -> Example:
    ids = np.frombuffer(stored, np.int32)
    length, unknown = ids[:2].tolist()
    middle, rest = 2 + length, 2 + 2 * length
    half = (rest + len(ids)) // 2
    return ids[2:middle], ids[middle:rest], ids[rest:half], ids[half:], unknown


def padded(examples: Sequence[Example]) -> Batch:
    plain, extended, inputs, targets, unknown = zip(*examples, strict=True)
    batch: Batch = {
        "art_oov_counts": np.array(unknown, np.int32),
        "example_mask": np.ones(len(plain), np.float32),
    }
    sides = {
        "enc": {"enc_batch": plain, "enc_batch_extend_vocab": extended},
        "dec": {"dec_batch": inputs, "target_batch": targets},
    }
    for side, columns in sides.items():
        lengths = np.array([len(row) for row in columns[f"{side}_batch"]], np.int32)
        longest = lengths.max()
        batch[f"{side}_lens"] = lengths
        batch[f"{side}_padding_mask"] = (np.arange(longest) < lengths[:, None]).astype(np.float32)
        for key, rows in columns.items():
            batch[key] = array = np.full((len(rows), longest), PAD, np.int32)
            for index, row in enumerate(rows):
                array[index, : len(row)] = row
    return batch
