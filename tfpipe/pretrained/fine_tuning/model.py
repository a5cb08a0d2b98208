"""A model of `transformers` inside a Keras model, so that `fit` and our callbacks train it."""

import shutil
from pathlib import Path
from typing import Any

import keras

from tfpipe.core.ports import Port
from tfpipe.core.storage import atomic_folder
from tfpipe.pretrained.fine_tuning.network import safetensors, torch, without_chatter
from tfpipe.pretrained.text_to_text import IGNORED
from tfpipe.training.callbacks.keep_best import KeepBest
from tfpipe.training.layers.backend import Tensor
from tfpipe.training.model import Batch, Model

_INPUTS = ("input_ids", "attention_mask", "labels")
_HALF_TYPES = {"mixed_float16": torch.float16, "mixed_bfloat16": torch.bfloat16}


class FineTuned(Model):
    """Its Keras weights are the network's own parameters."""

    gives = ()

    def __init__(
        self, network: Any, needs: tuple[Port, ...], label_smoothing: float, seed: int, dtype: str
    ) -> None:
        super().__init__(["loss"], dtype=dtype)
        self.needs, self._label_smoothing = needs, label_smoothing
        self.wrapper = keras.layers.TorchModuleWrapper(network)
        self._seeds = keras.random.SeedGenerator(seed)
        self.built = True

    @property
    def network(self) -> Any:
        return self.wrapper.module

    @property
    def fingerprint(self) -> dict[str, Any]:
        """The run's settings say it all."""
        return {}

    def call(self, batch: Batch, training: bool = False) -> dict[str, Tensor]:
        if training:  # Dropout draws from PyTorch's own generator, which no checkpoint holds.
            torch.manual_seed(int(keras.random.randint((), 0, 2**31 - 1, seed=self._seeds)))
        inputs = {name: batch[name].long() for name in _INPUTS}  # Keras has narrowed them.
        labels, half = inputs["labels"], _HALF_TYPES.get(self.dtype_policy.name)
        with torch.autocast(labels.device.type, half, enabled=half is not None):
            logits = self.network.train(training)(**inputs, use_cache=False).logits
        losses = torch.nn.functional.cross_entropy(
            logits.flatten(0, 1).float(),
            labels.flatten(),
            reduction="none",
            ignore_index=IGNORED,
            label_smoothing=self._label_smoothing if training else 0.0,
        )
        return {"loss": losses.view_as(labels)}

    def terms(self, batch: Batch, outputs: Batch) -> tuple[dict[str, Tensor], Tensor]:
        return {"loss": outputs["loss"]}, batch["label_mask"]


class KeepPretrained(KeepBest):
    """Saves the best model as a folder that `transformers` opens."""

    _suffixes = ("",)

    def __init__(self, path: Path, tokenizer: Any, monitor: str | None, **options: Any) -> None:
        super().__init__(path, monitor, **options)
        self._tokenizer = tokenizer

    @property
    def is_saved_whole(self) -> bool:
        try:
            return bool([safetensors.safe_open(path, "pt") for path in self.path.glob("*.safetensors")])
        except safetensors.SafetensorError:
            return False

    def _save(self) -> None:
        with atomic_folder(self.path, replace=True) as draft, without_chatter():
            self.model.network.save_pretrained(draft)
            self._tokenizer.save_pretrained(draft)
            for weights in draft.glob("*.safetensors"):  # Their library lets only the owner read them.
                shutil.copymode(draft / "config.json", weights)
