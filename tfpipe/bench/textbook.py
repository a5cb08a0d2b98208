"""The pointer-generator's batches by the usual tf.data recipe, written as well as that allows."""

from collections.abc import Sequence
from pathlib import Path

import tensorflow as tf

from tfpipe.core.ports import NUM_SPECIALS
from tfpipe.data.task import Tensors
from tfpipe.summarize.task import Summarize
from tfpipe.text.marks import without_marks
from tfpipe.text.tokenizers.words import Words

SHUFFLED_TOGETHER, BUCKETS = 1024, 8


def textbook(files: Sequence[Path], task: Summarize, batch_size: int, epochs: int | None) -> tf.data.Dataset:
    """A parallel map for each example of sound TFRecord files, and then `bucket_by_sequence_length`."""
    vocab, size = task.vocab, len(task.vocab)
    table = tf.lookup.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer(vocab.words, tf.range(NUM_SPECIALS, size)), vocab.unk_id
    )
    features = dict.fromkeys(["article", "abstract"], tf.io.FixedLenFeature([], tf.string))

    def first_words(text: tf.Tensor, count: int) -> tf.Tensor:
        if vocab.tokenizer == "words":
            text = tf.strings.lower(tf.strings.reduce_join(_split(text, count), separator=" "), "utf-8")
            text = tf.strings.regex_replace(text, Words.word, r" \0 ")
        elif vocab.tokenizer != "whitespace":
            return vocab.splitter.split(text[None], count).values[:count]
        return _split(text, count)

    def encode(payload: tf.Tensor) -> Tensors:
        record = tf.io.parse_single_example(payload, features)
        article = first_words(record["article"], task.max_enc_steps)
        abstract = first_words(without_marks(record["abstract"]), task.max_dec_steps)
        plain, abstract_plain = table.lookup(article), table.lookup(abstract)
        at = tf.where(plain == vocab.unk_id)
        unknown, ranks = tf.unique(tf.gather_nd(article, at))
        match = tf.cast(abstract[:, None] == unknown[None], tf.int32)
        copied = tf.reduce_sum(match * (size + tf.range(tf.size(unknown))), 1)
        target = tf.concat([tf.maximum(copied, abstract_plain), [vocab.stop_id]], 0)
        return {
            "enc_batch": plain,
            "enc_batch_extend_vocab": tf.tensor_scatter_nd_update(plain, at, size + ranks),
            "dec_batch": tf.concat([[vocab.start_id], abstract_plain], 0),
            "target_batch": target,
            "enc_lens": tf.size(plain),
            "dec_lens": tf.size(target),
            "art_oov_counts": tf.size(unknown),
        }

    def add_masks(batch: Tensors) -> Tensors:
        return batch | {
            "enc_padding_mask": tf.sequence_mask(batch["enc_lens"], dtype=tf.float32),
            "dec_padding_mask": tf.sequence_mask(batch["dec_lens"], dtype=tf.float32),
            "example_mask": tf.ones_like(batch["enc_lens"], tf.float32),
        }

    boundaries = sorted({task.max_enc_steps * part // BUCKETS + 1 for part in range(1, BUCKETS)})
    sizes = [batch_size] * (len(boundaries) + 1)
    return (
        tf.data.TFRecordDataset(list(map(str, files)))
        .shuffle(SHUFFLED_TOGETHER)
        .repeat(epochs)
        .map(encode, num_parallel_calls=tf.data.AUTOTUNE, deterministic=False)
        .bucket_by_sequence_length(lambda example: example["enc_lens"], boundaries, sizes)
        .map(add_masks)
        .prefetch(tf.data.AUTOTUNE)
    )


def _split(text: tf.Tensor, count: int) -> tf.Tensor:
    return tf.raw_ops.StringSplitV2(input=[text], sep="", maxsplit=count).values[:count]
