from functools import partial

import keras
import numpy as np
import pytest

import tfpipe
from tests.support import jack, tfpipe_process


@keras.saving.register_keras_serializable("tests")
class LargestReader(tfpipe.models.ChoiceReader):
    def __init__(self, vocab_size, *, width=32, **options):
        self.width = width
        super().__init__(vocab_size, **options)

    def make_encoder(self):
        self.mix = keras.layers.Dense(self.width, "tanh")
        return self.width

    def summarise(self, batch, training):
        texts = (self.embed(batch, name, training) for name in ("support", "question"))
        return tuple(
            keras.ops.max(keras.ops.where(live[..., None], self.mix(x), -1.0), 1) for x, live in texts
        )


@pytest.fixture
def prepared(cli, tmp_path):
    labelled = [("good", "yes"), ("bad", "no")] * 8
    path = jack(tmp_path / "a", *({"questions": {"question": q, "answers": a}} for q, a in labelled))
    cli("prepare", "--train", path, "--out", tmp_path / "data")
    return tmp_path / "data"


@pytest.mark.slow
def test_it_is_trained_resumed_saved_and_used_as_ours_are(cli, prepared, tmp_path):
    settings = {"model": LargestReader, "batch_size": 4, "learning_rate": 0.03}
    for run, steps in (("whole", 24), ("broken", 8), ("broken", 24)):
        tfpipe.train(prepared, tmp_path / run, steps=steps, **settings)
    whole, broken = (tfpipe.Predictor.load(tmp_path / run) for run in ("whole", "broken"))
    assert (type(whole.model), whole([{"question": "bad"}, {"question": "good"}])) == (
        LargestReader,
        ["no", "yes"],
    )
    for found, expected in zip(broken.model.get_weights(), whole.model.get_weights(), strict=True):
        np.testing.assert_array_equal(found, expected)
    assert "Pass that class" in cli("train", prepared, "--out", tmp_path / "whole", status=2).err
    assert "import that class" in tfpipe_process("answer", tmp_path / "whole", "--question", "bad").stderr


def test_clipping_by_value_bounds_each_weights_step(prepared, tmp_path):
    settings = {"optimizer": "sgd", "learning_rate": 1.0, "average_weights": False, "dropout": 0.0}
    tfpipe.train(
        prepared,
        tmp_path / "run",
        model=partial(LargestReader, width=5),
        steps=1,
        clip_value=1e-4,
        **settings,
    )
    model = tfpipe.Predictor.load(tmp_path / "run").model
    assert model.mix.units == 5
    assert np.abs(model.mix.bias.numpy()).max() == pytest.approx(1e-4)  # It started at 0.


def test_mistakes(prepared, tmp_path):
    class Unregistered(LargestReader):
        def __init__(self, vocab_size, lost=1):
            super().__init__(vocab_size)

    assert [reader.get_config().get("lost", 1) for reader in (Unregistered(9, 3), Unregistered(9))] == [3, 1]
    for settings, message in [
        ({"model": Unregistered}, "register_keras_serializable"),
        ({"model": LargestReader(9)}, "subclass of ChoiceReader"),
        ({"model": partial(LargestReader, dropout=0.1)}, "dropout is a setting of the run"),
        ({"epoch": 1}, "Did you mean epochs"),
    ]:
        with pytest.raises(tfpipe.ConfigError, match=message):
            tfpipe.train(prepared, tmp_path / "run", **settings)
