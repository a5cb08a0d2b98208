"""What a run takes over: from its own past when it resumes, or from another run when it fine-tunes."""

from pathlib import Path
from typing import Any, NamedTuple

import keras

from tfpipe.callbacks.resume import Resume
from tfpipe.errors import ConfigError
from tfpipe.runs.checkpoints import State
from tfpipe.runs.run import Run
from tfpipe.storage import local
from tfpipe.training.settings import FIELDS, Settings

VALIDATION = "validation data"


class Lineage(NamedTuple):
    settings: Settings
    task: Any = None  # One whose vocabulary must be kept.
    parent: keras.Model | None = None  # The model to start from.
    embedding: dict[str, Any] | None = None  # The config of a `NeuralVocab` whose weights will be restored.


def lineage(given: Settings, out: Path | None, reader: str | None = None) -> Lineage:
    """`reader` is the name of a user's own class."""
    if out and (out / "run.json").is_file() and (run := Run.open(out)).checkpoints.paths:
        _require_same_reader(run, reader)
        return _resumed(given, run)
    if given.init_from is None:
        return Lineage(given)
    if given.vocab or given.tokenizer:
        raise ConfigError("--init-from brings its own vocabulary. Leave --vocab and --tokenizer out.")
    run = Run.open(local(given.init_from))
    _require_same_reader(run, reader)
    earlier = run.call(Settings, **run.training)
    shape = {name: getattr(earlier, name) for name in FIELDS if FIELDS[name].metadata["kind"] == "shape"}
    given.require_same(shape, f"The model of {run.folder} has its own shape", "Leave those settings out.")
    if earlier.coverage and given.coverage is False:
        raise ConfigError(f"The model of {run.folder} has coverage, which cannot be taken out.")
    parent, task = run.load()
    kept = shape | {"preset": earlier.preset, "coverage": earlier.coverage or None}
    return Lineage(given.over(kept), task, parent, parent.fingerprint["the model's embedding"])


def _require_same_reader(run: Run, reader: str | None) -> None:
    if run.reader != reader:
        fix = "Pass that class to tfpipe.train, as model=." if run.reader else "Leave model out."
        raise ConfigError(f"The model of {run.folder} is {run.reader or run.training['model']}.\n{fix}")


def _resumed(given: Settings, run: Run) -> Lineage:
    earlier = run.call(Settings, **run.training | run.decoding)
    kept = {name: value for name, value in vars(earlier).items() if FIELDS[name].metadata["kind"] != "limit"}
    fixed = {name: kept[name] for name in run.training if FIELDS[name].metadata["kind"] in ("fixed", "shape")}
    state = run.checkpoints.newest() or {}
    step = state["batches_trained"]
    if earlier.coverage and (earlier.coverage_from or 0) < step:
        fixed |= {"coverage": True, "coverage_from": earlier.coverage_from or 0}
    elif given.coverage or given.coverage_from is not None:
        kept |= {"coverage": True, "coverage_from": step}
        if (given.coverage_from if given.coverage_from is not None else step) < step:
            raise ConfigError(
                f"{run.folder} is at step {step:,}.\nRaise --coverage-from, or give --coverage."
            )
    refusal = f"The run in {run.folder} cannot be resumed with other settings"
    given.require_same(fixed, refusal, "Change them back, or fine-tune in another folder with --init-from.")
    # Changed data must not change the vocabulary. Another --vocab is read, and then compared with the run's.
    task = run.load_task() if given.vocab in (None, earlier.vocab) else None
    return Lineage(given.over(kept), task, None, state["settings"].get("the model's embedding"))


def copy_weights(parent: keras.Model, model: keras.Model) -> None:
    """Copies a parent's weights. Coverage weights that it lacks stay 0, so nothing changes at first."""
    weights = [
        weight for weight in model.weights if getattr(parent, "coverage", True) or not _is_of_coverage(weight)
    ]
    for weight, value in zip(weights, parent.get_weights(), strict=True):
        weight.assign(value)


class ResumeRun(Resume):
    """It also takes a checkpoint from before the model had coverage and, in a new order, other val data."""

    @property
    def has_other_validation(self) -> bool:
        return f"the setting {VALIDATION}" in self.changes

    def _data_settings(self) -> list[str]:
        return [*super()._data_settings(), f"the setting {VALIDATION}"]

    def _newest(self) -> State | None:
        state = super()._newest()
        if not state or not getattr(self.model, "coverage", False):
            return state
        had_coverage = state["settings"]["the model's coverage"]
        state["settings"] |= {
            name: value for name, value in self.model.fingerprint.items() if "coverage" in name
        }
        if had_coverage:  # `lineage` has checked the step at which it comes.
            return state

        def widened(variables: list[keras.Variable], values: list[Any]) -> list[Any]:
            saved = iter(values)
            return [
                variable.numpy() if _is_of_coverage(variable) else next(saved, None) for variable in variables
            ]

        state["variables"] = widened(self._variables, state["variables"])
        if averages := state["callbacks"].get("AverageWeights 0"):
            averages[:] = widened(self.model.trainable_weights, averages)
        return state


def _is_of_coverage(variable: keras.Variable) -> bool:
    """The weight, an optimizer's slot for it, or a part of its metric."""
    return "coverage" in variable.path
