import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import keras
import numpy as np

from tfpipe.core.checks import Flag, Positive, check, checked
from tfpipe.core.errors import ConfigError, Error
from tfpipe.core.storage import PathLike, local
from tfpipe.loader.loader import Loader
from tfpipe.loader.state import Place, as_json
from tfpipe.training.callbacks.interrupts import Interrupts
from tfpipe.training.checkpoints import Checkpoints, State, changed_settings, require_resumable

_RATE = "the optimizer's learning_rate"
# What Keras's EarlyStopping, ModelCheckpoint and ReduceLROnPlateau remember.
_KERAS_STATE = ("best", "best_epoch", "best_weights", "cooldown_counter", "stopped_epoch", "wait")


class Resume(keras.callbacks.Callback):
    """Saves all that decides the rest of a run, so that after a stop it goes on as if there had been none.

    It saves every so many batches, before each epoch's last, at the end of `fit`, and on Ctrl-C or
    SIGTERM. A loss that is not finite raises a `tfpipe.Error`, and is never saved.

    Example:
        ```python
        loader = tfpipe.Loader(source, task, batch_size=16, epochs=3)
        resume = tfpipe.callbacks.Resume("checkpoints", loader)
        model.fit(loader.dataset(start_batch=resume.restore(model)), callbacks=[resume])
        ```

    Args:
        folder: Holds the two newest checkpoints.
        loader: A checkpoint is refused if this would give other batches.
        every: The batches between checkpoints.
        callbacks: Those of `fit` whose state is saved too: Keras's own, and any with `get_state()` and
            `set_state(state)`, where a state holds JSON values and NumPy arrays.
        settings: Further JSON values that must not change.
        new_order: If the loader would give other batches than the run had, it starts a new pass over the data
            at the checkpoint's step, with the run's weights and optimizer. Otherwise this has no effect.

    Raises:
        Error: From `fit`, if the loss or a weight is not finite.
    """

    @checked
    def __init__(
        self,
        folder: PathLike,
        loader: Loader,
        *,
        every: Positive = 200,
        callbacks: Sequence[keras.callbacks.Callback] = (),
        settings: Mapping[str, Any] | None = None,
        new_order: Flag = False,
    ) -> None:
        super().__init__()
        self._checkpoints, self._loader, self._every = Checkpoints(local(folder)), loader, every
        names = [type(callback).__name__ for callback in callbacks]
        self._callbacks = {f"{name} {names[:at].count(name)}": callbacks[at] for at, name in enumerate(names)}
        self._own_settings = {f"the setting {name}": value for name, value in (settings or {}).items()}
        self._settings: State | None = None  # Known once `restore` has been called.
        self._carried: State | None = None  # What a new `fit` resets, and must be put back.
        # The model's variables, before EarlyStopping put the best weights back.
        self._latest: list[Any] | None = None
        self._allows_new_order = new_order
        self.changes: list[str] = []  # The names of what made `restore` start a new order.
        self._interrupts = Interrupts()
        self._steps_per_epoch: int | None = None
        self.batches_trained = self.batches_saved = loader.first_batch

    def restore(self, model: keras.Model) -> int:
        """Loads the newest undamaged checkpoint, if there is one.

        Args:
            model: A model that is built and compiled.

        Returns:
            The number of batches trained, which is the `start_batch` for `Loader.dataset`.

        Raises:
            ConfigError: If the checkpoint is of other settings or shapes or, without `new_order`, of other
                batches.
        """
        if getattr(model, "optimizer", None) is None:
            raise ConfigError(
                "Compile the model before Resume.restore, so that its optimizer is restored too."
            )
        self.set_model(model)
        self._settings = self._current_settings()
        if (state := self._newest()) is None:
            return self.batches_trained
        if model.optimizer.iterations.numpy():  # It has trained, and a callback may have changed its rate.
            self._settings[_RATE] = state["settings"].get(_RATE)
        changes = changed_settings(state["settings"], self._settings)
        require_resumable(self._checkpoints.folder, changes, self._data_settings(), self._allows_new_order)
        if not model.built:
            raise ConfigError("Build the model, or call it on a batch, before Resume.restore.")
        with model.distribute_strategy.scope() if hasattr(model, "distribute_strategy") else nullcontext():
            if not model.optimizer.built:
                model.optimizer.build(model.trainable_variables)
        if not _assign(self._variables, state["variables"]):
            raise ConfigError(
                f"{self._checkpoints.folder} holds a model of other shapes.\nUse another folder."
            )
        for name, callback in self._callbacks.items():
            if hasattr(callback, "set_state") and name in state["callbacks"]:
                callback.set_model(model)
                callback.set_state(state["callbacks"][name])
        self._checkpoints.clear_drafts()
        self._carried = {"metrics": state["metrics"], "callbacks": state["callbacks"]}
        self.batches_trained = self.batches_saved = state["batches_trained"]
        self.changes = [change.name for change in changes]
        if any(name in self._loader.fingerprint for name in self.changes):
            self._loader.start_new_order(self.batches_trained)
        else:
            self._loader.restore(Place(self.batches_trained, state["order_start"], **state["stream"]))
        return self.batches_trained

    def remaining(
        self, epochs: int, as_supervised: bool = False, steps_per_epoch: int | None = None
    ) -> Iterator[dict[str, Any]]:
        """Gives the arguments for the calls of `fit` that keep its epochs in step with the loader's.

        Example:
            ```python
            resume.restore(model)
            for arguments in resume.remaining(epochs=10):
                model.fit(**arguments, validation_data=validation, callbacks=[resume])
            ```

        Args:
            epochs: The epochs of the whole run.
            as_supervised: As for `Loader.dataset`.
            steps_per_epoch: For a stream, which does not know its own: the batches between two validations.

        Yields:
            Keyword arguments for `fit`: once for the rest of a broken epoch, and once for the others.

        Raises:
            ConfigError: If the loader ends too soon, or is of a stream and `steps_per_epoch` is None.
        """
        for arguments in self.fit_arguments(epochs, steps_per_epoch):
            yield {"x": self._loader.dataset(self.batches_trained, as_supervised), **arguments}

    def fit_arguments(self, epochs: int, steps_per_epoch: int | None = None) -> Iterator[dict[str, Any]]:
        """`remaining` without the data, for a dataset of one's own that starts at `batches_trained`."""
        if (steps := steps_per_epoch or self._loader.steps_per_epoch) is None:
            raise ConfigError("A stream does not know its length. Give remaining() a steps_per_epoch.")
        self._steps_per_epoch = steps = check("steps_per_epoch", steps, Positive)
        if (
            self._loader.epochs is not None
            and self._loader.epochs < epochs
            and not self._loader.source.is_endless
        ):
            raise ConfigError(f"The loader ends after {self._loader.epochs} epochs. Give it epochs=None.")
        if self._carried and any(
            isinstance(state, dict) and state.get("stopped_epoch")
            for state in self._carried["callbacks"].values()
        ):
            return
        end = min(epochs * steps, self._loader.train_iters or epochs * steps)
        while (start := self.batches_trained) < end:
            epoch, done = divmod(start, steps)
            yield {
                "initial_epoch": epoch,
                "epochs": epoch + 1 if done else max(epoch + 1, end // steps),
                "steps_per_epoch": min(steps - done, end - start),
                "shuffle": False,  # The loader shuffles, and Keras warns that it cannot.
            }
            if self.batches_trained == start or getattr(self.model, "stop_training", False):
                return

    def on_train_begin(self, logs: object = None) -> None:
        if self._settings is None and self._checkpoints.paths:
            raise ConfigError(
                f"{self._checkpoints.folder} has checkpoints.\n"
                "Pass start_batch=resume.restore(model) to dataset(), or use another folder."
            )
        self._settings = self._settings or self._current_settings()
        if self._latest:
            _assign(self.model.variables, self._latest)
        self._interrupts.hold()

    def on_train_batch_begin(self, batch: int, logs: object = None) -> None:
        """Saving here, not at a batch's end, lets all other callbacks finish first, in any order."""
        self._put_back()
        self._first_of_execution, self._latest = batch, None
        # Validation follows an epoch's last batch. With this one saved, it can be broken off at no loss.
        is_last = batch + 1 == self.params.get("steps")
        if (
            self._interrupts.pending
            or is_last
            or not self.batches_trained
            or self.batches_trained // self._every > self.batches_saved // self._every
        ):
            self._save()

    def on_train_batch_end(self, batch: int, logs: Mapping[str, float] | None = None) -> None:
        if not math.isfinite((logs or {}).get("loss", 0)):
            self._stop(f"The loss of batch {self.batches_trained:,} is not finite", self.batches_trained)
        self.batches_trained += (
            min(batch + 1, self.params.get("steps") or batch + 1) - self._first_of_execution
        )

    def on_test_batch_end(self, batch: int, logs: object = None) -> None:
        if self._interrupts.pending and self.batches_trained - self.batches_saved <= 1:
            self._interrupts.release()

    def on_epoch_end(self, epoch: int, logs: object = None) -> None:
        if any(getattr(callback, "restore_best_weights", False) for callback in self._callbacks.values()):
            self._latest = [variable.numpy() for variable in self.model.variables]

    def on_train_end(self, logs: object = None) -> None:
        self._put_back()
        self._save()
        self._carried = self._transient_state()
        self._interrupts.release()

    def _newest(self) -> State | None:
        return self._checkpoints.newest()

    def _data_settings(self) -> list[str]:
        """Returns the names of the settings that `new_order` lets change."""
        return list(self._loader.fingerprint)

    @property
    def _variables(self) -> list[keras.Variable]:
        """Dropout's seeds are among the model's."""
        return [*self.model.variables, *self.model.optimizer.variables]

    def _save(self) -> None:
        is_complete = self.model.built and self.model.optimizer.built
        if is_complete and (self.batches_trained > self.batches_saved or not self._checkpoints.paths):
            latest = self._latest or []
            values = [*latest, *(variable.numpy() for variable in self._variables[len(latest) :])]
            if not all(np.isfinite(value).all() for value in values):
                batch = self.batches_trained - 1
                self._stop(f"After batch {batch:,} some weights are not finite", batch)
            place = self._loader.place(self.batches_trained)
            state = {
                "batches_trained": self.batches_trained,
                "order_start": place.order_start,
                "stream": {"shard": place.shard, "origin": place.origin, "bookmark": place.bookmark},
                "settings": self._settings,
                "variables": values,
            }
            self._checkpoints.save(self.batches_trained, state | self._transient_state())
            self.batches_saved = self.batches_trained
        if self._interrupts.pending:
            self._interrupts.release()

    def _transient_state(self) -> State:
        def state_of(callback: keras.callbacks.Callback) -> Any:
            if hasattr(callback, "get_state"):
                return callback.get_state()
            return {name: getattr(callback, name) for name in _KERAS_STATE if hasattr(callback, name)}

        return {
            "metrics": [variable.numpy() for variable in self.model.metrics_variables],
            "callbacks": {name: state_of(callback) for name, callback in self._callbacks.items()},
        }

    def _put_back(self) -> None:
        carried, self._carried = self._carried, None
        if carried is None:
            return
        steps = self._steps_per_epoch or self._loader.steps_per_epoch or self.params.get("steps")
        if not steps or self.batches_trained % steps:
            _assign(self.model.metrics_variables, carried["metrics"])
        for name, callback in self._callbacks.items():
            if not hasattr(callback, "set_state"):
                vars(callback).update(carried["callbacks"].get(name, {}))

    def _stop(self, problem: str, batch: int) -> None:
        self._interrupts.release()
        raise Error(
            f"{problem}. The last good checkpoint, of {self.batches_saved:,} batches, "
            f"is kept in {self._checkpoints.folder}.\n"
            f"Look at loader.dataset(start_batch={batch}), or start a run with another seed or a lower rate."
        )

    def _current_settings(self) -> State:
        config = self.model.optimizer.get_config()
        optimizer = {name: value for name, value in config.items() if name != "name"}
        if "inner_optimizer" in optimizer:  # Under loss scaling. Keras numbers its name anew in each process.
            optimizer["inner_optimizer"]["config"].pop("name", None)
        settings = {
            **self._own_settings,
            **self._loader.fingerprint,
            **getattr(self.model, "fingerprint", {}),
            "optimizer": type(self.model.optimizer).__name__,
            **{f"the optimizer's {name}": value for name, value in optimizer.items()},
        }
        return as_json(settings)


def _assign(variables: Sequence[keras.Variable], values: Sequence[Any]) -> bool:
    """Assigns all, or if their shapes differ, none."""
    if fits := [tuple(variable.shape) for variable in variables] == [np.shape(value) for value in values]:
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)
    return fits
