"""From a corpus to a run folder, through Keras's own `fit`."""

import math
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

import keras
import numpy as np

from tfpipe.callbacks.average_weights import AverageWeights
from tfpipe.callbacks.budget import Budget
from tfpipe.callbacks.keep_best import KeepBest
from tfpipe.callbacks.report import Report
from tfpipe.corpus.corpus import Corpus
from tfpipe.corpus.statistics import sample
from tfpipe.errors import ConfigError, Error, check_integer
from tfpipe.loader.loader import Loader
from tfpipe.models import PointerGenerator
from tfpipe.progress import Progress, console
from tfpipe.runs.run import Run
from tfpipe.storage import require_unused
from tfpipe.tasks.summarize import Summarize
from tfpipe.text.vocab import without_rare_words
from tfpipe.training.presets import Preset, get_preset

_PATIENCE = 3
_MAX_LEAD_SENTENCES = 3


@dataclass(frozen=True)
class TrainOptions:
    preset: str = "small"
    epochs: int | None = None
    steps: int | None = None
    minutes: float | None = None
    seed: int = 0
    batching: str = "window"

    def __post_init__(self) -> None:
        for name, value in (("--epochs", self.epochs), ("--steps", self.steps)):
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
    require_unused(out)
    source = corpus["train"]
    data = sample(source, Summarize(corpus.vocab))
    preset = get_preset(options.preset, data)
    vocab = without_rare_words(corpus.vocab, preset.max_vocab_size, preset.min_word_count)
    task = Summarize(vocab, **preset.task)
    loader = Loader(source, task, batch_size=preset.batch_size, seed=options.seed, batching=options.batching)
    validation = Loader(corpus["val"], task, batch_size=preset.batch_size) if "val" in corpus else None

    keras.utils.set_random_seed(options.seed)
    model = PointerGenerator(len(vocab), **preset.model)
    model.compile(keras.optimizers.get(preset.optimizer))

    run = Run(
        folder=out,
        data=str(corpus.folder.resolve()),
        vocab={"tokenizer": vocab.tokenizer, "convention": vocab.convention},
        task=preset.task,
        decoding=preset.decoding,
        lead_sentences=int(np.clip(np.median(data.abstract_sentences).round(), 1, _MAX_LEAD_SENTENCES)),
        training={**asdict(options), "batch_size": preset.batch_size, "optimizer": preset.optimizer},
    )
    run.create(vocab)
    console.print(
        f"Training {model.count_params():,} weights on {len(source) - loader.skipped:,} records, "
        f"{loader.steps_per_epoch:,} steps an epoch (vocabulary {len(vocab):,}, articles up to "
        f"{task.max_enc_steps} words, summaries up to {task.max_dec_steps})."
    )
    if validation is None:
        console.print("There is no val split, so the latest model is kept, not the best.")
    try:
        return _fit(model, loader, validation, run, options, preset)
    except BaseException:
        if run.model_path.exists():
            console.print(f"Training stopped early. {run.model_path} is the best model so far.")
        else:
            console.print("Training stopped before a model was saved.")
            run.discard()
        raise


def _fit(
    model: PointerGenerator,
    loader: Loader,
    validation: Loader | None,
    run: Run,
    options: TrainOptions,
    preset: Preset,
) -> Outcome:
    unlimited = not (options.epochs or options.steps or options.minutes)
    epochs = preset.epochs if unlimited else options.epochs or sys.maxsize
    budget = Budget(
        min(options.steps or math.inf, epochs * loader.steps_per_epoch), options.minutes or math.inf
    )
    best = KeepBest(run.model_path)
    callbacks = [budget, best, keras.callbacks.TerminateOnNaN(), keras.callbacks.TensorBoard(run.logs_path)]
    if preset.average_weights:
        callbacks.insert(0, AverageWeights())
    if unlimited and validation is not None:
        console.print(f"It stops after {epochs} epochs, or {_PATIENCE} with no better validation loss.")
        callbacks.append(keras.callbacks.EarlyStopping("val_loss", patience=_PATIENCE, mode="min"))

    with Progress("Training", 1) as progress:
        history = model.fit(
            loader.dataset(),
            validation_data=validation and validation.dataset(start_batch=0),
            epochs=epochs,
            callbacks=[*callbacks, Report(budget, progress)],
            shuffle=False,  # The loader shuffles, and Keras warns that it cannot.
            verbose=0,
        ).history
    if best.epoch is None or not math.isfinite(history["loss"][-1]):
        raise Error(f"The loss is not finite at step {budget.steps_taken:,}.\nTry another --seed.")
    return Outcome(
        budget.steps_taken, best.epoch + 1, {name: row[best.epoch] for name, row in history.items()}
    )
