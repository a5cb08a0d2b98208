"""From a corpus to a run folder, through Keras's own `fit`."""

import itertools
import math
import warnings
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from tfpipe.core.errors import ConfigError, DataWarning, Error
from tfpipe.core.ports import check_ports
from tfpipe.core.processes import launched_together
from tfpipe.core.progress import Progress, console, log
from tfpipe.core.storage import local, without_secrets
from tfpipe.loader.loader import Loader
from tfpipe.training.callbacks.average_weights import AverageWeights
from tfpipe.training.callbacks.board import Board
from tfpipe.training.callbacks.budget import Budget
from tfpipe.training.callbacks.resume import Resume
from tfpipe.training.callbacks.scoring import Scoring
from tfpipe.training.callbacks.throughput import Report
from tfpipe.training.devices import local_strategy, on_devices, warn_of_unused_gpu, xla_boundaries
from tfpipe.training.job import Job
from tfpipe.training.layers.backend import BACKEND
from tfpipe.training.lineage import VALIDATION, ResumeRun, lineage, own_name
from tfpipe.training.optimizers import WarmUp
from tfpipe.training.run import Run, claimed, is_run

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
    model: Path
    best_epoch: int  # From 1.
    chosen_by: str
    value: float
    subject: str
    has_test_split: bool


def train(job: Job, out: Path, new_order: bool = False) -> Outcome:
    """Starts the run in `out`, or resumes it."""
    if launcher := launched_together():
        raise ConfigError(
            f"This is one of several processes ({launcher}), and all would train on the same batches.\n"
            "Start one, which uses all of the machine's GPUs. Or unset that variable."
        )
    with claimed(out := local(out)):
        return Training(job._replace(given=job.given.with_absolute_paths()), out).run(out, new_order)


class Training:
    """The loaders and the compiled model that some settings make of a corpus."""

    def __init__(self, job: Job, resumed: Path | None = None) -> None:
        self._job, past = job, lineage(job, resumed)
        self._corpus = corpus = job.handler.open_to_train(job.data, job.on_error, past.settings)
        self.recipe = job.handler.recipe()(corpus, past.settings, past.task, job.own_model)
        self._settings = settings = self.recipe.settings
        self._strategy, self._devices = local_strategy()
        self._check_devices()

        keras.utils.set_random_seed(settings.seed)
        with self._strategy.scope():
            self.model = self.recipe.build(past.parent, past.resumed or {})
            self.model.compile(self._optimizer(), jit_compile=self.recipe.xla or BACKEND == "jax")
        if self.recipe.xla and not self.model.jit_compile:
            raise ConfigError("Keras has turned XLA off for this model on this machine.\nLeave --xla out.")
        check_ports(self.recipe.task, self.model)
        self._predictor = self.recipe.predictor(self.model)

        training = partial(
            self._loader,
            corpus["train"],
            seed=settings.seed,
            epochs=None,
            batching=settings.batching,
            service=settings.service,
        )
        self.loader = training(self.recipe.task)
        self._stages = [(end, training(task)) for end, task in self.recipe.stages()]
        self._epoch = corpus.epoch_size(self.loader, settings.batch_size)
        self._validation = None
        if "val" in corpus:
            self._validation = self._loader(
                corpus["val"], self.recipe.task, **self.recipe.validation_options()
            )

    def batches(self, start: int) -> tf.data.Dataset:
        """The training batches from number `start` on, without end."""
        ends = [(end, loader) for end, loader in [*self._stages, (math.inf, self.loader)] if start < end]
        batches = ends[0][1].dataset(start)
        for (end, _), (_, loader) in itertools.pairwise(ends):
            # Made inside the graph, a stream's dataset reads its way to `end` only when it is reached.
            later = tf.data.Dataset.range(1).flat_map(lambda _: loader.dataset(end))  # noqa: B023
            batches = batches.take(end - start).concatenate(later)
        return self._on_devices(batches)

    def run(self, out: Path, new_order: bool = False) -> Outcome:
        settings, run = self._settings, self._describe(out)
        unlimited = not (settings.epochs or settings.steps or settings.minutes)
        most_epochs = self.recipe.most_epochs if unlimited and self._epoch.is_a_pass else None
        passes = settings.epochs or most_epochs
        steps = min(
            settings.steps or math.inf,
            passes * self._epoch.steps_in_a_pass(run.counted) if passes else math.inf,
        )
        if unlimited and not (most_epochs or self._validation):
            raise ConfigError(
                "Nothing would end a run on these shards.\nGive --steps, --minutes, --epochs or --val."
            )
        budget = Budget(steps, settings.minutes or math.inf)
        epochs = passes if passes and self._epoch.is_a_pass else _MAX_EPOCHS
        patience = settings.patience or (_PATIENCE if unlimited else math.inf)
        changes = self.recipe.late_changes()
        last_change = max(changes.values(), default=0)
        monitor = None
        if self._validation:
            monitor = self.recipe.score if settings.keep_best == "score" else "val_loss"
        best = self.recipe.keep_best(out, monitor, patience=patience, settled_after=last_change)
        stateful = [AverageWeights(), budget, best] if settings.average_weights else [budget, best]
        resume = ResumeRun(
            self.recipe,
            run.checkpoints.folder,
            self.loader,
            every=settings.checkpoint_every,
            callbacks=stateful,
            settings={
                **self.recipe.fixed_settings(),
                VALIDATION: self._validation and self._validation.fingerprint["data"],
            },
            new_order=new_order,
        )

        start = resume.restore(self.model)
        for _, loader in self._stages:
            loader.share_bookmarks(self.loader)
        if resume.has_other_validation:  # Scores on other records cannot be compared.
            best.set_state((-1, -1, {}))
        if best.logs and not best.is_saved_whole:
            _warn(f"{best.path} is missing or damaged. Further training writes another.")
            best.set_state((-1, -1, {}))
        if start > budget.steps or (budget.spent >= 1 and best.epoch < 0):
            raise ConfigError(
                f"{out} has already taken {start:,} steps.\nRaise --steps, --epochs or --minutes."
            )
        if budget.spent >= 1 or best.has_stalled:
            limit = "--steps, --epochs or --minutes" if budget.spent >= 1 else "--patience"
            console.print(f"{out} has reached its limit. To extend it, give a larger {limit}.")
            stored = self._job.handler.own_run(Run.open(out))
            if stored and stored.decoding != run.decoding:
                replace(stored, decoding=run.decoding).save()
                self.recipe.store(out)
                console.print("Its new decoding settings are saved.")
        else:
            run.save()
            self.recipe.store(out)
            self._introduce(start, most_epochs, patience)
            self._fit(run, resume, epochs, budget, stateful)
        if best.epoch < 0:
            raise Error("The validation loss was never finite, so no model was kept.\nCheck the val split.")
        for name, step in changes.items():
            if budget.steps_taken <= step:
                _warn(f"{name} takes effect after step {step:,}, which the run has not passed.")
        if budget.steps_taken < settings.accumulate:
            _warn(f"The weights have not changed: --accumulate waits for {settings.accumulate} steps.")
        if budget.steps_taken < settings.warmup_steps:
            log.warning(
                f"The run stopped during warm-up, at step {budget.steps_taken:,} of "
                f"{settings.warmup_steps:,}. Train for longer, or start anew with fewer --warmup-steps."
            )
        return Outcome(
            budget.steps_taken,
            best.path,
            best.epoch + 1,
            monitor or "loss",
            best.logs[monitor or "loss"],
            self._job.handler.subject,
            "test" in self._corpus,
        )

    def _check_devices(self) -> None:
        warn_of_unused_gpu()
        if self.recipe.xla and BACKEND == "torch":
            raise ConfigError("--xla is for TensorFlow and JAX, and Keras is on PyTorch.\nLeave it out.")
        if self._strategy.num_replicas_in_sync > 1 and (self.recipe.xla or self._settings.accumulate > 1):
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
        return on_devices(batches, self.recipe.task, self._settings.batch_size)

    def _loader(self, source: Any, task: Any, **options: Any) -> Loader:
        boundaries = xla_boundaries(task) if self.recipe.xla else None
        batch_size = self._settings.batch_size
        return Loader(source, task, batch_size=batch_size, boundaries=boundaries, world_size=1, **options)

    def _describe(self, out: Path) -> Run:
        decoded = self._settings.names("decoding")
        return Run(
            folder=out,
            data=self._corpus.location,
            decoding=self._settings.of_kind("decoding"),
            reader=own_name(self._job),
            counted=Run.open(out).counted if is_run(out) else {},
            training={
                name: without_secrets(value) if isinstance(value, str) else value
                for name, value in vars(self._settings).items()
                if name not in decoded
            },
            **self.recipe.run_fields(),
        )

    def _introduce(self, start: int, most_epochs: int | None, patience: float) -> None:
        console.print(
            f"Training {self.model.count_params():,} weights on {self._devices}: "
            f"{self._epoch} ({self.recipe.sizes()})."
        )
        if start:
            order = ", with a new pass over the data" if start == self.loader.order_start else ""
            console.print(f"Resuming after step {start:,}{order}.")
        else:
            for note in self.recipe.notes():
                console.print(note)
        if self._validation is None:
            console.print("There is no val split, so the latest model is kept, not the best.")
        elif most_epochs:
            console.print(f"It stops after {most_epochs} epochs, or {patience} with no better model.")

    def _before_next_stage(self, epoch: int, end: int) -> int:
        """A stream reads its way to a stage from where `fit` began, so the stage's epoch gets a new call."""
        stages = (step // self._epoch.steps for step, _ in self._stages)
        return min([end, *(stage for stage in stages if stage > epoch)])

    def _fit(self, run: Run, resume: Resume, epochs: int, budget: Budget, stateful: list[Any]) -> None:
        *before_scoring, best = stateful
        validation, scoring = None, []
        if self._validation:
            validation = self._on_devices(self._validation.dataset(start_batch=0))
            records = self.recipe.scored(self._validation.source)
            scoring = [Scoring(self._predictor, records, self._settings.scored_records, run.logs_path)]
        try:
            with Progress("Training", 1) as progress, ExitStack() as explanations:
                for loader in (self.loader, *(loader for _, loader in self._stages)):
                    explanations.enter_context(loader.explaining_errors())
                report = Report(budget, progress, self._settings.batch_size, self.recipe.shown_scores)
                callbacks = [*before_scoring, *scoring, best, report, Board(run.logs_path, budget), resume]
                for arguments in resume.fit_arguments(epochs, self._epoch.steps):
                    arguments["epochs"] = self._before_next_stage(
                        arguments["initial_epoch"], arguments["epochs"]
                    )
                    batches = self.batches(resume.batches_trained)
                    self.model.fit(
                        batches, **arguments, validation_data=validation, callbacks=callbacks, verbose=0
                    )
        except (KeyboardInterrupt, SystemExit):
            console.print(
                f"Interrupted. Step {resume.batches_saved:,} is saved. The same command resumes the run."
            )
            raise
        self.loader.warn_of_skipped()


def _warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=2)
