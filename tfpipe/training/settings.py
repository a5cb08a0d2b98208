"""Every setting of `tfpipe train`, declared once for its flag, its YAML key and the run's record."""

import dataclasses
import math
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from tfpipe.errors import ConfigError, check_choice, check_flag, check_integer, check_number, suggestion
from tfpipe.storage import PathLike, read_settings

SUMMARISER = "pointer-generator"


def _setting(
    help: str, *, least: float = 0, below: float = math.inf, only: str = "", kind: str = "fixed"
) -> Any:
    """`only` is "summaries" or "answers". `kind` says when a setting may change.

    A "limit" is given anew each time. A "free" or "decoding" setting may change on resuming; a "fixed" one
    only in fine-tuning; and one of "shape" never.
    """
    metadata = {"help": help, "least": least, "below": below, "only": only, "kind": kind}
    return dataclasses.field(default=None, metadata=metadata)


def _summaries(help: str, **options: Any) -> Any:
    return _setting(help, only="summaries", **options)


def _decoding(help: str, **options: Any) -> Any:
    return _summaries(help, kind="decoding", **options)


@dataclass(frozen=True)
class Settings:
    """What is None follows the run that is resumed, or else the preset and the data."""

    model: Literal["pointer-generator", "bow", "conditional", "attentive", "word-by-word", "span"] | None = (
        _setting("By default the one that suits the data.", kind="shape")
    )
    preset: Literal["small", "paper"] | None = _summaries("small, the default, suits a laptop's CPU.")
    init_from: str | None = _setting("Fine-tune the model of this run, with its vocabulary.")
    seed: int | None = _setting("Decides the order and the first weights.")

    val: str | None = _summaries("For shards: the records to choose the best model by.", kind="free")
    vocab: str | None = _summaries("For shards: a vocabulary file, instead of counting one.", kind="free")
    tokenizer: str | None = _summaries("For shards: as for `tfpipe prepare`.")
    source_field: str | None = _summaries("For shards: the article's field. Usual names are found.")
    target_field: str | None = _summaries("For shards: the same for the summary.")
    weight_field: str | None = _setting("The field with each record's weight in the loss.")

    epochs: int | None = _setting("Stop after this many epochs.", least=1, kind="limit")
    steps: int | None = _setting("Stop after this many batches.", least=1, kind="limit")
    minutes: float | None = _setting("Stop after this long.", least=1e-9, kind="limit")
    patience: int | None = _setting(
        "Stop after this many epochs with no better model.", least=1, kind="limit"
    )
    keep_best: Literal["score", "loss"] | None = _setting(
        "Choose the model by ROUGE or accuracy, or by its loss."
    )
    scored_records: int | None = _setting("The most val records to score each epoch.", least=1)
    checkpoint_every: int | None = _setting("The steps between checkpoints.", least=1, kind="free")

    batch_size: int | None = _setting("The records in a step.", least=1)
    accumulate: int | None = _setting("Update the weights once in this many steps.", least=1)
    batching: Literal["window", "bucket"] | None = _setting("window is the faster.")
    service: str | None = _setting("Have the tf.data service at this HOST:PORT encode.", kind="limit")
    precision: Literal["float32", "mixed_float16", "mixed_bfloat16"] | None = _setting(
        "Mixed ones suit a GPU."
    )
    xla: bool | None = _summaries("Compile the step, on one device, for a few fixed shapes.")

    optimizer: Literal["adam", "adagrad", "sgd"] | None = _setting("With Keras's defaults.")
    learning_rate: float | None = _setting("With warm-up, its peak.", least=1e-12)
    warmup_steps: int | None = _setting("If not 0, the rate rises this long, then falls as 1/sqrt(step).")
    clip_norm: float | None = _setting("The greatest norm of the gradient. 0 does not clip.")
    clip_value: float | None = _setting("If not 0, clip each element of the gradient instead, to this size.")
    weight_decay: float | None = _setting("L2 regularisation, as decoupled weight decay.")
    average_weights: bool | None = _setting("Validate and save a running average of the weights.")

    vocab_size: int | None = _setting("The most ids.", least=5, kind="shape")
    min_word_count: int | None = _setting("Rarer words stay unknown.", kind="shape")
    emb_dim: int | None = _setting("The width of an embedding.", least=1, kind="shape")
    hidden_dim: int | None = _setting("The units of an LSTM.", least=1, kind="shape")
    embeddings: str | None = _setting("Start from this GloVe or word2vec text file.", kind="shape")
    freeze_embeddings: bool | None = _setting("Do not train that file's vectors.", kind="shape")
    dropout: float | None = _setting("Its rate.", below=1)
    negatives: int | None = _setting("If not 0, train on only this many wrong candidates.", only="answers")
    whole_vocab: bool | None = _setting("Make every word a candidate.", only="answers", kind="shape")
    highway: int | None = _setting("The highway layers over the embeddings.", only="answers", kind="shape")
    max_support: int | None = _setting("The tokens kept of a question's passages.", least=1, only="answers")

    max_enc_steps: int | None = _summaries("The words kept of an article.", least=1)
    max_dec_steps: int | None = _summaries("The words kept of an abstract.", least=1)
    grow_at: str | None = _summaries(
        "Steps, as in 1000,3000, at which both lengths double, up to their limits."
    )
    pointer: bool | None = _summaries("Copy words from the article.", kind="shape")
    coverage: bool | None = _summaries(
        "Turn coverage on, also in a run that has trained without.", kind="free"
    )
    coverage_from: int | None = _summaries("Turn it on after this many steps.", kind="free")
    tie_embeddings: bool | None = _summaries("Use the embedding as the output layer too.", kind="shape")
    cues: bool | None = _summaries("Show the model each word's case and repeats.", kind="shape")
    salience: bool | None = _summaries(
        "Also learn which words a summary takes, for --consensus.", kind="shape"
    )
    word_dropout: float | None = _summaries("The share of an article's words that must be copied.", below=1)
    label_smoothing: float | None = _summaries("The share of the loss spread over the vocabulary.", below=1)

    beams: int | None = _decoding("The hypotheses kept. 1 is greedy.", least=1)
    min_length: int | None = _decoding("The fewest words in a summary.")
    max_length: int | None = _decoding("The most words in a summary.", least=1)
    length_penalty: float | None = _decoding(
        "Divide log probabilities by the length to this power.", below=10
    )
    coverage_penalty: float | None = _decoding("The cost of attending to a word again.")
    no_repeat_ngram: int | None = _decoding("If not 0, no run of this many words appears twice.")
    consensus: bool | None = _decoding("Choose the beam that agrees most with the others.")

    def __post_init__(self) -> None:
        for name, value in self.given.items():
            _check(name, value)
        steps = (self.grow_at or "1").split(",")
        if not all(step.strip().isdecimal() for step in steps) or self.growth != sorted(
            set(self.growth) - {0}
        ):
            raise ConfigError(f"--grow-at takes rising steps, as in 1000,3000, not {self.grow_at!r}.")
        if self.coverage is False and self.coverage_from:
            raise ConfigError("--coverage-from contradicts --no-coverage.")
        if self.clip_norm and self.clip_value:
            raise ConfigError("The gradient is clipped by --clip-norm or by --clip-value. Give one of them.")

    @classmethod
    def read(cls, path: PathLike, has_reader: bool = False) -> "Settings":
        """Reads settings from YAML with the flags' names, or from a `run.json`."""
        stored = read_settings(path)
        if "format_version" in stored:
            from tfpipe.runs.run import Run  # It imports TensorFlow, which `--help` must not.

            run = Run.read(Path(path).expanduser())
            if run.reader and not has_reader:
                raise ConfigError(
                    f"{path} is of your own {run.reader}.\nPass that class to tfpipe.train, as model=."
                )
            stored = run.training | run.decoding
        values = {str(name).replace("-", "_"): value for name, value in stored.items()}
        for name in values.keys() - FIELDS.keys():
            raise ConfigError(f"{path}: there is no setting {name}.{suggestion(name, FIELDS)}")
        if isinstance(steps := values.get("grow_at"), list | int):
            values["grow_at"] = ",".join(map(str, steps)) if isinstance(steps, list) else str(steps)
        for name, value in values.items():
            if isinstance(value, float) and value.is_integer():  # Such as 2e4.
                values[name] = int(value) if int in typing.get_args(FIELDS[name].type) else value
        try:
            return cls(**values)
        except ConfigError as error:
            raise ConfigError(f"{path}: {error}") from None

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    @property
    def growth(self) -> list[int]:
        return [int(step) for step in self.grow_at.split(",")] if self.grow_at else []

    def of_kind(self, *kinds: str) -> dict[str, Any]:
        return {name: value for name, value in self.given.items() if FIELDS[name].metadata["kind"] in kinds}

    def over(self, defaults: Mapping[str, Any]) -> "Settings":
        implied: dict[str, Any] = {"coverage": True} if self.coverage_from is not None else {}
        implied |= {"coverage_from": None} if self.coverage is False else {}
        implied |= {"clip_norm": 0.0} if self.clip_value else {"clip_value": 0.0} if self.clip_norm else {}
        return Settings(**{**defaults, **implied, **self.given})

    def require_only(self, task: str) -> None:
        for name in self.given:
            if FIELDS[name].metadata["only"] not in ("", task):
                raise ConfigError(f"{flag(name)} is not for a model of {task}. Leave it out.")

    def require_same(self, earlier: Mapping[str, Any], refusal: str, fix: str) -> None:
        changes = [
            f"\n  {name} was {earlier[name]}, and is now {value}"
            for name, value in self.given.items()
            if earlier.get(name, value) != value
        ]
        if changes:
            raise ConfigError(f"{refusal}:{''.join(changes)}\n{fix}")


FIELDS = {field.name: field for field in dataclasses.fields(Settings)}


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _check(name: str, value: object) -> None:
    kind, limits = typing.get_args(FIELDS[name].type)[0], FIELDS[name].metadata
    if kind is bool:
        check_flag(flag(name), value)
    elif kind is int:
        check_integer(flag(name), value, limits["least"])
    elif kind is float:
        check_number(flag(name), value, limits["least"], limits["below"])
    elif choices := typing.get_args(kind):
        check_choice(flag(name), value, choices)
    elif not isinstance(value, str):
        raise ConfigError(f"{flag(name)} must be text, not {value!r}.")
