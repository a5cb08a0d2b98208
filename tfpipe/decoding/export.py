"""A SavedModel that holds all of a predictor: tokenizer, vocabulary, weights and search."""

from collections.abc import Callable
from pathlib import Path

import keras
import tensorflow as tf

from tfpipe.storage import atomic_folder
from tfpipe.text.vocab import Vocab


def export(
    summaries: Callable[[tf.Tensor], tf.Tensor], model: keras.Model, vocab: Vocab, folder: Path
) -> None:
    def serve(text: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"summary": summaries(text)}

    module = tf.Module()
    module.weights_used, module.table = [weight.value for weight in model.weights], vocab.table
    module.serve = tf.function(serve, [tf.TensorSpec([None], tf.string, "text")], autograph=False)
    with atomic_folder(folder) as draft:
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(module, draft, {"serving_default": module.serve}, options)
