"""A SavedModel that holds all of a predictor: tokenizer, vocabulary, weights and search."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import keras
import tensorflow as tf

from tfpipe.core.errors import ConfigError
from tfpipe.core.storage import atomic_folder
from tfpipe.data.task import Tensors
from tfpipe.text.vocab import Vocab
from tfpipe.training.layers.backend import BACKEND
from tfpipe.training.layers.bidirectional import stock_lstms

_FILLERS = {"summary": "", "truncated": False}


def export(
    summaries: Callable[[tf.Tensor], Tensors],
    model: keras.Model,
    vocab: Vocab,
    batch_size: int,
    folder: Path,
) -> None:
    if BACKEND != "tensorflow":
        raise ConfigError(
            f"A SavedModel is TensorFlow's, and Keras is running on {BACKEND}.\n"
            "Save the model and open it with KERAS_BACKEND=tensorflow, or use `tfpipe export`."
        )

    def serve(text: tf.Tensor) -> Tensors:
        """A batch at a time, so that memory does not grow with the request."""

        text = tf.strings.unicode_transcode(text, "UTF-8", "UTF-8")  # Replaces invalid bytes.

        def batch_from(start: tf.Tensor) -> Tensors:
            made = summaries(text[start : start + batch_size])
            filler = [[0, batch_size - tf.size(made["summary"])]]
            return {name: tf.pad(made[name], filler, constant_values=it) for name, it in _FILLERS.items()}

        starts = tf.range(0, tf.size(text), batch_size)
        specs = {name: tf.TensorSpec([batch_size], tf.constant(it).dtype) for name, it in _FILLERS.items()}
        batches = tf.map_fn(batch_from, starts, fn_output_signature=specs, parallel_iterations=1)
        return {name: tf.reshape(values, [-1])[: tf.size(text)] for name, values in batches.items()}

    module = tf.Module()
    module.weights_used = [weight.value for weight in model.weights]
    module.tables = vocab.tables
    module.serve = tf.function(serve, [tf.TensorSpec([None], tf.string, "text")], autograph=False)
    with atomic_folder(folder) as draft, _without_cudnn(model):
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(module, draft, {"serving_default": module.serve}, options)


@contextmanager
def _without_cudnn(model: keras.Model) -> Iterator[None]:
    """Traced beside a GPU, an LSTM would use an operation that a CPU server cannot run."""
    before = {lstm: lstm.use_cudnn for lstm in stock_lstms(model)}
    try:
        for lstm in before:
            lstm.use_cudnn = False
        yield
    finally:
        for lstm, choice in before.items():
            lstm.use_cudnn = choice
