"""The tensors of next-token prediction, which `LanguageModel` and `Instruct` share."""

import tensorflow as tf

from tfpipe.core.errors import ConfigError
from tfpipe.core.ports import Port
from tfpipe.data.task import Tensors

_ROW = ("position",)
_PORTS = (
    Port("tokens", "int32", _ROW, "The ids to read"),
    Port("labels", "int32", _ROW, "The id that follows each", for_training=True),
    Port("loss_mask", "float32", _ROW, "1 where a label counts", for_training=True),
    Port("position_ids", "int32", _ROW, "The place in the row, or in the document"),
    Port("segment_ids", "int32", _ROW, "The number of documents that end before this place"),
)
_MASK = Port("attention_mask", "bool", ("head", "position", "position"), "Which places each may see", False)

SUPERVISION = ("labels", "loss_mask")


def causal_ports(dense_mask: bool, megatron_mask: bool) -> tuple[Port, ...]:
    if megatron_mask and not dense_mask:
        raise ConfigError("megatron_mask needs create_attention_mask=True.")
    return (*_PORTS, _MASK) if dense_mask else _PORTS


def places(is_last: tf.Tensor, reset: bool) -> Tensors:
    """Returns position and segment ids, from [n, L] marks on the last tokens of documents."""
    rows, length = tf.shape(is_last)[0], is_last.shape[1]
    marks = tf.cast(tf.where(tf.reshape(is_last, [-1]))[:, 0], tf.int32)
    row_ends = tf.range(1, rows + 1) * length
    ends = tf.unique(tf.sort(tf.concat([marks + 1, row_ends], 0))).y  # [segments], in the flattened rows
    starts = tf.pad(ends, [[1, 0]])[:-1]
    ranks = tf.range(tf.size(starts)) - tf.searchsorted(starts, starts - starts % length)  # Within each row.

    def counting(first: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tf.ragged.range(first, first + ends - starts).values, [-1, length])

    within = counting(tf.zeros_like(ranks))
    positions = within if reset else tf.tile(tf.range(length)[None], [rows, 1])
    return {"position_ids": positions, "segment_ids": counting(ranks) - within}  # Faster than cumsum.


def attention_mask(segments: tf.Tensor, apart: bool, megatron: bool) -> tf.Tensor:
    """[n, 1, L, L]. Keras's is true where attention is allowed, and Megatron's where it is blocked."""
    order = tf.range(segments.shape[1])
    allowed = order[None] <= order[:, None]
    if apart:
        allowed &= segments[:, :, None] == segments[:, None]
    else:
        allowed = tf.tile(allowed[None], [tf.shape(segments)[0], 1, 1])
    return (~allowed if megatron else allowed)[:, None]
