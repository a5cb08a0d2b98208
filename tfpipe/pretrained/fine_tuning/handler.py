"""How `api.py` reaches a pretrained summariser. Its data is that of any other."""

import importlib.util
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfpipe.core.errors import ConfigError, import_extra
from tfpipe.core.storage import PathLike
from tfpipe.pretrained.fine_tuning.settings import SCHEME, FineTuningSettings, full_name
from tfpipe.summarize.handler import SummaryHandler
from tfpipe.training.run import Run, is_run

if TYPE_CHECKING:
    from tfpipe.training.recipe import Recipe


class FineTuningHandler(SummaryHandler):
    model_kind, models, settings = "a pretrained model", (), FineTuningSettings

    def names_model(self, name: object) -> bool:
        """Whether it is hf:NAME, or a folder that `save_pretrained` wrote."""
        if not isinstance(name, str | os.PathLike):
            return False
        folder = Path(os.path.expanduser(name))
        return str(name).startswith(SCHEME) or ((folder / "config.json").is_file() and not is_run(folder))

    def untrained(self, name: PathLike) -> Run:
        """Returns what stands for a run of a model as it was published."""
        return Run(Path(name), data="", task={}, decoding={}, training={"model": full_name(str(name))})

    def choose_backend(self, to_train: bool) -> None:
        """Keras settles on one when it is imported. Only training needs it to be the model's own, PyTorch."""
        for module in ("torch", "transformers"):
            if not importlib.util.find_spec(module):
                import_extra(module, "pretrained", "A pretrained model")
        if "keras" not in sys.modules:
            os.environ["KERAS_BACKEND"] = "torch"
        elif to_train and (backend := sys.modules["keras"].backend.backend()) != "torch":
            raise ConfigError(
                f"A pretrained model trains on PyTorch, and Keras has already started on {backend}.\n"
                "Set KERAS_BACKEND=torch before Python starts, or use the command `tfpipe train`."
            )

    def recipe(self) -> type["Recipe"]:
        from tfpipe.pretrained.fine_tuning.recipe import FineTuning

        return FineTuning

    def own_run(self, run: Run) -> Run | None:
        return run if str(run.training.get("model")).startswith(SCHEME) else None

    def data_to_score(self, run: Run, split: str) -> str:
        if not run.data:
            raise ConfigError(f"{run.folder} has no data of its own.\nGive some with --data.")
        return super().data_to_score(run, split)

    def predictor(self, model: Any, task: Any, options: Mapping[str, Any]) -> Any:
        if not hasattr(model, "generation_config"):
            return None
        from tfpipe.pretrained.fine_tuning.predictor import predictor_of

        return predictor_of(model, task, options)
