"""A folder of checkpoints, and whether a run may go on from one.

Each is one `.npz` file, whose own checksums show any damage.
"""

import json
import warnings
import zipfile
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tfpipe.core.errors import ConfigError, DataError, DataWarning
from tfpipe.core.storage import atomic

State = dict[str, Any]  # JSON, in which NumPy arrays may stand too.

_FORMAT_VERSION = 3
_KEPT = 2
_ARRAY = "$array"
_MEANING_OF_IDS = ("vocabulary", "labels", "tokenizer")


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @property
    def paths(self) -> list[Path]:
        """The newest first."""
        return sorted(self.folder.glob("step_*.npz"), reverse=True)

    def save(self, step: int, state: State) -> None:
        arrays: dict[str, Any] = {}

        def set_aside(value: object) -> object:
            if not isinstance(value, np.ndarray | np.generic) or value.dtype == object:
                raise ConfigError(f"A checkpoint holds JSON values and numeric arrays, not {value!r:.60}.")
            arrays[name := str(len(arrays))] = value
            return {_ARRAY: name}

        text = json.dumps({"format_version": _FORMAT_VERSION, **state}, default=set_aside)
        with atomic(self.folder / f"step_{step:012}.npz") as draft:
            np.savez(draft, state=np.frombuffer(text.encode(), np.uint8), **arrays)
        for path in self.paths[_KEPT:]:
            path.unlink(missing_ok=True)

    def newest(self) -> State | None:
        """Damaged ones are passed over with a warning. None if there is no checkpoint at all."""
        damaged = []
        for path in self.paths:
            if (state := _load(path)) is None:
                damaged.append(path)
                continue
            if state.pop("format_version") > _FORMAT_VERSION:
                raise DataError(path, "it is from a newer tfpipe", "Upgrade tfpipe.")
            for newer in damaged:
                warnings.warn(
                    f"{newer} is damaged, so training resumes from {path.name}.", DataWarning, stacklevel=3
                )
                newer.replace(newer.with_suffix(".damaged"))
            return {"order_start": 0, "stream": {}} | state  # Versions 2 and 3 added them.
        if damaged:
            raise DataError(
                self.folder, "every checkpoint is damaged", "Copy them again, or start a new run."
            )
        return None

    def clear_drafts(self) -> None:
        """A kill during a save leaves one."""
        for path in self.folder.glob(".step_*.partial.npz"):
            path.unlink(missing_ok=True)


def _load(path: Path) -> State | None:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            text = arrays["state"].tobytes()
            return json.loads(
                text, object_hook=lambda value: arrays[value[_ARRAY]][()] if _ARRAY in value else value
            )
    except PermissionError:
        raise
    except (zipfile.BadZipFile, OSError, EOFError, ValueError, KeyError, RuntimeError, SyntaxError):
        return None


class Change(NamedTuple):
    name: str
    before: Any
    now: Any

    @property
    def alters_ids(self) -> bool:
        """Whether an id would stand for another word. What follows a comma is only how ids are arranged."""
        before, now = (str(value).partition(", ")[0] for value in (self.before, self.now))
        return self.name in _MEANING_OF_IDS and (isinstance(self.now, list) or before != now)

    def __str__(self) -> str:
        before, now = (f"{it:.7g}" if isinstance(it, float) else it for it in (self.before, self.now))
        return f"{self.name} was {before}, and is now {now}"


def changed_settings(saved: State, now: State) -> list[Change]:
    # Another version of Keras may give its optimizers other settings, so only a user's own must be in both.
    return [
        Change(name, saved.get(name), now.get(name))
        for name in saved | now
        if (name in saved and name in now) or name.startswith("the setting")
        if _without_modules(saved.get(name)) != _without_modules(now.get(name))
    ]


def _without_modules(setting: Any) -> Any:
    """Keras notes the module of a schedule's class. The schedule is the same if its class has moved."""
    if not isinstance(setting, dict):
        return setting
    left_out = ("module",) if "class_name" in setting else ()
    return {name: _without_modules(value) for name, value in setting.items() if name not in left_out}


def require_resumable(
    folder: Path, changes: Sequence[Change], of_data: Collection[str], allows_new_order: bool
) -> None:
    """A new order can make up for changes in the settings that are named in `of_data`, and for no others."""
    listing = "".join(f"\n  {change}" for change in changes)
    if any(change.name not in of_data or change.alters_ids for change in changes):
        raise ConfigError(
            f"The run in {folder} cannot be resumed with other settings or another vocabulary:{listing}\n"
            "Change them back, or start a new run in another folder."
        )
    if changes and not allows_new_order:
        raise ConfigError(
            f"The run in {folder} would not get the batches that it had:{listing}\n"
            "Change that back. Or keep its weights, optimizer and step count, and start a new pass over the "
            "data: pass --new-order, or in Python new_order=True."
        )
