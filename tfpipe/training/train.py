"""From a corpus to a run folder, through Keras's own `fit`."""

import dataclasses
import math
import warnings
import zipfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import keras
import numpy as np

from tfpipe.callbacks.average_weights import AverageWeights
from tfpipe.callbacks.budget import Budget
from tfpipe.callbacks.keep_best import KeepBest
from tfpipe.callbacks.report import Report
from tfpipe.callbacks.resume import Resume
from tfpipe.corpus.corpus import Corpus
from tfpipe.corpus.statistics import sample
from tfpipe.errors import ConfigError, DataWarning, Error, check_integer
from tfpipe.loader.loader import Loader
from tfpipe.models import PointerGenerator
from tfpipe.progress import Progress, console
from tfpipe.runs.run import Run, claimed
from tfpipe.tasks.summarize import Summarize
from tfpipe.text.vocab import without_rare_words
from tfpipe.training.devices import in_equal_shares, local_strategy
from tfpipe.training.presets import get_preset

_PATIENCE = 3
_MAX_LEAD_SENTENCES = 3
_MAX_EPOCHS = 2**31


@dataclass(frozen=True)
class TrainOptions:
    preset: str = "small"
    epochs: int | None = None
    steps: int | None = None
    minutes: float | None = None
    seed: int = 0
    batching: str = "window"
    checkpoint_every: int = 200
    service: str | None = None

    def __post_init__(self) -> None:
        counts = {"--epochs": self.epochs, "--steps": self.steps, "--checkpoint-every": self.checkpoint_every}
        for name, value in counts.items():
            if value is not None:
                check_integer(name, value, 1)
        if self.minutes is not None and not 0 < self.minutes < math.inf:
            raise ConfigError(f"--minutes must be a number above 0, not {self.minutes}.")
        check_integer("--seed", self.seed, 0)


@dataclass(frozen=True)
class Outcome:
    steps: int
    best_epoch: int  # From 1.
    metrics: dict[str, float]  # Of that epoch.


def train(corpus: Corpus, out: Path, options: TrainOptions) -> Outcome:
    """Starts the run in `out`, or resumes it."""
    with claimed(out):
        return Training(corpus, options).run(out)


class Training:
    """The loaders and the compiled model that some options make of a corpus."""

    def __init__(self, corpus: Corpus, options: TrainOptions) -> None:
        self._corpus, self._options = corpus, options
        source = corpus["train"]
        self._data = sample(source, Summarize(corpus.vocab))
        self._preset = preset = get_preset(options.preset, self._data)
        vocab = without_rare_words(corpus.vocab, preset.max_vocab_size, preset.min_word_count)
        self._task = Summarize(vocab, **preset.task)
        loader = partial(Loader, task=self._task, batch_size=preset.batch_size)
        self.loader = loader(
            source, seed=options.seed, epochs=None, batching=options.batching, service=options.service
        )
        self._validation = loader(corpus["val"]) if "val" in corpus else None

        keras.utils.set_random_seed(options.seed)
        strategy, self._devices = local_strategy()
        self.share = partial(in_equal_shares, task=self._task, replicas=strategy.num_replicas_in_sync)
        with strategy.scope():
            self.model = PointerGenerator(len(vocab), **preset.model)
            self.model.compile(keras.optimizers.get(preset.optimizer))

    def run(self, out: Path) -> Outcome:
        options, run = self._options, self._describe(out)
        unlimited = not (options.epochs or options.steps or options.minutes)
        epochs = self._preset.epochs if unlimited else options.epochs or _MAX_EPOCHS
        budget = Budget(
            min(options.steps or math.inf, epochs * self.loader.steps_per_epoch), options.minutes or math.inf
        )
        best = KeepBest(run.model_path, _PATIENCE if unlimited else math.inf)
        stateful = [AverageWeights(), budget, best] if self._preset.average_weights else [budget, best]
        settings = {
            "preset": options.preset,
            "validation data": self._validation and self._validation.fingerprint["data"],
        }
        resume = Resume(
            run.checkpoints.folder,
            self.loader,
            every=options.checkpoint_every,
            callbacks=stateful,
            settings=settings,
        )

        start = resume.restore(self.model)
        if not zipfile.is_zipfile(run.model_path) and best.logs:
            warnings.warn(
                f"{run.model_path} is missing or damaged. Further training writes another.",
                DataWarning,
                stacklevel=1,
            )
            best.set_state((-1, -1, {}))
        if start > budget.steps or (budget.spent >= 1 and best.epoch < 0):
            raise ConfigError(
                f"{out} has already taken {start:,} steps.\nRaise --steps, --epochs or --minutes."
            )
        if budget.spent >= 1 or best.has_stalled:
            console.print(
                f"{out} has reached its limit. To extend it, give a larger --steps, --epochs or --minutes."
            )
        else:
            run.begin(self._task.vocab)
            self._introduce(start, epochs if unlimited else None)
            self._fit(run, resume, epochs, budget, stateful)
        if best.epoch < 0:
            raise Error("The validation loss was never finite, so no model was kept.\nCheck the val split.")
        return Outcome(budget.steps_taken, best.epoch + 1, best.logs)

    def _describe(self, out: Path) -> Run:
        vocab, preset = self._task.vocab, self._preset
        return Run(
            folder=out,
            data=str(self._corpus.folder.resolve()),
            vocab={"tokenizer": vocab.tokenizer, "convention": vocab.convention},
            task=preset.task,
            decoding=preset.decoding,
            lead_sentences=int(
                np.clip(np.median(self._data.abstract_sentences).round(), 1, _MAX_LEAD_SENTENCES)
            ),
            training={
                **dataclasses.asdict(self._options),
                "batch_size": preset.batch_size,
                "optimizer": preset.optimizer,
            },
        )

    def _introduce(self, start: int, most_epochs: int | None) -> None:
        loader, task = self.loader, self._task
        console.print(
            f"Training {self.model.count_params():,} weights on {self._devices}: "
            f"{len(loader.source) - loader.skipped:,} records, {loader.steps_per_epoch:,} steps an epoch "
            f"(vocabulary {len(task.vocab):,}, articles up to {task.max_enc_steps} words, "
            f"summaries up to {task.max_dec_steps})."
        )
        if start:
            console.print(f"Resuming after step {start:,}.")
        if self._validation is None:
            console.print("There is no val split, so the latest model is kept, not the best.")
        elif most_epochs:
            console.print(
                f"It stops after {most_epochs} epochs, or {_PATIENCE} with no better validation loss."
            )

    def _fit(
        self, run: Run, resume: Resume, epochs: int, budget: Budget, stateful: list[keras.callbacks.Callback]
    ) -> None:
        validation = self._validation and self.share(self._validation.dataset(start_batch=0))
        try:
            with Progress("Training", 1) as progress:
                callbacks = [
                    *stateful,
                    keras.callbacks.TensorBoard(run.logs_path),
                    Report(budget, progress),
                    resume,
                ]
                for arguments in resume.remaining(epochs):
                    batches = self.share(arguments.pop("x"))
                    self.model.fit(
                        batches, **arguments, validation_data=validation, callbacks=callbacks, verbose=0
                    )
        except (KeyboardInterrupt, SystemExit):
            console.print(
                f"Interrupted. Step {resume.batches_saved:,} is saved. The same command resumes the run."
            )
            raise
