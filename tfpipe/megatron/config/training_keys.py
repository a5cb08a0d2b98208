"""The keys of Megatron-Bridge's `train:` and `validation:` blocks that bear on data."""

from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

from tfpipe.core.checks import Flag, Natural, Positive, check, real, whole
from tfpipe.core.errors import ConfigError, suggestion

_COUNTS = {  # With the least of each.
    **dict.fromkeys(("global_batch_size", "micro_batch_size", "train_samples"), 1),
    **dict.fromkeys(("eval_global_batch_size", "eval_micro_batch_size"), 1),
    **dict.fromkeys(("train_iters", "eval_iters", "eval_interval"), 0),
}
_FLAGS = ("decrease_batch_size_if_needed", "eval_at_step_zero", "full_validation", "skip_train")
_OTHERS = ("num_epochs", "multiple_validation_sets", "validation_set_names")
_ONE_SIZE = "A loader has one batch size. Make a loader for each, and carry consumed_samples over"
_UNSUPPORTED = {
    "rampup_batch_size": _ONE_SIZE,
    "step_batch_size_schedule": _ONE_SIZE,
    "iterations_to_skip": "Pass over those batches in your own loop",
}
# How the keys start that steer the training loop, and change no batch.
_OF_THE_LOOP = (
    *("_", "check_", "empty_unused_memory", "exit_", "gpu_sniff", "manual_gc"),
    *("skip_sync", "start_eval", "test_mode", "train_sync"),
    *("eval_empty_cuda_cache", "freeze_all_layers", "vision_pretraining"),
)


class TrainingKeys(NamedTuple):
    """What is None has not been given. `eval_iters` is then the whole split."""

    batch_size: int | None
    micro_batch_size: int | None
    eval_batch_size: int | None
    eval_micro_batch_size: int | None
    train_iters: int | None
    train_samples: int | None
    num_epochs: float | None
    eval_iters: int | None
    eval_interval: int | None
    eval_at_step_zero: bool
    skip_train: bool
    validation_sets: Any
    validation_set_names: list[str] | None

    @property
    def num_samples(self) -> list[int | None]:
        """Bridge's `train_val_test_num_samples`: what a whole run takes of each split. None is all of it."""
        train = self.train_samples or _product(self.train_iters, self.batch_size)
        if (test := _product(self.eval_iters, self.eval_batch_size)) is None:
            return [train, None, None]
        if not self.eval_interval:  # Without an interval it validates once, at the end; with 0, never.
            validations = 1 if self.eval_interval is None else 0
        elif self.train_iters is None:
            return [train, None, test]
        else:
            validations = self.train_iters // self.eval_interval + 1
        return [train, (validations + self.eval_at_step_zero) * test, test]

    def uses(self, split: str) -> bool:
        return not self.skip_train if split == "train" else self.eval_iters != 0

    def named(self, sets: dict[Any, Any]) -> dict[Any, Any]:
        """The validation sets under `validation_set_names`, if there are any."""
        if (names := self.validation_set_names) is None:
            return sets
        if not isinstance(names, list) or not len(sets) == len(names) == len(set(map(str, names))):
            raise ConfigError(
                f"validation_set_names must list {len(sets)} different names, not {names!r:.60}."
            )
        return dict(zip(names, sets.values(), strict=True))


def training_keys(
    blocks: Mapping[str, Any],
    dataset: Mapping[str, Any],
    batch_size: int | None,
    world_size: int,
    eval_iters: int | None,
) -> TrainingKeys:
    """Reads the two blocks. `dataset` has the checked keys of its block, and the arguments win over all."""
    train, validation = _checked(blocks, "train"), _checked(blocks, "validation")
    for name in ("global_batch_size", "micro_batch_size"):
        if name in validation:
            validation[f"eval_{name}"] = validation.pop(name)
    given = train | validation  # Bridge lets validation's keys stand under train too.
    for name in train.keys() & validation.keys() & {*_COUNTS, *_FLAGS}:
        if train[name] != validation[name]:
            raise ConfigError(f"train.{name} has no effect beside validation.{name}.\nGive one of them.")
    for name in blocks.keys() - {"train", "validation"}:
        if name in (*_COUNTS, *_FLAGS, *_OTHERS):
            raise ConfigError(f"{name} has no effect outside the blocks train and validation.\nMove it.")
        if near := suggestion(name, ("train", "validation")):
            raise ConfigError(f"The block {name} is unknown.{near}")
    if batch_size is not None:
        check("The batch size", batch_size, Positive)
    if eval_iters is not None:
        check("eval_iters", eval_iters, Natural)
    elif not (given.get("full_validation") or dataset["full_validation"]):
        eval_iters = given.get("eval_iters")
    sets = dataset["multiple_validation_sets"] or given.get("multiple_validation_sets")
    if "validation_set_names" in given and not sets:
        raise ConfigError("validation_set_names needs multiple_validation_sets.")
    whole, micro = _batch_sizes(given, batch_size, world_size)
    own_size = given.get("eval_global_batch_size") or given.get("eval_micro_batch_size", 0) * world_size
    eval_size, eval_micro = batch_size or own_size or whole, given.get("eval_micro_batch_size", micro)
    return TrainingKeys(
        batch_size=whole,
        micro_batch_size=micro,
        eval_batch_size=eval_size,
        eval_micro_batch_size=None
        if not eval_micro or (eval_size or 0) % (eval_micro * world_size)
        else eval_micro,
        train_iters=_train_iters(given, whole),
        train_samples=given.get("train_samples"),
        num_epochs=given.get("num_epochs"),
        eval_iters=eval_iters,
        eval_interval=given.get("eval_interval"),
        eval_at_step_zero=given.get("eval_at_step_zero", False),
        skip_train=given.get("skip_train", False),
        validation_sets=sets,
        validation_set_names=given.get("validation_set_names"),
    )


def block_of(blocks: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    if not isinstance(block := blocks.get(name) or {}, Mapping):
        raise ConfigError(f"{name} must be a block of keys, not {block!r:.60}.")
    return block


def _checked(blocks: Mapping[str, Any], block: str) -> dict[str, Any]:
    given = {name: value for name, value in block_of(blocks, block).items() if value not in (None, [])}
    for name, value in given.items():
        key = f"{block}.{name}"
        if name in _UNSUPPORTED:
            raise ConfigError(f"{key} is not supported.\n{_UNSUPPORTED[name]}, and set it to null.")
        if name in _COUNTS:
            check(key, value, Annotated[int, whole(_COUNTS[name], 2**62)])
        elif name in _FLAGS:
            check(key, value, Flag)
        elif name == "num_epochs":
            check(key, value, Annotated[float, real(1e-9)])
        elif name not in _OTHERS and not str(name).startswith(_OF_THE_LOOP):
            near = suggestion(name, [*_COUNTS, *_FLAGS, *_OTHERS])
            raise ConfigError(f"The key {key} is unknown.{near}")
    return given


def _batch_sizes(
    given: Mapping[str, Any], batch_size: int | None, world_size: int
) -> tuple[int | None, int | None]:
    """Returns the global batch size and the micro batch size."""
    whole = batch_size or given.get("global_batch_size")
    if (micro := given.get("micro_batch_size")) is None:
        return whole, None
    step = micro * world_size
    if whole is None or whole % step == 0:
        return whole or step, micro
    if batch_size:
        return batch_size, None
    if given.get("decrease_batch_size_if_needed") and whole > step:
        return whole - whole % step, micro
    raise ConfigError(f"micro_batch_size ({micro}) on {world_size} ranks does not divide global_batch_size.")


def _train_iters(given: Mapping[str, Any], batch_size: int | None) -> int | None:
    """Returns the run's steps. Bridge saves `train_iters` beside the key that it was derived from."""
    if "train_samples" not in given:
        return given.get("train_iters")
    if batch_size is None or batch_size > given["train_samples"]:
        raise ConfigError(
            "train_samples needs a batch size that is no larger.\nPass batch_size, or set global_batch_size."
        )
    saved = given["train_samples"] // given.get("global_batch_size", batch_size)
    if "num_epochs" in given or given.get("train_iters", saved) != saved:
        raise ConfigError("Give only one of train_iters, train_samples and num_epochs.")
    return given["train_samples"] // batch_size


def _product(first: int | None, second: int | None) -> int | None:
    return None if first is None or second is None else first * second
