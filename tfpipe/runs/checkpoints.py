"""A folder of checkpoints. Each is one `.npz` file, whose own checksums show any damage."""

import json
import warnings
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from tfpipe.errors import ConfigError, DataError, DataWarning
from tfpipe.storage import atomic

State = dict[str, Any]  # JSON, in which NumPy arrays may stand too.

_FORMAT_VERSION = 2
_KEPT = 2
_ARRAY = "$array"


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
            return {"order_start": 0} | state  # Version 2 added it.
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
