"""What `prepare`, `load` and `inspect` are asked for, whatever the task."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from tfpipe.core.checks import Natural, check_fields, flag, one_of
from tfpipe.core.errors import ConfigError
from tfpipe.core.ports import VocabSize
from tfpipe.core.storage import PathLike, local, require_unused
from tfpipe.files.options import ReadOptions

Splits = Mapping[str, Path | Sequence[str]]

_DEFAULT_VOCAB_SIZE = 50_000


@dataclass(frozen=True)
class PrepareOptions:
    read: ReadOptions = ReadOptions()
    vocab: Path | None = None
    vocab_size: VocabSize | None = None
    tokenizer: str | None = None
    val_share: float | None = None
    test_share: float | None = None
    seed: Natural = 0
    force: bool = False
    runner: str | None = None
    runner_flags: Sequence[str] = ()
    eod_id: int | None = None
    keep_duplicates: bool = False
    whole_file: bool = False
    open_to_network: bool = False

    def __post_init__(self) -> None:
        check_fields(self, flag)
        if not self.runner:
            self.refuse(["open_to_network"], "a job without --runner")
        if not (all(share > 0 for share in self.shares.values()) and sum(self.shares.values()) < 1):
            raise ConfigError(
                "--val-share and --test-share must be above 0 and add up to less than 1, as 0.05 is."
            )

    @property
    def most_ids(self) -> int:
        return _DEFAULT_VOCAB_SIZE if self.vocab_size is None else self.vocab_size

    @property
    def shares(self) -> dict[str, float]:
        given = {"val": self.val_share, "test": self.test_share}
        return {name: share for name, share in given.items() if share is not None}

    def refuse(self, names: Iterable[str], user: str) -> None:
        given = vars(self) | vars(self.read)
        for name in names:
            if given[name] is not False and given[name] not in (None, ()):
                raise ConfigError(f"{flag(name)} is not for {user}. Leave it out.")

    def check(self, splits: Splits, out: Path, inputs: Iterable[Path] = ()) -> None:
        """The `inputs` are known only once they have been listed."""
        local(out)
        if wrong := sorted(splits.keys() & self.shares.keys()):
            raise ConfigError(
                f"--{wrong[0]} and --{wrong[0]}-share both give the {wrong[0]} split. Pass one of them."
            )
        if not (self.force and out.is_dir()):
            require_unused(
                out, "Give another --out" + (", or pass --force to replace it." if out.is_dir() else ".")
            )
        elif any(out.iterdir()):
            for path in (Path.cwd(), Path.home(), *inputs):
                if path.resolve().is_relative_to(out.resolve()):
                    raise ConfigError(f"--force would delete {path}, which is in {out}.\nGive another --out.")


@dataclass(frozen=True)
class LoadOptions:
    """The arguments of `tfpipe.load`."""

    on_error: Annotated[str, one_of("fail", "skip")] = "fail"
    keep: Sequence[str] | None = None
    weight_field: str | None = None

    def __post_init__(self) -> None:
        check_fields(self)


@dataclass(frozen=True)
class InspectOptions:
    """What is None follows the data and the preset."""

    read: ReadOptions = ReadOptions(on_error="skip")
    preset: str = "small"
    vocab: Path | None = None
    vocab_size: int | None = None
    tokenizer: str | None = None
    max_enc_steps: int | None = None
    max_dec_steps: int | None = None
    batch_size: int | None = None
    eod_id: int | None = None

    def require_only(self, names: Collection[str], path: PathLike) -> None:
        for name, usual in vars(InspectOptions()).items():
            if name not in names and getattr(self, name) != usual:
                given = "A field or format" if name == "read" else flag(name)
                raise ConfigError(f"{given} is not for {path}. Leave it out.")
