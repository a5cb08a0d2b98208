"""What every encoder gives, and the one of bytes."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import numpy.typing as npt
import regex

from tfpipe.text.sentences import SPACES

if TYPE_CHECKING:
    import tensorflow as tf

Ids = npt.NDArray[np.int32]

NO_TEXT = "no text"  # What is wrong with a blank document.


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

    def documents(self, texts: Sequence[str]) -> list[Ids]:
        """Each text's ids and the end token, or nothing for a blank one."""
        end, encoded = np.array([self.eod_id], np.int32), self(texts) if texts else []
        return [
            np.append(ids, end) if text.strip() else end[:0] for text, ids in zip(texts, encoded, strict=True)
        ]

    def kept_ids(self, texts: Sequence[str], count: int) -> list[Ids]:
        """The `count` ids of each text that truncation leaves."""
        return [ids[-count:] if self.cuts_start else ids[:count] for ids in self(texts)]

    @abstractmethod
    def in_graph(self, texts: "tf.Tensor") -> "tf.RaggedTensor":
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

    def in_graph(self, texts: "tf.Tensor") -> "tf.RaggedTensor":
        import tensorflow as tf

        each = tf.strings.bytes_split(texts)
        return each.with_values(
            tf.cast(tf.io.decode_raw(each.values, tf.uint8, fixed_length=1)[:, 0], tf.int32)
        )
