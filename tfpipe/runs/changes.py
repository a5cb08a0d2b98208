"""How a run's settings differ from its checkpoint's, and whether it may go on all the same."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tfpipe.errors import ConfigError
from tfpipe.runs.checkpoints import State

_MEANING_OF_IDS = ("vocabulary", "labels", "tokenizer")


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
        if saved.get(name) != now.get(name)
    ]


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
