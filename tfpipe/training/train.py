"""From a corpus to a run folder, through Keras's own `fit`."""

import math
import warnings
import zipfile
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from tfpipe.callbacks.average_weights import AverageWeights
from tfpipe.callbacks.budget import Budget
from tfpipe.callbacks.evaluate import Evaluate
from tfpipe.callbacks.keep_best import KeepBest
from tfpipe.callbacks.report import Report
from tfpipe.callbacks.resume import Resume
from tfpipe.corpus.corpus import Corpus
from tfpipe.corpus.shard_corpus import ShardCorpus, absolute
from tfpipe.errors import ConfigError, DataWarning, Error
from tfpipe.layers.backend import BACKEND
from tfpipe.layers.neural_vocab import NeuralVocab
from tfpipe.loader.loader import Loader
from tfpipe.models.optimizers import WarmUp
from tfpipe.models.reader import Reader
from tfpipe.ports import check_ports
from tfpipe.processes import launched_together
from tfpipe.progress import Progress, console
from tfpipe.runs.run import Run, claimed
from tfpipe.storage import local
from tfpipe.training.answers import READERS, Answers
from tfpipe.training.data import Data, Location, measure_epoch
from tfpipe.training.devices import local_strategy, on_devices, warn_of_unused_gpu, xla_boundaries
from tfpipe.training.lineage import VALIDATION, Lineage, ResumeRun, copy_weights, lineage
from tfpipe.training.recipe import Recipe, pretrained
from tfpipe.training.settings import FIELDS, Settings
from tfpipe.training.summaries import Summaries

_PATIENCE = 3
_MAX_EPOCHS = 2**31
_OPTIMIZERS = {
    "adam": keras.optimizers.Adam,
    "adagrad": keras.optimizers.Adagrad,
    "sgd": keras.optimizers.SGD,
}


@dataclass(frozen=True)
class Outcome:
    steps: int
    best_epoch: int  # From 1.
    chosen_by: str
    value: float
    subject: str
    has_test_split: bool


def train(
    data: Corpus | Location,
    out: Path,
    given: Settings,
    reader: partial[Reader] | None = None,
    new_order: bool = False,
) -> Outcome:
    """Starts the run in `out`, or resumes it. `reader` is a user's own class."""
    if launcher := launched_together():
        raise ConfigError(
            f"This is one of several processes ({launcher}), and all would train on the same batches.\n"
            "Start one, which uses all of the machine's GPUs. Or unset that variable."
        )
    paths: dict[str, Any] = {
        name: absolute(given.given[name]) for name in ("val", "vocab") if given.given.get(name)
    }
    with claimed(out := local(out)):
        return Training(data, replace(given, **paths), out, reader).run(out, new_order)


class Training:
    """The loaders and the compiled model that some settings make of a corpus."""

    def __init__(
        self,
        data: Corpus | Location,
        given: Settings,
        resumed: Path | None = None,
        reader: partial[Reader] | None = None,
    ) -> None:
        self._reader_name = keras.saving.get_registered_name(reader.func) if reader else None
        past = lineage(given, resumed, self._reader_name)
        corpus = data.open(past.settings) if isinstance(data, Location) else data
        self._corpus, self._recipe = corpus, _recipe_for(corpus, past, reader)
        self._settings = settings = self._recipe.settings
        self._strategy, self._devices = local_strategy()
        self._check_devices()

        keras.utils.set_random_seed(settings.seed)
        with self._strategy.scope():
            if past.embedding:
                embedding = NeuralVocab.from_config(past.embedding | {"dtype": settings.precision})
            else:
                embedding = pretrained(self._recipe.task.vocab, settings)
            self.model = self._recipe.model(embedding)
            self.model.compile(self._optimizer(), jit_compile=bool(settings.xla) or BACKEND == "jax")
        if settings.xla and not self.model.jit_compile:
            raise ConfigError("Keras has turned XLA off for this model on this machine.\nLeave --xla out.")
        if past.parent:
            copy_weights(past.parent, self.model)
        check_ports(self._recipe.task, self.model)
        self._predictor = self._recipe.predictor(self.model)

        training = partial(
            self._loader,
            corpus["train"],
            seed=settings.seed,
            epochs=None,
            batching=settings.batching,
            service=settings.service,
        )
        self.loader = training(self._recipe.task)
        self._stages = [(end, training(task)) for end, task in self._recipe.stages()]
        self._epoch = measure_epoch(corpus, self.loader, settings.batch_size)
        self._validation = None
        if "val" in corpus:
            self._validation = self._loader(
                corpus["val"], self._recipe.task, **self._recipe.validation_options()
            )

    def batches(self, start: int) -> tf.data.Dataset:
        """The training batches from number `start` on, without end."""
        parts = []
        for end, loader in self._stages:
            if start < end:
                parts.append(loader.dataset(start).take(end - start))
                start = end
        batches = self.loader.dataset(start)
        for part in reversed(parts):
            batches = part.concatenate(batches)
        return self._on_devices(batches)

    def run(self, out: Path, new_order: bool = False) -> Outcome:
        settings, run = self._settings, self._describe(out)
        unlimited = not (settings.epochs or settings.steps or settings.minutes)
        most_epochs = self._recipe.most_epochs if unlimited and self._epoch.is_a_pass else None
        passes = settings.epochs or most_epochs
        steps = min(
            settings.steps or math.inf, passes * self._epoch.steps_in_a_pass() if passes else math.inf
        )
        if unlimited and not (most_epochs or self._validation):
            raise ConfigError(
                "Nothing would end a run on these shards.\nGive --steps, --minutes, --epochs or --val."
            )
        budget = Budget(steps, settings.minutes or math.inf)
        epochs = passes if passes and self._epoch.is_a_pass else _MAX_EPOCHS
        patience = settings.patience or (_PATIENCE if unlimited else math.inf)
        changes = {"--coverage-from": settings.coverage_from or 0, "--grow-at": max([0, *settings.growth])}
        last_change = max(changes.values())
        monitor = None
        if self._validation:
            monitor = self._recipe.score if settings.keep_best == "score" else "val_loss"
        best = KeepBest(run.model_path, monitor, patience=patience, settled_after=last_change)
        stateful = [AverageWeights(), budget, best] if settings.average_weights else [budget, best]
        resume = ResumeRun(
            run.checkpoints.folder,
            self.loader,
            every=settings.checkpoint_every,
            callbacks=stateful,
            settings={
                "preset": settings.preset,
                VALIDATION: self._validation and self._validation.fingerprint["data"],
            },
            new_order=new_order,
        )

        start = resume.restore(self.model)
        for _, loader in self._stages:
            loader.start_new_order(self.loader.order_start)
        if resume.has_other_validation:  # Scores on other records cannot be compared.
            best.set_state((-1, -1, {}))
        if not zipfile.is_zipfile(run.model_path) and best.logs:
            _warn(f"{run.model_path} is missing or damaged. Further training writes another.")
            best.set_state((-1, -1, {}))
        if start > budget.steps or (budget.spent >= 1 and best.epoch < 0):
            raise ConfigError(
                f"{out} has already taken {start:,} steps.\nRaise --steps, --epochs or --minutes."
            )
        if budget.spent >= 1 or best.has_stalled:
            limit = "--steps, --epochs or --minutes" if budget.spent >= 1 else "--patience"
            console.print(f"{out} has reached its limit. To extend it, give a larger {limit}.")
            if run.decoding != (stored := Run.open(out)).decoding:
                replace(stored, decoding=run.decoding).begin(self._recipe.task.vocab)
                console.print("Its new decoding settings are saved.")
        else:
            run.begin(self._recipe.task.vocab)
            self._introduce(start, most_epochs, patience)
            self._fit(run, resume, epochs, budget, stateful)
        if best.epoch < 0:
            raise Error("The validation loss was never finite, so no model was kept.\nCheck the val split.")
        for name, step in changes.items():
            if budget.steps_taken <= step:
                _warn(f"{name} takes effect after step {step:,}, which the run has not passed.")
        if budget.steps_taken < settings.accumulate:
            _warn(f"The weights have not changed: --accumulate waits for {settings.accumulate} steps.")
        return Outcome(
            budget.steps_taken,
            best.epoch + 1,
            monitor or "loss",
            best.logs[monitor or "loss"],
            self._recipe.subject,
            "test" in self._corpus,
        )

    def _check_devices(self) -> None:
        warn_of_unused_gpu()
        if self._settings.xla and BACKEND == "torch":
            raise ConfigError("--xla is for TensorFlow and JAX, and Keras is on PyTorch.\nLeave it out.")
        if self._strategy.num_replicas_in_sync > 1 and (self._settings.xla or self._settings.accumulate > 1):
            raise ConfigError(
                f"--xla and --accumulate need one device, and there are {self._devices}.\n"
                "Choose one with CUDA_VISIBLE_DEVICES=0, or leave them out."
            )
        if self._settings.patience and "val" not in self._corpus:
            raise ConfigError(
                "--patience needs a val split.\nGive --val with shards, or to `tfpipe prepare`."
            )

    def _optimizer(self) -> keras.Optimizer:
        settings = self._settings
        return _OPTIMIZERS[settings.optimizer](
            WarmUp(settings.learning_rate, settings.warmup_steps)
            if settings.warmup_steps
            else settings.learning_rate,
            global_clipnorm=settings.clip_norm or None,
            clipvalue=settings.clip_value or None,
            weight_decay=settings.weight_decay or None,
            gradient_accumulation_steps=settings.accumulate if settings.accumulate > 1 else None,
        )

    def _on_devices(self, batches: tf.data.Dataset) -> tf.data.Dataset:
        return on_devices(batches, self._recipe.task, self._settings.batch_size)

    def _loader(self, source: Any, task: Any, **options: Any) -> Loader:
        boundaries = xla_boundaries(task) if self._settings.xla else None
        batch_size = self._settings.batch_size
        return Loader(source, task, batch_size=batch_size, boundaries=boundaries, world_size=1, **options)

    def _describe(self, out: Path) -> Run:
        vocab, decoding = self._recipe.task.vocab, self._settings.of_kind("decoding")
        return Run(
            folder=out,
            data=self._corpus.location,
            vocab={"tokenizer": vocab.tokenizer, "convention": vocab.convention},
            task=self._recipe.task_options(),
            decoding=decoding,
            lead_sentences=self._recipe.lead_sentences,
            reader=self._reader_name,
            training={
                name: value
                for name, value in vars(self._settings).items()
                if FIELDS[name].metadata["only"] in ("", self._recipe.subject)
                and FIELDS[name].metadata["kind"] != "decoding"
            },
        )

    def _introduce(self, start: int, most_epochs: int | None, patience: float) -> None:
        console.print(
            f"Training {self.model.count_params():,} weights on {self._devices}: "
            f"{self._epoch} "
            f"(vocabulary {len(self._recipe.task.vocab):,}, {self._recipe.sizes()})."
        )
        has_vocab = start or self._settings.vocab or self._settings.init_from
        if isinstance(self._corpus, ShardCorpus) and not has_vocab:
            console.print(f"The vocabulary is counted from {len(self._corpus.sample):,} records.")
        if start:
            order = ", with a new pass over the data" if start == self.loader.order_start else ""
            console.print(f"Resuming after step {start:,}{order}.")
        if self._validation is None:
            console.print("There is no val split, so the latest model is kept, not the best.")
        elif most_epochs:
            console.print(f"It stops after {most_epochs} epochs, or {patience} with no better model.")

    def _fit(self, run: Run, resume: Resume, epochs: int, budget: Budget, stateful: list[Any]) -> None:
        *before_scoring, best = stateful
        validation, scoring = None, []
        if self._validation:
            validation = self._on_devices(self._validation.dataset(start_batch=0))
            records = self._recipe.scored(self._validation.source)
            scoring = [
                Evaluate(self._predictor, records, limit=self._settings.scored_records, logdir=run.logs_path)
            ]
        try:
            with Progress("Training", 1) as progress, ExitStack() as explanations:
                for loader in (self.loader, *(loader for _, loader in self._stages)):
                    explanations.enter_context(loader.explaining_errors())
                report = Report(budget, progress, self._settings.batch_size)
                board = keras.callbacks.TensorBoard(run.logs_path, histogram_freq=1, write_graph=False)
                callbacks = [*before_scoring, *scoring, best, report, board, resume]
                for arguments in resume.fit_arguments(epochs, self._epoch.steps):
                    batches = self.batches(resume.batches_trained)
                    self.model.fit(
                        batches, **arguments, validation_data=validation, callbacks=callbacks, verbose=0
                    )
        except (KeyboardInterrupt, SystemExit):
            console.print(
                f"Interrupted. Step {resume.batches_saved:,} is saved. The same command resumes the run."
            )
            raise
        if self.loader.steps_per_epoch is None and (skipped := self.loader.skipped):
            _warn(
                f"{self.loader.source.name}: skipped {skipped:,} records with {self._recipe.task.unusable}."
            )


def _recipe_for(corpus: Data, past: Lineage, reader: partial[Reader] | None) -> Recipe:
    if corpus.task == "lm":
        raise ConfigError(
            f"{corpus.location} holds tokens, and tfpipe has no language model of its own.\n"
            "Give your own model tfpipe.Loader(corpus[split], tfpipe.LanguageModel(...))."
        )
    kind, settings = Answers if corpus.task == "qa" else Summaries, past.settings
    model = reader.func.__name__ if reader else settings.model
    if model and bool(reader or model in READERS) != (kind is Answers):
        fix = "Change --model or --init-from, or choose the data with `tfpipe prepare --task`."
        raise ConfigError(
            f"{corpus.location} is prepared for {kind.subject}, which {model} does not give.\n{fix}"
        )
    settings.require_only(kind.subject)
    return Answers(corpus, settings, past.task, reader) if reader else kind(corpus, settings, past.task)


def _warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=2)
