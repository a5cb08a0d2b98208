"""What a run takes over: from its own past when it resumes, or from another run when it fine-tunes."""

from pathlib import Path
from typing import Any, NamedTuple

import keras

from tfpipe.core.errors import ConfigError
from tfpipe.core.storage import local
from tfpipe.training.callbacks.resume import Resume
from tfpipe.training.checkpoints import State
from tfpipe.training.job import Job
from tfpipe.training.recipe import Recipe
from tfpipe.training.run import Run, is_run
from tfpipe.training.settings import Settings

VALIDATION = "validation data"


class Lineage(NamedTuple):
    """What a job inherits from the run that it resumes or fine-tunes."""

    settings: Settings
    task: Any = None  # One whose vocabulary must be kept.
    parent: Any = None  # The model to start from.
    resumed: dict[str, Any] | None = None  # The settings of the checkpoint that will be restored.


def lineage(job: Job, out: Path | None) -> Lineage:
    given, recipe = job.given, job.handler.recipe
    if out and is_run(out) and (run := Run.open(out)).checkpoints.paths:
        run = _of_same_model(run, job)
        earlier, state = given.of_run(run), run.checkpoints.newest() or {}
        settings = given.resuming(earlier, run, state["batches_trained"])
        task = recipe().load_task(run) if given.keeps_vocabulary(earlier) else None
        return Lineage(settings, task, None, state["settings"])
    if given.init_from is None:
        return Lineage(given)
    run = _of_same_model(Run.open(local(given.init_from)), job)
    settings = given.fine_tuning(given.of_run(run), run.folder)
    parent, task = recipe().load(run)
    return Lineage(settings, task, parent)


def own_name(job: Job) -> str | None:
    """The name under which Keras knows a user's class."""
    return keras.saving.get_registered_name(job.own_model.func) if job.own_model else None


def _of_same_model(run: Run, job: Job) -> Run:
    model = run.reader or run.training.get("model", "its model")
    if run.reader != own_name(job):
        fix = "Pass that class to tfpipe.train, as model=." if run.reader else "Leave model out."
        raise ConfigError(f"The model of {run.folder} is {model}.\n{fix}")
    if (own := job.handler.own_run(run)) is None:
        raise job.handler.mismatch(job.data, model)
    return own


class ResumeRun(Resume):
    """It lets a recipe adapt the checkpoint and, in a new order, takes other val data."""

    def __init__(self, recipe: Recipe, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._recipe = recipe

    @property
    def has_other_validation(self) -> bool:
        return f"the setting {VALIDATION}" in self.changes

    def _data_settings(self) -> list[str]:
        return [*super()._data_settings(), f"the setting {VALIDATION}"]

    def _newest(self) -> State | None:
        if state := super()._newest():
            self._recipe.adapt(state, self.model)
        return state
