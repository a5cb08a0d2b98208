"""The slow side sleeps far longer than the other can take, so no verdict hangs on the machine's speed."""

import time

import keras
import pytest
import tensorflow as tf

import tfpipe
from tests.support import make_vocab, pairs
from tfpipe.training import trace
from tfpipe.training.diagnosis import diagnose


def pause(seconds):
    return tf.numpy_function(lambda: time.sleep(seconds) or 0.0, [], tf.float64)


class Sleeper(keras.Model):
    def __init__(self, seconds):
        super().__init__()
        self.seconds, self.built = seconds, True
        self.compile()

    def train_step(self, batch):
        return {"loss": pause(self.seconds)}


def slowed(dataset, seconds):
    return dataset.map(lambda batch: batch | {"pause": tf.reshape(pause(seconds), [1])})


@pytest.fixture(scope="module")
def loader(tmp_path_factory):
    task = tfpipe.Summarize(make_vocab(tmp_path_factory.mktemp("profile"), "ab"))
    return tfpipe.Loader(tfpipe.read(pairs(("a x b", "x")) * 8), task, batch_size=4, epochs=None)


@pytest.mark.parametrize(
    ("input_seconds", "model_seconds", "verdict", "advice"),
    [(0.3, 0, "input-bound", "tfpipe prepare"), (0, 0.3, "model-bound", "would not help")],
)
@pytest.mark.slow
def test_the_verdict(tmp_path, loader, input_seconds, model_seconds, verdict, advice):
    diagnosis = diagnose(
        Sleeper(model_seconds), loader, slowed(loader.dataset(), input_seconds), tmp_path, 3, "--length"
    )
    assert (diagnosis.verdict, advice in diagnosis.advice) == (verdict, True)
    assert tuple(diagnosis.stage_seconds) == tuple(stage for stage in trace.STAGES if stage != "unpack")


@pytest.mark.slow
def test_stored_ids_are_advised_for_word_shapes_too(tmp_path, loader):
    task = tfpipe.Summarize(loader.task.vocab, word_shapes=True)
    shaped = tfpipe.Loader(loader.source, task, batch_size=4, epochs=None)
    assert (
        "tfpipe prepare"
        in diagnose(Sleeper(0), shaped, slowed(shaped.dataset(), 0.3), tmp_path, 3, "--length").advice
    )


@pytest.mark.parametrize("input_is_slow", [True, False])
@pytest.mark.slow_after_first
def test_the_callback_finds_steps_and_waits_in_its_profile(tmp_path, loader, input_is_slow):
    profile = tfpipe.callbacks.Profile(tmp_path, first=1, steps=9)
    dataset = slowed(loader.dataset(), 0.3 * input_is_slow)
    Sleeper(0.3 * (not input_is_slow)).fit(
        dataset, steps_per_epoch=4, callbacks=[profile], shuffle=False, verbose=0
    )
    assert round(profile.input_wait_fraction) == input_is_slow
