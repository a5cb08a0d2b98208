"""A loader's place, as `state_dict` gives it and `load_state_dict` takes it."""

import json
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pydantic

from tfpipe.core.errors import ConfigError, DataWarning
from tfpipe.loader.bookmarks import Bookmark, Bookmarks
from tfpipe.loader.plans.plan import Plan
from tfpipe.loader.plans.streamed import StreamedOrder

_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Place:
    """All that a loader of the same fingerprint needs to go on after `batch` batches.

    Attributes:
        shard: The rank, if each reads its own data.
        origin: In a stream, the numbers of the `Bookmark` at which this order began,
        bookmark: and of the latest before the batch.
    """

    batch: pydantic.NonNegativeInt
    order_start: pydantic.NonNegativeInt
    shard: int = 0
    origin: list[int] | None = None
    bookmark: list[int] | None = None

    @classmethod
    def after(cls, batch: int, plan: Plan) -> "Place":
        if (bookmarks := plan.bookmarks) is None:
            return cls(batch, plan.order_start, plan.settings.shard)
        origin, bookmark = bookmarks.origin.numbers, bookmarks.before(batch).numbers
        return cls(batch, plan.order_start, plan.settings.shard, origin, bookmark)

    def restore(self, plan: Plan) -> None:
        """Another rank's bookmark is of no use, so then the stream must read its way."""
        plan.start_new_order(self.order_start)
        if isinstance(plan.order, StreamedOrder) and self.origin and self.bookmark:
            plan.order.bookmarks = Bookmarks(Bookmark.of(self.origin))
            if self.shard == plan.settings.shard:
                plan.order.bookmarks.add(Bookmark.of(self.bookmark))


@dataclass(frozen=True)
class _State:
    format_version: int
    fingerprint: dict[str, Any]
    place: Place


def state_of(place: Place, fingerprint: Mapping[str, Any]) -> dict[str, Any]:
    return as_json({"format_version": _FORMAT_VERSION, "fingerprint": fingerprint, "place": vars(place)})


def load_state(given: Any, plan: Plan, fingerprint: Mapping[str, Any]) -> int:
    """Takes one rank's state or a list of all ranks', and returns the batch to go on at."""
    is_list = isinstance(given, list | tuple) and len(given) > 0
    states, now = [_parsed(each) for each in (given if is_list else [given])], as_json(fingerprint)
    for state in states:
        _require_same(state.fingerprint, now)
    places, ranks = [state.place for state in states], states[0].fingerprint.get("world_size") or 1
    if len(batches := sorted({place.batch for place in places})) > 1:
        raise ConfigError(
            f"These states are from different steps, {batches[0]:,} to {batches[-1]:,}.\n"
            "Take each rank's state after the same batch."
        )
    if ranks != plan.settings.shards:
        _take_over(places, ranks, plan)
    elif own := next((place for place in places if place.shard == plan.settings.shard), None):
        own.restore(plan)
    else:
        raise ConfigError(
            f'This is the state of rank {places[0].shard}, and with sharding="files" rank '
            f"{plan.settings.shard} has its own.\nSave each rank's state, and load its own or all as a list."
        )
    return batches[0]


def _take_over(places: Sequence[Place], ranks: int, plan: Plan) -> None:
    change = f"world_size was {ranks}, and is now {plan.settings.shards}"
    if sorted(place.shard for place in places) != list(range(ranks)):
        raise ConfigError(
            f'{change}. With sharding="files" each rank has its own state.\n'
            f"Give load_state_dict the list of all {ranks} ranks' states."
        )
    batch, bookmarks = places[0].batch, [Bookmark.of(place.bookmark) for place in places if place.bookmark]
    if isinstance(plan.order, StreamedOrder):
        plan.start_new_order(places[0].order_start)
        plan.order.take_over(batch, bookmarks)
        repeated = "the pools in progress are read again, from the slowest rank's on"
    else:
        plan.start_new_order(batch)
        repeated = "the epoch in progress starts again"
    warnings.warn(f"{change}. No record is lost, but {repeated}.", DataWarning, stacklevel=4)


def _parsed(given: Any) -> _State:
    if (
        isinstance(given, Mapping)
        and isinstance(version := given.get("format_version"), int)
        and version > _FORMAT_VERSION
    ):
        raise ConfigError("This state is from a newer tfpipe.\nUpgrade tfpipe.")
    try:
        return pydantic.TypeAdapter(_State).validate_python(given)
    except pydantic.ValidationError:
        raise ConfigError(
            f"load_state_dict takes what state_dict() gave, or a list of those, not {given!r:.60}."
        ) from None


def _require_same(saved: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    if saved.get("world_size") != now.get("world_size"):  # The windows follow from a rank's rows.
        window = {name: size for name, size in now["order"].items() if name == "window"}
        saved = {**saved, "world_size": now.get("world_size"), "order": saved.get("order", {}) | window}
    changes = [
        f"\n  {name} was {saved.get(name)}, and is now {now.get(name)}"
        for name in {**saved, **now}
        if saved.get(name) != now.get(name)
    ]
    if changes:
        raise ConfigError(
            f"This state is of a loader that gave other batches:{''.join(changes)}\n"
            "Change that back. Or start a new pass over the data, as --new-order does: "
            'loader.start_new_order(state["place"]["batch"]).'
        )


def as_json(value: Any) -> Any:
    """As it will be when it is read back, so that the two compare equal."""
    return json.loads(json.dumps(value, default=lambda other: type(other).__name__))
