import math
from types import SimpleNamespace

import pytest

import tfpipe
from tfpipe.training.callbacks.keep_best import KeepBest

pytestmark = pytest.mark.any_backend


@pytest.mark.parametrize(
    ("monitor", "epochs", "kept"),
    [
        ("val_loss", [{"loss": 1, "val_loss": value} for value in (3, 1, 2, math.nan)], 1),
        (None, [{"loss": value} for value in (1, 2, math.nan)], 1),
        ("val_f1", [{"val_f1": f1, "val_loss": loss} for f1, loss in ((1, 1), (2, 4), (2, 3), (0, 0))], 2),
    ],
)
def test_which_model_is_kept(tmp_path, monitor, epochs, kept):
    callback = KeepBest(tmp_path / "model.keras", monitor)
    for epoch, logs in enumerate(epochs):
        callback._model = SimpleNamespace(
            get_weights=list, save=lambda path, epoch=epoch: path.write_text(str(epoch))
        )
        callback.on_epoch_end(epoch, logs)
    assert callback.epoch == int((tmp_path / "model.keras").read_text()) == kept


def test_a_name_that_keras_would_refuse_is_refused_at_once(tmp_path):
    with pytest.raises(tfpipe.ConfigError, match=r"best.\nEnd the name with \.keras"):
        tfpipe.callbacks.KeepBest(tmp_path / "best")
