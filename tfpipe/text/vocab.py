"""The mapping between words and ids."""

import hashlib
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import tensorflow as tf

from tfpipe.core.checks import Positive, check, checked, one_of
from tfpipe.core.errors import ConfigError
from tfpipe.core.ports import NUM_SPECIALS, VocabSize
from tfpipe.core.storage import PathLike, atomic, is_remote, local
from tfpipe.text.corpus_texts import texts_in
from tfpipe.text.counting import commonest, count_words
from tfpipe.text.lexicon import Lexicon
from tfpipe.text.marks import without_marks
from tfpipe.text.tokenizers import STORED_MODEL, FromFile, Tokenizer, get_tokenizer, stored_tokenizer
from tfpipe.text.vocab_file import folder_settings, read_entries, write_entries

PAD, UNK, START, STOP = "[PAD]", "[UNK]", "[START]", "[STOP]"

_SPECIALS = {"default": (PAD, UNK, START, STOP), "see2017": (UNK, PAD, START, STOP)}
RESERVED = frozenset({PAD, UNK, START, STOP, "<s>", "</s>"})


class Vocab:
    """Four special tokens and then words, with the tokenizer that made them. Use `load` or `build`.

    Example:
        ```python
        vocab = tfpipe.Vocab.load("data/vocab", max_size=50_000)
        vocab.word2id("the")                             # 4
        vocab.words_to_ids(tf.constant(["the", "xqz"]))  # [4, 1]
        ```

    Attributes:
        tokenizer: "whitespace" for text that is already tokenised; for raw text "words", "chars",
            "wordpiece" or "sentencepiece". The last two are loaded as "wordpiece:FILE".
        convention: "default", or "see2017" for the ids of the paper's released code.
        pad_id: The id of `[PAD]`. `unk_id`, `start_id` and `stop_id` are those of the other three.
    """

    @checked
    def __init__(
        self,
        entries: Mapping[str, int | None],
        tokenizer: str | Tokenizer,
        convention: Annotated[str, one_of(*_SPECIALS)],
    ) -> None:
        self.splitter = get_tokenizer(tokenizer)
        self.tokenizer = self.splitter.name
        self.words = tuple(entries)
        self.convention = convention
        self._entries = entries
        self._words = (*_SPECIALS[convention], *entries)
        self._ids = {word: word_id for word_id, word in enumerate(self._words)}
        self.pad_id, self.unk_id, self.start_id, self.stop_id = map(self.word2id, (PAD, UNK, START, STOP))

    @staticmethod
    def load(
        path: PathLike,
        *,
        max_size: int | None = None,
        tokenizer: str | Tokenizer | None = None,
        convention: str | None = None,
    ) -> "Vocab":
        """Reads a vocabulary from a file.

        Args:
            path: Lines of `word count`, most frequent first; or one word a line; or JSON. It may be remote.
            max_size: The most ids, special tokens included.
            tokenizer: "whitespace" for tokenised text; for raw text "words", "chars", "wordpiece:FILE" or
                "sentencepiece:FILE". By default that of the prepared or run folder around the file, and
                otherwise "whitespace".
            convention: "see2017" gives the ids of the paper's released code. By default that of such a
                folder, and otherwise "default".

        Returns:
            The vocabulary.

        Raises:
            DataError: If the file cannot be read, has no words, or belongs to a sub-word tokenizer.
            ConfigError: If its folder names another tokenizer.
        """
        path = path if is_remote(path) else local(path)
        recorded = folder_settings(path)
        made_with = recorded.get("tokenizer")
        if tokenizer is None:
            tokenizer = stored_tokenizer(made_with, Path(path).parent) if made_with else "whitespace"
        splitter = get_tokenizer(tokenizer)
        if made_with not in (None, splitter.name):
            raise ConfigError(
                f"{path} was made with the tokenizer {made_with!r}, not {splitter.name!r}.\n"
                "Leave the tokenizer out, and the folder's own is used."
            )
        convention = recorded.get("convention", "default") if convention is None else convention
        return Vocab(read_entries(path, _room_for_words(max_size), RESERVED), splitter, convention)

    @staticmethod
    @checked
    def build(
        corpus: Iterable[Any],
        *,
        max_size: int | None = None,
        tokenizer: str | Tokenizer = "whitespace",
        convention: str = "default",
        max_records: Positive | None = None,
    ) -> "Vocab":
        """Takes the most frequent words of a corpus. Ties go in code point order.

        Example:
            ```python
            vocab = tfpipe.Vocab.build(tfpipe.read("mail.csv"), max_size=50_000, tokenizer="words")
            ```

        Args:
            corpus: A `Stream`, a `Source`, a `tf.data.Dataset`, or any texts, pairs or dicts.
            max_size: The most ids, special tokens included.
            tokenizer: "whitespace" for tokenised text; for raw text "words", "chars", "wordpiece:FILE" or
                "sentencepiece:FILE".
            convention: "see2017" gives the ids of the paper's released code.
            max_records: Counts only the first so many. An endless corpus needs it.

        Returns:
            The vocabulary.

        Raises:
            ConfigError: If an argument is impossible, or the corpus never ends and `max_records` is None.
        """
        if isinstance(corpus, str | Path):
            raise ConfigError("Vocab.build takes texts or a source. For a file, pass tfpipe.read(path).")
        room, splitter = _room_for_words(max_size), get_tokenizer(tokenizer)
        if not (entries := commonest(count_words(texts_in(corpus, max_records), splitter), room, RESERVED)):
            raise ConfigError("The corpus has no words to build a vocabulary from. Check its fields.")
        return Vocab(entries, splitter, convention)

    def save(self, path: PathLike) -> None:
        """Writes the words and counts. Give `load` the same tokenizer and convention again.

        Args:
            path: The local file, which is replaced atomically.
        """
        write_entries(local(path), self._entries)

    def __reduce__(self) -> tuple[Any, ...]:
        return Vocab, (self._entries, self.splitter, self.convention)

    def __len__(self) -> int:
        return len(self._words)

    def __contains__(self, word: object) -> bool:
        return word in self._entries

    def __repr__(self) -> str:
        return f"<Vocab of {len(self):,} ids, tokenizer={self.tokenizer!r}, convention={self.convention!r}>"

    def size(self) -> int:
        return len(self)

    def word2id(self, word: str | bytes) -> int:
        """Looks up one word in Python.

        Args:
            word: A word or a special token.

        Returns:
            Its id, or that of `[UNK]` if the vocabulary lacks it.
        """
        return self._ids.get(
            word.decode(errors="replace") if isinstance(word, bytes) else word, self._ids[UNK]
        )

    def id2word(self, word_id: int) -> str:
        """Looks up one id in Python.

        Args:
            word_id: An id below `len(vocab)`.

        Returns:
            Its word or special token.

        Raises:
            ValueError: If there is no such id.
        """
        if not 0 <= word_id < len(self):
            raise ValueError(f"There is no id {word_id} in a vocabulary of {len(self):,}.")
        return self._words[word_id]

    def tokenize(self, texts: Any) -> tf.Tensor:
        """Splits texts into words, in the graph. `<s>` and `</s>` mark sentences, and are left out.

        Args:
            texts: One text, or [n] of them.

        Returns:
            The words of the one, or a ragged [n, (words)].
        """
        texts = tf.convert_to_tensor(texts, tf.string)
        if texts.shape.rank not in (0, 1):
            raise ConfigError(f"tokenize takes one text or a vector of them, not the shape {texts.shape}.")
        words = self.splitter.split(without_marks(tf.reshape(texts, [-1])))
        return words if texts.shape.rank else words.values

    def decode(self, ids: Any, oovs: Any = None) -> tf.Tensor:
        """Turns ids back into text, in the graph. A row ends at `[STOP]`; `[START]` and padding are left out.

        Args:
            ids: One row of ids, or [n] rows.
            oovs: Each row's unknown words, from `extend_ids` or a batch's `art_oovs`. An extended id is its
                word among them, or else `[UNK]`.

        Returns:
            One text, or [n] texts, with a space between each two words.
        """
        rows, is_one = as_rows(ids, tf.int32)
        padded = rows.to_tensor(self.pad_id)  # [n, T]
        words = self.ids_to_words(padded)
        if oovs is not None:
            unknown = tf.pad(
                as_rows(oovs, tf.string)[0].to_tensor(UNK), [[0, 0], [0, 1]], constant_values=UNK
            )
            ranks = tf.clip_by_value(padded - len(self), 0, tf.shape(unknown)[1] - 1)
            words = tf.where(padded >= len(self), tf.gather(unknown, ranks, batch_dims=1), words)
        has_stopped = tf.cumsum(tf.cast(padded == self.stop_id, tf.int32), 1) > 0
        is_word = ~has_stopped & (padded != self.pad_id) & (padded != self.start_id)
        merged = self.splitter.merge(tf.ragged.boolean_mask(words, is_word))
        texts = tf.strings.reduce_join(merged, 1, separator=" ")
        return texts[0] if is_one else texts

    def words_to_ids(self, words: tf.Tensor) -> tf.Tensor:
        """Looks up words of text in the graph. Text stays text: a literal `[STOP]` is an unknown word.

        Args:
            words: A string tensor of any shape.

        Returns:
            Their ids, in the same shape.
        """
        return self.table.lookup(words if tf.is_tensor(words) else tf.constant(words, tf.string))

    def ids_to_words(self, ids: tf.Tensor) -> tf.Tensor:
        """Looks up ids in the graph. One out of range, such as an extended id, gives `[UNK]`.

        Args:
            ids: An integer tensor of any shape.

        Returns:
            Their words, in the same shape.
        """
        return tf.gather(self._word_tensor, tf.where((ids >= 0) & (ids < len(self)), ids, self.unk_id))

    @cached_property
    def fingerprint(self) -> str:
        """A digest of all that decides a text's ids."""
        return hashlib.sha256("\n".join([self.splitter.identity, *self._words]).encode()).hexdigest()[:32]

    @cached_property
    def _word_tensor(self) -> tf.Tensor:
        with tf.init_scope():  # The first use may be inside a traced function.
            return tf.constant(self._words)

    @cached_property
    def lexicon(self) -> Lexicon:
        return Lexicon(self.splitter, self.words, NUM_SPECIALS, self.unk_id)

    @property
    def table(self) -> tf.lookup.StaticHashTable:
        return self.lexicon.ids

    @property
    def tables(self) -> list[tf.lookup.StaticHashTable]:
        """All that its graph code looks words up in. A `tf.Module` that is to be saved must hold them."""
        return self.lexicon.tables


def as_rows(values: Any, dtype: tf.DType) -> tuple[tf.RaggedTensor, bool]:
    """One row or many as [n, (items)], and whether it was one. Strings lose their padding."""
    if isinstance(values, list | tuple):
        values = tf.ragged.constant(values, dtype)
    values = tf.cast(values if tf.is_tensor(values) else tf.convert_to_tensor(values), dtype)
    if isinstance(values, tf.RaggedTensor) and values.shape.rank == 2:
        return values.with_row_splits_dtype(tf.int64), False
    if values.shape.rank not in (1, 2):
        raise ConfigError(f"Expected a row of words or ids, or many rows, not the shape {values.shape}.")
    rows = values if values.shape.rank == 2 else values[None]
    return tf.RaggedTensor.from_tensor(
        rows, padding="" if dtype == tf.string else None
    ), values.shape.rank == 1


def store(vocab: Vocab, folder: Path) -> list[Path]:
    """Writes all that `restore` needs, besides the names of the tokenizer and the convention."""
    vocab.save(folder / "vocab")
    if not isinstance(vocab.splitter, FromFile):
        return [folder / "vocab"]
    with atomic(folder / STORED_MODEL) as draft:
        draft.write_bytes(vocab.splitter.model)
    return [folder / "vocab", folder / STORED_MODEL]


def restore(folder: Path, tokenizer: str, convention: str = "default") -> Vocab:
    return Vocab.load(folder / "vocab", tokenizer=stored_tokenizer(tokenizer, folder), convention=convention)


def load_given(path: PathLike, max_size: int, named: str | None, usual: str | Tokenizer) -> Vocab:
    """Loads a command's --vocab: with the tokenizer `named`, or its folder's, or else the `usual` one."""
    tokenizer = named or (None if folder_settings(path) else usual)
    return Vocab.load(path, max_size=max_size, tokenizer=tokenizer, convention="default")


def without_rare_words(vocab: Vocab, max_size: int, min_count: int) -> Vocab:
    """Keeps at most `max_size` ids, and drops the words known to occur fewer than `min_count` times."""
    entries = list(vocab._entries.items())[: _room_for_words(max_size)]
    frequent = [(word, count) for word, count in entries if count is None or count >= min_count]
    return Vocab(dict(frequent or entries), vocab.splitter, vocab.convention)


def _room_for_words(max_size: int | None) -> int | None:
    return None if max_size is None else check("max_size", max_size, VocabSize) - NUM_SPECIALS
