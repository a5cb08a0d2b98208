"""The settings of `tfpipe train` for a pretrained model, and how one is named."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from tfpipe.core.checks import Text
from tfpipe.summarize.settings import PairSettings
from tfpipe.training.settings import setting

SCHEME = "hf:"


@dataclass(frozen=True)
class FineTuningSettings(PairSettings):
    prefix: Text | None = setting("The text before each article. By default the model's own, if it has one.")

    def with_absolute_paths(self) -> Self:
        return replace(super().with_absolute_paths(), model=self.model and full_name(self.model))


def full_name(model: str) -> str:
    """One spelling for a model, which holds in any working directory."""
    name = model.removeprefix(SCHEME)
    folder = Path(os.path.expanduser(name))
    return SCHEME + (str(folder.resolve()) if name and folder.is_dir() else name)
