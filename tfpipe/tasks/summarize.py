"""Summarisation with a copy mechanism, after See, Liu and Manning (2017)."""

from dataclasses import KW_ONLY, dataclass

import tensorflow as tf

from tfpipe.errors import ConfigError, check_integer
from tfpipe.ports import Axis, Port
from tfpipe.tasks.task import Tensors
from tfpipe.text.extended_ids import Tokens, extend, tokenize
from tfpipe.text.tokenizers import get_tokenizer, without_marks
from tfpipe.text.vocab import Vocab


@dataclass(frozen=True)
class Summarize:
    """Turns articles and abstracts into the ids that a pointer-generator trains on.

    Example:
        task = tfpipe.Summarize(vocab, max_enc_steps=400, max_dec_steps=100)
        [port.name for port in task.ports]

    Attributes:
        vocab: Gives the ids, the tokenizer and the convention.
        max_enc_steps: The number of words kept of an article.
        max_dec_steps: The number of words kept of an abstract.
        pointer_gen: Whether an article's unknown words get extended ids.
    """

    vocab: Vocab
    _: KW_ONLY
    max_enc_steps: int = 400
    max_dec_steps: int = 100
    pointer_gen: bool = True

    supervision = ("target_batch", "dec_padding_mask")
    unusable = "an empty article or abstract"

    def __post_init__(self) -> None:
        if not isinstance(self.vocab, Vocab):
            raise ConfigError(f"vocab must be a tfpipe.Vocab, not {self.vocab!r}. Use tfpipe.Vocab.load.")
        check_integer("max_enc_steps", self.max_enc_steps, 1)
        check_integer("max_dec_steps", self.max_dec_steps, 1)

    @property
    def ports(self) -> tuple[Port, ...]:
        pad, unk = self.vocab.pad_id, self.vocab.unk_id
        source, target = ("source",), ("target",)
        plain = (
            Port("enc_batch", "int32", source, "The article's plain ids", pad, filler=unk),
            Port("enc_lens", "int32", (), "The article's length", filler=1),
            Port("enc_padding_mask", "float32", source, "1 for a token, 0 for padding", filler=1),
            Port("dec_batch", "int32", target, "`[START]`, then the abstract's plain ids", pad),
            Port("target_batch", "int32", target, "The abstract's extended ids, then `[STOP]`", pad),
            Port("dec_lens", "int32", (), "The target's length"),
            Port("dec_padding_mask", "float32", target, "1 for a token, 0 for padding"),
            Port("original_articles", "string", (), "The article as stored", ""),
            Port("original_abstracts", "string", (), "The abstract as stored", ""),
        )
        extended = (
            Port("enc_batch_extend_vocab", "int32", source, "The article's extended ids", pad, filler=unk),
            Port("art_oov_counts", "int32", (), "The article's number of unknown words"),
            Port("art_oovs", "string", ("unknown",), "Those words, in the order of their ids", ""),
        )
        return plain + extended if self.pointer_gen else plain

    @property
    def axes(self) -> tuple[Axis, ...]:
        axes = (Axis("source", "enc_lens", self.max_enc_steps), Axis("target", "dec_lens", self._max_target))
        return (*axes, Axis("unknown", "art_oov_counts")) if self.pointer_gen else axes

    @property
    def _max_target(self) -> int:
        # The released code counts [STOP] among the steps, and so cuts it off a long target.
        return self.max_dec_steps + (self.vocab.convention != "see2017")

    def usable(self, records: Tensors) -> tf.Tensor:
        is_blank = get_tokenizer(self.vocab.tokenizer).is_blank
        return ~(is_blank(records["article"]) | is_blank(without_marks(records["abstract"])))

    def encode(self, records: Tensors) -> Tensors:
        """Turns vectors of strings, `article` and `abstract`, into one padded tensor for each port."""
        with tf.name_scope("tokenize"):
            article = tokenize(records["article"], self.vocab, self.max_enc_steps)
            abstract = tokenize(without_marks(records["abstract"]), self.vocab, self.max_dec_steps)
        tensors = {
            "enc_batch": article.ids,
            "enc_lens": article.lengths,
            "enc_padding_mask": _mask(article.lengths, article.ids),
            "original_articles": records["article"],
            "original_abstracts": records["abstract"],
        }
        if not self.pointer_gen:
            return tensors | self._decoder_tensors(abstract, abstract.ids)
        with tf.name_scope("extend_ids"):
            extended = extend(article, abstract, self.vocab)
        return {
            **tensors,
            **self._decoder_tensors(abstract, extended.abstract_ids),
            "enc_batch_extend_vocab": extended.article_ids,
            "art_oov_counts": extended.unknown_counts,
            "art_oovs": extended.unknown_words.to_tensor(""),
        }

    def _decoder_tensors(self, abstract: Tokens, target_ids: tf.Tensor) -> Tensors:
        vocab, limit = self.vocab, self._max_target
        inputs = tf.pad(abstract.ids, [[0, 0], [1, 0]], constant_values=vocab.start_id)[:, :limit]  # [n, T]
        target = tf.pad(target_ids, [[0, 0], [0, 1]], constant_values=vocab.pad_id)[:, :limit]  # [n, T]
        after_last_word = tf.range(tf.shape(target)[1]) == abstract.lengths[:, None]  # [n, T]
        lengths = tf.minimum(abstract.lengths + 1, limit)
        return {
            "dec_batch": inputs,
            "target_batch": tf.where(after_last_word, vocab.stop_id, target),
            "dec_lens": lengths,
            "dec_padding_mask": _mask(lengths, target),
        }


def _mask(lengths: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
    return tf.sequence_mask(lengths, tf.shape(ids)[1], tf.float32)
