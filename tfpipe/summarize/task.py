"""Summarisation with a copy mechanism, after See, Liu and Manning (2017)."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import tensorflow as tf

from tfpipe.core.checks import Flag, Positive, check_fields
from tfpipe.core.errors import ConfigError, DataError, DataWarning
from tfpipe.core.ports import Axis, Port
from tfpipe.data.selection import keep_usable
from tfpipe.data.source import Source
from tfpipe.data.stream import Stream, require_kind
from tfpipe.data.task import Task, Tensors
from tfpipe.files.fields import PAIR_KEYS
from tfpipe.summarize.ports import COPY_PORTS, PLAIN_PORTS, SHAPES_PORT
from tfpipe.summarize.stored_ids import PreparedSource, StoredIds, StoredPairs, stored_pairs_in
from tfpipe.text.extended_ids import PaddedPairs, cut_and_pad, extend_halves
from tfpipe.text.lexicon import numbers_of, shapes_of
from tfpipe.text.marks import without_marks
from tfpipe.text.sentences import CAPITAL_MARK, SENTENCE_MARK
from tfpipe.text.tokenizers import Tokenizer
from tfpipe.text.vocab import Vocab


@dataclass(frozen=True)
class Summarize(Task):
    """Turns articles and abstracts into the ids that a pointer-generator trains on.

    Example:
        ```python
        task = tfpipe.Summarize(vocab, max_enc_steps=400, max_dec_steps=100)
        [port.name for port in task.ports]
        ```

    Args:
        vocab: Gives the ids, the tokenizer and the convention.
        max_enc_steps: The number of words kept of an article.
        max_dec_steps: The number of words kept of an abstract.
        pointer_gen: Whether an article's unknown words get extended ids.
        word_shapes: Adds `enc_shapes`, for a model with `cues`.

    Attributes:
        takes_stored_ids: Whether `encode` may be given a prepared folder's ids in the place of its text. A
            subclass with an `encode` of its own starts with it off.

    Raises:
        ConfigError: If `vocab` is no `Vocab`, or a length is not a whole number from 1 up.
    """

    vocab: Vocab
    _: KW_ONLY
    max_enc_steps: Positive = 400
    max_dec_steps: Positive = 100
    pointer_gen: bool = True
    word_shapes: Flag = False

    supervision = ("target_batch", "dec_padding_mask")
    unusable = "an empty article or abstract"
    takes_stored_ids = True

    def __init_subclass__(cls) -> None:
        if "encode" in vars(cls) and "takes_stored_ids" not in vars(cls):
            cls.takes_stored_ids = False

    def __post_init__(self) -> None:
        if not isinstance(self.vocab, Vocab):
            raise ConfigError(f"vocab must be a tfpipe.Vocab, not {self.vocab!r}. Use tfpipe.Vocab.load.")
        check_fields(self)

    @property
    def ports(self) -> tuple[Port, ...]:
        def with_our_ids(port: Port) -> Port:
            if not port.axes or port.dtype != "int32":
                return port
            filler = self.vocab.unk_id if port.axes == ("source",) else None
            return replace(port, padding=self.vocab.pad_id, filler=filler)

        of_ids = map(with_our_ids, PLAIN_PORTS + COPY_PORTS if self.pointer_gen else PLAIN_PORTS)
        return (*of_ids, SHAPES_PORT) if self.word_shapes else tuple(of_ids)

    @property
    def axes(self) -> tuple[Axis, ...]:
        axes = (Axis("source", "enc_lens", self.max_enc_steps), Axis("target", "dec_lens", self.max_target))
        return (*axes, Axis("unknown", "art_oov_counts")) if self.pointer_gen else axes

    @property
    def fingerprint(self) -> dict[str, Any]:
        return {
            "vocabulary": f"{len(self.vocab):,} ids with digest {self.vocab.fingerprint[:16]}",
            "max_enc_steps": self.max_enc_steps,
            "max_dec_steps": self.max_dec_steps,
            "pointer_gen": bool(self.pointer_gen),
            "word_shapes": self.word_shapes,
        }

    @property
    def keeps_stored_lengths(self) -> bool:
        return type(self).encode is Summarize.encode

    def remark(self, records: Stream) -> str:
        has_marks = any(map(CAPITAL_MARK.search, records.first_records()["abstract"].numpy()))
        return ", without its <S> marks" if has_marks else ""

    @property
    def max_target(self) -> int:
        # The released code counts [STOP] among the steps, and so cuts it off a long target.
        return self.max_dec_steps + (self.vocab.convention != "see2017")

    def select(self, sources: Sequence[Stream], keep_text: bool) -> list[Stream]:
        for source in sources:
            self.require_fields(source)
        stored = [self._stored_pairs(source, keep_text) for source in sources]
        if stored and all(stored):
            return [source for source in stored if source]
        return [keep_usable(source, self.usable, self.unusable) for source in sources]

    @staticmethod
    def require_fields(records: Stream) -> None:
        if records.holds == "records":
            lacking, option = ("abstract", "target") if "article" in records.fields else ("article", "source")
            cause = f"Summarize needs an {lacking}, and it gives only {', '.join(records.fields)}"
            fix = f"Name the field with {option}_field or --{option}-field, and let any map pass it on."
            raise DataError(records.name, cause, fix)
        require_kind(records, "summaries", "Summarize", "Use the task that suits it.")

    def usable(self, records: Tensors) -> tf.Tensor:
        return has_words(records, self.vocab.splitter)

    def encode(self, records: Tensors) -> Tensors:
        """Turns articles and abstracts into padded ids, in the graph. A loader calls it for you.

        Example:
            ```python
            task.encode({"article": ["götze beat the keeper"], "abstract": ["götze won"]})
            ```

        Args:
            records: A dict with [n] articles and perhaps their abstracts, or with their stored ids.

        Returns:
            One tensor for each port. Without abstracts, the ports that come from them are left out.
        """
        pairs = stored_pairs_in(records) if isinstance(records, Mapping) else None
        if pairs:
            return self._tensors(pairs, records)
        texts = _texts_of(records)
        both = {"abstract": tf.zeros_like(texts["article"])} | texts
        with tf.name_scope("tokenize"):
            halves = tf.concat([both["article"], without_marks(both["abstract"])], 0)
            coded = self.vocab.lexicon.encode(halves, max(self._limits), self.word_shapes)
        tensors = self._tensors(cut_and_pad(extend_halves(coded, self.vocab), self._limits), both)
        absent = [port.name for port in self.ports if port.for_training and "abstract" not in texts]
        return {name: tensor for name, tensor in tensors.items() if name not in absent}

    @property
    def _limits(self) -> tuple[int, int]:
        return self.max_enc_steps, self.max_dec_steps

    def _stored_pairs(self, source: Stream, keep_text: bool) -> Source | None:
        if not (self.takes_stored_ids and isinstance(source, PreparedSource)):
            return None
        if reason := source.stored_ids.rejection_reason(self.vocab):
            message = f"The stored ids of {source.name} are for {reason}, so its text is encoded instead."
            warnings.warn(message, DataWarning, stacklevel=2)
            return None
        pairs = self.stored_pairs(source.stored_ids, source if keep_text else None)
        pairs.name = source.name
        return pairs

    def stored_pairs(self, ids: StoredIds, texts: Source | None = None) -> Source:
        return StoredPairs(ids, self.vocab, self._limits, self.max_target, texts)

    def _tensors(self, pairs: PaddedPairs, records: Tensors) -> Tensors:
        article = self._ids(pairs.sources, pairs.source_lengths)  # [n, S]
        abstract = self._ids(pairs.targets, pairs.target_lengths)  # [n, T]
        tensors = {
            "enc_batch": self._below(article, len(self.vocab)),
            "enc_lens": pairs.source_lengths,
            "enc_padding_mask": _mask(pairs.source_lengths, article),
        }
        if "article" in records:
            tensors |= {"original_articles": records["article"], "original_abstracts": records["abstract"]}
        if self.word_shapes:
            tensors[SHAPES_PORT.name] = shapes_of(pairs.sources)
        words = target = self._below(abstract, len(self.vocab))
        if self.pointer_gen:
            id_limits = tf.maximum(tf.reduce_max(article, 1) + 1, len(self.vocab))  # [n]
            target, counts = self._below(abstract, id_limits[:, None]), id_limits - len(self.vocab)
            tensors |= {"enc_batch_extend_vocab": article, "art_oov_counts": counts}
            if pairs.unknown is not None:
                is_kept = tf.sequence_mask(counts)  # [n, most unknown words]
                tensors["art_oovs"] = tf.where(is_kept, pairs.unknown.to_tensor(shape=tf.shape(is_kept)), "")
        return tensors | self._decoder_tensors(words, target, pairs.target_lengths)

    def _ids(self, codes: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
        ids, pad_id = numbers_of(codes), self.vocab.pad_id
        return tf.where(tf.sequence_mask(lengths, tf.shape(ids)[1]), ids, pad_id) if pad_id else ids

    def _below(self, ids: tf.Tensor, limit: tf.Tensor | int) -> tf.Tensor:
        """Replaces the ids from `limit` up by `[UNK]`."""
        return tf.where(ids < limit, ids, self.vocab.unk_id)

    def _decoder_tensors(self, plain_ids: tf.Tensor, target_ids: tf.Tensor, words: tf.Tensor) -> Tensors:
        vocab, limit = self.vocab, self.max_target
        inputs = tf.pad(plain_ids, [[0, 0], [1, 0]], constant_values=vocab.start_id)[:, :limit]  # [n, T]
        target = tf.pad(target_ids, [[0, 0], [0, 1]], constant_values=vocab.pad_id)[:, :limit]  # [n, T]
        after_last_word = tf.range(tf.shape(target)[1]) == words[:, None]  # [n, T]
        lengths = tf.minimum(words + 1, limit)
        return {
            "dec_batch": inputs,
            "target_batch": tf.where(after_last_word, vocab.stop_id, target),
            "dec_lens": lengths,
            "dec_padding_mask": _mask(lengths, target),
        }


def _texts_of(records: Tensors) -> Tensors:
    wanted = (
        'Summarize.encode takes many records at once, as in {"article": [text, ...], "abstract": [text, ...]}'
    )
    if not isinstance(records, Mapping) or "article" not in records:
        raise ConfigError(f"{wanted}, not {records!r:.60}.")
    texts = {key: tf.convert_to_tensor(records[key], tf.string) for key in PAIR_KEYS if key in records}
    for key, values in texts.items():
        if values.shape.rank not in (1, None):
            fix = "For one record, give lists of one. In a Dataset, call batch() before map(task.encode)."
            raise ConfigError(f"{wanted}, but {key!r} has the shape {values.shape}.\n{fix}")
    return texts


def has_words(records: Tensors, tokenizer: Tokenizer) -> tf.Tensor:
    return ~(tokenizer.is_blank(records["article"]) | tokenizer.is_blank(records["abstract"], SENTENCE_MARK))


def _mask(lengths: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
    return tf.sequence_mask(lengths, tf.shape(ids)[1], tf.float32)
