import math
from types import SimpleNamespace

import pytest

from tfpipe.callbacks.keep_best import KeepBest


@pytest.mark.parametrize(
    ("epochs", "kept"),
    [
        ([{"loss": 1, "val_loss": value} for value in (3, 1, 2, math.nan)], 1),
        ([{"loss": value} for value in (1, 2, math.nan)], 1),
    ],
)
def test_which_model_is_kept(tmp_path, epochs, kept):
    callback = KeepBest(tmp_path / "model.keras")
    for epoch, logs in enumerate(epochs):
        callback._model = SimpleNamespace(
            get_weights=list, save=lambda path, epoch=epoch: path.write_text(str(epoch))
        )
        callback.on_epoch_end(epoch, logs)
    assert callback.epoch == int((tmp_path / "model.keras").read_text()) == kept
