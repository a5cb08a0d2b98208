"""The settings of `tfpipe train` that all models have. Each is a flag, a YAML key and a line of run.json."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from tfpipe.core.checks import Flag, Natural, Positive, Rate, Text, check_fields, flag, real
from tfpipe.core.errors import ConfigError, suggestion
from tfpipe.core.ports import VocabSize
from tfpipe.core.storage import PathLike
from tfpipe.training.run import Run

COMMON = {
    "seed": 0,
    "keep_best": "score",
    "scored_records": 1000,
    "checkpoint_every": 200,
    "batch_size": 32,
    "accumulate": 1,
    "batching": "window",
    "precision": "float32",
    "optimizer": "adam",
    "warmup_steps": 0,
    "clip_norm": 2.0,
    "clip_value": 0.0,
    "weight_decay": 0.0,
    "average_weights": True,
}


def setting(help: str, kind: str = "fixed") -> Any:
    """`kind` says when it may change.

    A "limit" is given anew each time. A "free" or "decoding" setting may change on resuming; a "fixed" one
    only in fine-tuning; and one of "shape" never.
    """
    return dataclasses.field(default=None, metadata={"help": help, "kind": kind})


@dataclass(frozen=True)
class Settings:
    """A task's subclass adds its own. What is None follows the run that is resumed, or else a preset."""

    model: Text | None = setting("By default the one that suits the data.", "shape")
    init_from: Text | None = setting("Fine-tune the model of this run, with its vocabulary.")
    seed: Natural | None = setting("Decides the order and the first weights.")
    weight_field: Text | None = setting("The field with each record's weight in the loss.")
    epochs: Positive | None = setting("Stop after this many epochs.", "limit")
    steps: Positive | None = setting("Stop after this many batches.", "limit")
    minutes: Annotated[float, real(1e-09)] | None = setting("Stop after this long.", "limit")
    patience: Positive | None = setting("Stop after this many epochs with no better model.", "limit")
    keep_best: Literal["score", "loss"] | None = setting(
        "Choose the model by ROUGE or accuracy, or by its loss."
    )
    scored_records: Positive | None = setting("The most val records to score each epoch.")
    checkpoint_every: Positive | None = setting("The steps between checkpoints.", "free")
    batch_size: Positive | None = setting("The records in a step.")
    accumulate: Positive | None = setting("Update the weights once in this many steps.")
    batching: Literal["window", "bucket"] | None = setting("window is the faster.")
    service: Text | None = setting("Have the tf.data service at this HOST:PORT encode.", "limit")
    precision: Literal["float32", "mixed_float16", "mixed_bfloat16"] | None = setting(
        "Mixed ones suit a GPU."
    )
    optimizer: Literal["adam", "adagrad", "sgd"] | None = setting("With Keras's defaults.")
    learning_rate: Annotated[float, real(1e-12)] | None = setting("With warm-up, its peak.")
    warmup_steps: Natural | None = setting("If not 0, the rate rises this long, then falls as 1/sqrt(step).")
    clip_norm: Annotated[float, real()] | None = setting(
        "The greatest norm of the gradient. 0 does not clip."
    )
    clip_value: Annotated[float, real()] | None = setting(
        "If not 0, clip each element of the gradient instead, to this size."
    )
    weight_decay: Annotated[float, real()] | None = setting("L2 regularisation, as decoupled weight decay.")
    average_weights: Flag | None = setting("Validate and save a running average of the weights.")
    dropout: Rate | None = setting("Its rate.")

    def __post_init__(self) -> None:
        check_fields(self, flag)
        if self.clip_norm and self.clip_value:
            raise ConfigError("The gradient is clipped by --clip-norm or by --clip-value. Give one of them.")

    @classmethod
    def of_run(cls, run: Run) -> Self:
        return run.call(cls, **run.training | run.decoding)

    @classmethod
    def names(cls, *kinds: str) -> list[str]:
        return [field.name for field in dataclasses.fields(cls) if field.metadata["kind"] in kinds]

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def of_kind(self, *kinds: str) -> dict[str, Any]:
        """Returns those of these kinds that are given."""
        return {name: value for name, value in self.given.items() if name in self.names(*kinds)}

    def over(self, defaults: Mapping[str, Any]) -> Self:
        return type(self)(**{**defaults, **self._implied(), **self.given})

    @property
    def inputs(self) -> list[str]:
        """The files that they name."""
        return []

    def with_absolute_paths(self) -> Self:
        """Returns them as a run stores them, which may be resumed from another folder."""
        return self

    def fine_tuning(self, earlier: Self, folder: Path) -> Self:
        """Returns them for a run that starts from the model in `folder`, which had the `earlier` ones."""
        shape = {name: getattr(earlier, name) for name in self.names("shape")}
        self._require_same(shape, f"The model of {folder} has its own shape", "Leave those settings out.")
        return self.over(shape)

    def resuming(self, earlier: Self, run: Run, step: int) -> Self:
        """Returns them for going on with a run that had the `earlier` ones."""
        kept = {name: value for name, value in vars(earlier).items() if name not in self.names("limit")}
        self._require_resumable(
            {name: kept[name] for name in self.names("fixed", "shape") if name in run.training}, run
        )
        return self.over(kept)

    def keeps_vocabulary(self, earlier: Self) -> bool:
        """Whether a resumed run takes its own vocabulary, whatever the data now holds."""
        return True

    def _implied(self) -> dict[str, Any]:
        """The values that the given settings imply for others."""
        if self.clip_value:
            return {"clip_norm": 0.0}
        return {"clip_value": 0.0} if self.clip_norm else {}

    def _require_resumable(self, fixed: Mapping[str, Any], run: Run) -> None:
        refusal = f"The run in {run.folder} cannot be resumed with other settings"
        self._require_same(
            fixed, refusal, "Change them back, or fine-tune in another folder with --init-from."
        )

    def _require_same(self, earlier: Mapping[str, Any], refusal: str, fix: str) -> None:
        changes = [
            f"\n  {name} was {earlier[name]}, and is now {value}"
            for name, value in self.given.items()
            if earlier.get(name, value) != value
        ]
        if changes:
            raise ConfigError(f"{refusal}:{''.join(changes)}\n{fix}")


@dataclass(frozen=True)
class VocabSettings(Settings):
    """Those of a model that is made anew, on a vocabulary of its own."""

    vocab_size: VocabSize | None = setting("The most ids.", "shape")
    min_word_count: Natural | None = setting("Rarer words stay unknown.", "shape")
    emb_dim: Positive | None = setting("The width of an embedding.", "shape")
    hidden_dim: Positive | None = setting("The units of an LSTM.", "shape")
    embeddings: Text | None = setting("Start from this GloVe or word2vec text file.", "shape")
    freeze_embeddings: Flag | None = setting("Do not train that file's vectors.", "shape")

    @property
    def inputs(self) -> list[str]:
        return [*super().inputs, *filter(None, [self.embeddings])]


def settings_in(path: PathLike, stored: Mapping[Any, Any], known: Mapping[str, Any]) -> dict[str, Any]:
    """Spells the keys and values of a YAML file as the `known` fields have them."""
    values = {str(name).replace("-", "_"): value for name, value in stored.items()}
    for name, value in values.items():
        if name not in known:
            raise ConfigError(f"{path}: there is no setting {name}.{suggestion(name, known)}")
        if isinstance(value, float) and value.is_integer():  # Such as 2e4.
            values[name] = int(value)
    return values
