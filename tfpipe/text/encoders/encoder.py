"""What every encoder gives, and the two that need no other library."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import regex
import tensorflow as tf

from tfpipe.text.marks import SPACES
from tfpipe.text.vocab import Vocab, store

Ids = npt.NDArray[np.int32]


class Frame(NamedTuple):
    """The special ids that a tokenizer puts around each text."""

    before: tuple[int, ...] = ()
    after: tuple[int, ...] = ()

    @property
    def size(self) -> int:
        return len(self.before) + len(self.after)

    def around(self, ids: Ids) -> Ids:
        return np.concatenate([self.before, ids, self.after], dtype=np.int32, casting="unsafe")


class Encoder(ABC):
    """Turns texts into ids. No text gives a special id.

    Attributes:
        size: The number of ids.
        identity: Stands for all that decides them.
        pad_id: What a model expects after a text's end.
        source_frame: Goes around a model's input.
        target_frame: Goes around its output.
        cuts_start: Whether a text that is too long loses its start, and not its end.
        spelt_ends: How data spells an end token.
    """

    name: str
    size: int
    eod_id: int
    identity: str
    pad_id = 0
    source_frame = target_frame = Frame()
    cuts_start = False
    spelt_ends: tuple[str, ...] = ("<|endoftext|>", "<|end_of_text|>", "<|im_end|>", "<|eot_id|>")

    @property
    def pair_identity(self) -> str:
        """Stands for all that decides the padded and framed ids of a source and a target."""
        return self.identity

    @abstractmethod
    def __call__(self, texts: Sequence[str]) -> list[Ids]:
        """Without a frame."""

    def kept_ids(self, texts: Sequence[str], count: int) -> list[Ids]:
        """The `count` ids of each text that truncation leaves."""
        return [ids[-count:] if self.cuts_start else ids[:count] for ids in self(texts)]

    @abstractmethod
    def in_graph(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """Returns graph code from [n] texts to their [n, (ids)] int32, or raises a `ConfigError`."""

    @cached_property
    def end_pattern(self) -> str:
        """Matches the end tokens that are spelt at the end of a text, in Python and in the graph."""
        return rf"(?:(?:{'|'.join(map(re.escape, self.spelt_ends))})[{SPACES}]*)+$"

    def without_end(self, text: str) -> str:
        """For a text that an end token will follow."""
        end = text.rstrip(SPACES).endswith(self.spelt_ends) and regex.match(f"(?r){self.end_pattern}", text)
        return text[: end.start()] if end else text

    def lacks(self, characters: Sequence[str]) -> list[str]:
        """Returns those that no id stands for."""
        return []

    def store(self, folder: Path) -> list[Path]:
        """Writes the files that make it again."""
        return []


class Bytes(Encoder):
    name, size, eod_id, identity = "bytes", 257, 256, "bytes"
    source_frame = target_frame = Frame(after=(eod_id,))

    def __call__(self, texts: Sequence[str]) -> list[Ids]:
        return [np.frombuffer(text.encode(), np.uint8).astype(np.int32) for text in texts]

    def in_graph(self, texts: tf.Tensor) -> tf.RaggedTensor:
        each = tf.strings.bytes_split(texts)
        return each.with_values(
            tf.cast(tf.io.decode_raw(each.values, tf.uint8, fixed_length=1)[:, 0], tf.int32)
        )


class FromVocab(Encoder):
    def __init__(self, vocab: Vocab) -> None:
        self._vocab, self.name, self.size, self.identity = (
            vocab,
            vocab.tokenizer,
            len(vocab),
            vocab.fingerprint,
        )
        self.eod_id, self.pad_id = vocab.stop_id, vocab.pad_id
        self.source_frame = self.target_frame = Frame(after=(vocab.stop_id,))

    def __call__(self, texts: Sequence[str]) -> list[Ids]:
        ids = self.in_graph(tf.constant(texts, tf.string))
        return np.split(ids.values.numpy(), ids.row_splits[1:-1].numpy())

    def in_graph(self, texts: tf.Tensor) -> tf.RaggedTensor:
        words = self._vocab.splitter.split(texts)
        return words.with_values(self._vocab.words_to_ids(words.values))

    def store(self, folder: Path) -> list[Path]:
        return store(self._vocab, folder)
