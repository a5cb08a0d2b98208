"""Trains a small causal Transformer of stock Keras layers on a Megatron-Bridge configuration.

python examples/language_model.py CONFIG VOCAB_SIZE
"""

import sys
import warnings

import keras
from keras import layers, ops

import tfpipe


def transformer(vocab_size: int, length: int, width: int = 64, depth: int = 2) -> keras.Model:
    names = ("tokens", "position_ids", "segment_ids")
    tokens, positions, segments = (keras.Input([length], dtype="int32", name=name) for name in names)
    same_document = ops.equal(segments[:, :, None], segments[:, None])
    x = layers.Embedding(vocab_size, width)(tokens) + layers.Embedding(length, width)(positions)
    for _ in range(depth):
        normal = layers.LayerNormalization()(x)
        attention = layers.MultiHeadAttention(2, width // 2)
        x += attention(normal, normal, attention_mask=same_document, use_causal_mask=True)
        x += layers.Dense(width)(layers.Dense(4 * width, "gelu")(layers.LayerNormalization()(x)))
    logits = layers.Dense(vocab_size)(layers.LayerNormalization()(x))
    model = keras.Model({"tokens": tokens, "position_ids": positions, "segment_ids": segments}, logits)
    # The default reduction would count the masked positions too.
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True, reduction="mean_with_sample_weight")
    model.compile(keras.optimizers.Adam(3e-3), loss)
    return model


def main(config: str, vocab_size: int) -> dict[str, list[float]]:
    warnings.filterwarnings("ignore", ".*Ignored fields: 'example_mask'")  # The loss mask covers it.
    loaders = tfpipe.from_config(config, batch_size=8)
    model = transformer(vocab_size, loaders.train.task.sequence_length)
    validation = loaders.validation and loaders.validation.dataset(as_supervised=True)
    batches = loaders.train.dataset(as_supervised=True)
    return model.fit(batches, epochs=3, steps_per_epoch=30, validation_data=validation, shuffle=False).history


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
