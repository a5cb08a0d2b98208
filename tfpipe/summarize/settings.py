"""The settings of `tfpipe train` for summarisers."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np

from tfpipe.core.checks import Flag, Natural, Positive, Rate, Text, real
from tfpipe.core.errors import ConfigError
from tfpipe.core.storage import absolute
from tfpipe.training.run import Run
from tfpipe.training.settings import Settings, VocabSettings, setting

SUMMARISER = "pointer-generator"
FOR_SHARDS = ("val", "vocab", "tokenizer", "source_field", "target_field", "shuffle_megabytes")


@dataclass(frozen=True)
class PairSettings(Settings):
    """Those of any summariser. Lengths count a pointer-generator's words, and a pretrained model's tokens."""

    val: Text | None = setting("For files: the records to choose the best model by.", "free")
    source_field: Text | None = setting("For files: the article's field. Usual names are found.")
    target_field: Text | None = setting("For files: the same for the summary.")
    shuffle_megabytes: Positive | None = setting("For files: the data that is shuffled at once.", "free")
    max_enc_steps: Positive | None = setting("The words or tokens kept of an article.")
    max_dec_steps: Positive | None = setting("The same of an abstract.")
    label_smoothing: Rate | None = setting("The share of the loss spread over the vocabulary.")
    beams: Positive | None = setting("The hypotheses kept. 1 is greedy.", "decoding")
    min_length: Natural | None = setting("The fewest words or tokens in a summary.", "decoding")
    max_length: Positive | None = setting("The most words or tokens in a summary.", "decoding")
    length_penalty: Annotated[float, real(below=10)] | None = setting(
        "Divide log probabilities by the length to this power.", "decoding"
    )
    no_repeat_ngram: Natural | None = setting(
        "If not 0, no run of this many words or tokens appears twice.", "decoding"
    )

    @property
    def inputs(self) -> list[str]:
        return [*super().inputs, *filter(None, [self.val])]

    def with_absolute_paths(self) -> Self:
        return replace(self, val=self.val and absolute(self.val))


@dataclass(frozen=True)
class SummarySettings(PairSettings, VocabSettings):
    """The pointer-generator's."""

    preset: Literal["small", "paper"] | None = setting("small, the default, suits a laptop's CPU.")
    vocab: Text | None = setting("For files: a vocabulary file, instead of counting one.", "free")
    tokenizer: Text | None = setting("For files: as for `tfpipe prepare`.")
    xla: Flag | None = setting("Compile the step, on one device, for a few fixed shapes.")
    grow_at: Text | None = setting(
        "Steps, as in 1000,3000, at which both lengths double, up to their limits."
    )
    pointer: Flag | None = setting("Copy words from the article.", "shape")
    coverage: Flag | None = setting("Turn coverage on, also in a run that has trained without.", "free")
    coverage_from: Natural | None = setting("Turn it on after this many steps.", "free")
    tie_embeddings: Flag | None = setting("Use the embedding as the output layer too.", "shape")
    cues: Flag | None = setting("Show the model each word's case and repeats.", "shape")
    salience: Flag | None = setting("Also learn which words a summary takes, for --consensus.", "shape")
    word_dropout: Rate | None = setting("The share of an article's words that must be copied.")
    coverage_penalty: Annotated[float, real()] | None = setting(
        "The cost of attending to a word again.", "decoding"
    )
    consensus: Flag | None = setting("Choose the beam that agrees most with the others.", "decoding")

    def __post_init__(self) -> None:
        if isinstance(self.grow_at, list | int):  # As YAML reads it.
            object.__setattr__(self, "grow_at", ",".join(map(str, np.ravel(self.grow_at))))
        super().__post_init__()
        are_numbers = all(step.strip().isdecimal() for step in (self.grow_at or "1").split(","))
        if not are_numbers or self.growth != sorted(set(self.growth) - {0}):
            raise ConfigError(f"--grow-at takes rising steps, as in 1000,3000, not {self.grow_at!r}.")
        if self.coverage is False and self.coverage_from:
            raise ConfigError("--coverage-from contradicts --no-coverage.")

    @property
    def growth(self) -> list[int]:
        return [int(step) for step in self.grow_at.split(",")] if self.grow_at else []

    @property
    def inputs(self) -> list[str]:
        return [*super().inputs, *filter(None, [self.vocab])]

    def with_absolute_paths(self) -> Self:
        return replace(super().with_absolute_paths(), vocab=self.vocab and absolute(self.vocab))

    def fine_tuning(self, earlier: Self, folder: Path) -> Self:
        if self.vocab or self.tokenizer:
            raise ConfigError("--init-from brings its own vocabulary. Leave --vocab and --tokenizer out.")
        settings = super().fine_tuning(earlier, folder)
        if earlier.coverage and self.coverage is False:
            raise ConfigError(f"The model of {folder} has coverage, which cannot be taken out.")
        return settings.over({"preset": earlier.preset, "coverage": earlier.coverage or None})

    def resuming(self, earlier: Self, run: Run, step: int) -> Self:
        if earlier.coverage and (earlier.coverage_from or 0) < step:
            self._require_resumable({"coverage": True, "coverage_from": earlier.coverage_from or 0}, run)
        elif self.coverage or self.coverage_from is not None:
            if self.coverage_from is not None and self.coverage_from < step:
                raise ConfigError(
                    f"{run.folder} is at step {step:,}.\nRaise --coverage-from, or give --coverage."
                )
            earlier = replace(earlier, coverage=True, coverage_from=step)
        return super().resuming(earlier, run, step)

    def keeps_vocabulary(self, earlier: Self) -> bool:
        """Another --vocab is read, and then compared with the run's."""
        return self.vocab in (None, earlier.vocab)

    def _implied(self) -> dict[str, Any]:
        implied = super()._implied()
        if self.coverage_from is not None:
            implied["coverage"] = True
        if self.coverage is False:
            implied["coverage_from"] = None
        return implied


def from_version_1(run: Run) -> Run:
    """Spells out the preset that a run of version 1 named, as it was then."""
    training = run.training
    meant = {
        "small": {"vocab_size": 5000, "min_word_count": 10, "emb_dim": 96, "hidden_dim": 96, "dropout": 0.3},
        "paper": {
            "vocab_size": 50_000,
            "min_word_count": 0,
            "emb_dim": 128,
            "hidden_dim": 256,
            "dropout": 0.0,
        },
    }
    settings = {
        **training,
        **run.task,
        **meant[training["preset"]],
        "model": "pointer-generator",
        "optimizer": training["optimizer"]["class_name"].lower(),
        "learning_rate": training["optimizer"]["config"]["learning_rate"],
        "average_weights": training["preset"] == "small",
        "clip_norm": 2.0,
        "keep_best": "loss",
        "pointer": True,
        **dict.fromkeys(("warmup_steps", "word_dropout", "label_smoothing", "weight_decay"), 0),
        "precision": "float32",
        "accumulate": 1,
        **dict.fromkeys(("coverage", "tie_embeddings", "xla", "freeze_embeddings"), False),
        **dict.fromkeys(("grow_at", "init_from", "embeddings")),
    }
    return replace(run, training=settings, decoding={"consensus": False, "no_repeat_ngram": 0} | run.decoding)
