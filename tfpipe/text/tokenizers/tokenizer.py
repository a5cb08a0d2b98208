import hashlib
from abc import ABC, abstractmethod
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar, NamedTuple

import tensorflow as tf

from tfpipe.core.errors import ConfigError
from tfpipe.core.storage import reading

GAP = r"\pZ\p{Cc}\x{200B}\x{FEFF}"  # What parts the words of raw text, as the inside of a class.
SPACE_MARK = "\u2581"


class Spelling(NamedTuple):
    """The words of n texts as they were written. Each is [n, (words)]."""

    written: tf.RaggedTensor
    normalised: tf.RaggedTensor  # As the model knows them.
    touches_previous: tf.RaggedTensor | None  # None where that is not known.


class Tokenizer(ABC):
    """Splits texts into tokens. A chunk is the text between two spaces, and may hold several.

    Attributes:
        has_slow_rules: Whether it is faster to look common chunks up than to `split` them.
        has_chunks: Whether `chunks` splits at all.
        leaves_a_rest: Whether every chunk holds a token, so that `chunks` stops after the `needed`.
        gap: A pattern for any one character that is in no token, if there is such a pattern.
    """

    name: ClassVar[str]
    has_slow_rules = has_chunks = leaves_a_rest = False
    gap = ""

    def __reduce__(self) -> tuple[Any, ...]:
        """TensorFlow's objects cannot be sent to another process, so they are made anew there."""
        return type(self), ()

    @property
    def identity(self) -> str:
        return self.name

    @abstractmethod
    def split(self, texts: tf.Tensor, needed: int | None = None) -> tf.RaggedTensor:
        """[n] texts → [n, (tokens)]. What follows the first `needed` of a row may be left unsplit."""

    def chunks(self, texts: tf.Tensor, needed: int | None = None) -> tf.RaggedTensor:
        """[n] texts → [n, (chunks)] that `split` may take one by one, with the same result."""
        return tf.RaggedTensor.from_row_splits(texts, tf.range(tf.size(texts, tf.int64) + 1), validate=False)

    def as_written(self, texts: tf.Tensor, needed: int | None = None) -> tf.RaggedTensor:
        """For each token of `split`, what it was before it lost its case."""
        return self.split(texts, needed)

    def is_blank(self, texts: tf.Tensor, but_for: str | None = None) -> tf.Tensor:
        """[n] texts → [n] bool: whether `split` would find no token, outside the matches of a pattern."""
        if self.gap:
            return tf.strings.regex_full_match(texts, f"(?:{'|'.join(filter(None, [self.gap, but_for]))})*")
        return (
            self.split(tf.strings.regex_replace(texts, but_for, " ") if but_for else texts).row_lengths() == 0
        )

    def merge(self, tokens: tf.RaggedTensor) -> tf.RaggedTensor:
        """Joins the tokens that are parts of one word."""
        return tokens

    def spell(self, texts: tf.Tensor) -> Spelling | None:
        """What `merge(split(texts))` loses. None if tokens keep their case and their spaces."""
        return None


def text_library(tokenizer: str) -> ModuleType:
    try:
        import tensorflow_text
    except ImportError:
        raise ConfigError(
            f"The {tokenizer!r} tokenizer needs tensorflow-text, which has no Windows build.\n"
            "Run `pip install tensorflow-text` (on Windows, in WSL), or use the 'whitespace' tokenizer."
        ) from None
    return tensorflow_text


class FromFile(Tokenizer):
    """A tokenizer that a user's file defines. `model` is its content."""

    def __init__(self, path: Path) -> None:
        with reading(path):
            self.model = path.read_bytes()
        self._path = path.resolve()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._path,)

    @property
    def identity(self) -> str:
        return f"{self.name} {hashlib.sha256(self.model).hexdigest()}"


def split_at_spaces(texts: tf.Tensor, needed: int | None = None) -> tf.RaggedTensor:
    """`tf.strings.split`, which spends a third of its time on the row splits."""
    parts = tf.raw_ops.StringSplitV2(input=texts, sep="", maxsplit=needed or -1)
    row_splits = tf.searchsorted(parts.indices[:, 0], tf.range(parts.shape[0] + 1), out_type=tf.int64)
    return tf.RaggedTensor.from_row_splits(parts.values, row_splits, validate=False)


def join_chunks(chunks: tf.RaggedTensor, tokens: tf.RaggedTensor) -> tf.RaggedTensor:
    """[n, (chunks)] and each one's [all chunks, (tokens)] → [n, (tokens)]."""
    return tf.RaggedTensor.from_row_splits(
        tokens.values, tf.gather(tokens.row_splits, chunks.row_splits), validate=False
    )


def split_at_space_marks(tokens: tf.RaggedTensor) -> tf.RaggedTensor:
    return tf.strings.split(tf.strings.regex_replace(tf.strings.reduce_join(tokens, 1), SPACE_MARK, " "))
