"""A user's own Keras model, trained with `as_supervised=True`, writes summaries."""

import keras
import numpy as np
import pytest

import tfpipe
from tests.support import arrays, encode, make_vocab

pytestmark = pytest.mark.any_backend
ARTICLES = ["a b c", "d", "c c b a d zoë"]


def make_model(size, activation=None):
    keras.utils.set_random_seed(3)
    inputs = {name: keras.Input([None], dtype="int32", name=name) for name in ("enc_batch", "dec_batch")}
    embed = keras.layers.Embedding(size, 8, embeddings_initializer=keras.initializers.RandomNormal(0, 2))
    states = keras.ops.cumsum(embed(inputs["dec_batch"]), 1) + embed(inputs["enc_batch"][:, :1])
    return keras.Model(inputs, keras.layers.Dense(size, activation)(keras.ops.sin(states)))


def greedy(model, task, article):
    """By the training path, a word at a time."""
    words = []
    while len(words) < task.max_dec_steps:
        batch = encode(task, (article, " ".join(words)))
        scores = arrays({"all": model({name: batch[name].numpy() for name in model.input})})["all"][0, -1]
        choices = {"": scores[task.vocab.stop_id] if words else -np.inf} | dict(
            zip("abcd", scores[4:], strict=False)
        )
        if not (word := max(choices, key=choices.get)):
            break
        words.append(word)
    return " ".join(words)


@pytest.mark.parametrize(("activation", "spare_ids"), [(None, 0), ("softmax", 3)])
@pytest.mark.slow_after_first
def test_one_beam_is_the_greedy_search_of_logits_or_of_probabilities(tmp_path, activation, spare_ids):
    task = tfpipe.Summarize(make_vocab(tmp_path, "abcd"), max_dec_steps=5, pointer_gen=False)
    model = make_model(8 + spare_ids, activation)
    expected = [greedy(model, task, article) for article in ARTICLES]
    assert tfpipe.Predictor(model, task, beams=1)([*ARTICLES, ""]) == [*expected, ""]
    assert len(set(expected)) > 1


def test_what_such_a_model_cannot_do_is_refused(tmp_path):
    task = tfpipe.Summarize(make_vocab(tmp_path, "abcdefg"), pointer_gen=False)
    with pytest.raises(tfpipe.ConfigError, match="11 ids"):
        tfpipe.Predictor(make_model(8), task)(["a"])
    with pytest.raises(tfpipe.ConfigError, match="explain"):
        tfpipe.Predictor(make_model(11), task).explain(["a"])
    with pytest.raises(tfpipe.ConfigError, match="coverage_penalty"):
        tfpipe.Predictor(make_model(11), task, coverage_penalty=1)
