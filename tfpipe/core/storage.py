"""Files and folders that appear whole or not at all, versioned JSON, and files of settings."""

import codecs
import errno
import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import filelock
import pydantic
import yaml

from tfpipe.core.errors import ConfigError, DataError

PathLike = str | os.PathLike[str]

BUFFER_BYTES = 2**20  # With the default, each record is a system call.
T = TypeVar("T")

_OURS = ".tfpipe"  # How the names of locks and unfinished folders start.


def is_remote(path: PathLike) -> bool:
    """Whether it has a scheme other than file://. `Path` makes one slash of the two."""
    return re.match(r"(?!file:)(\w+::)*\w{2,}:/", os.fspath(path)) is not None


def without_secrets(path: str) -> str:
    """A URL without its password, and without its query, which may be signed."""
    if re.search(r"(?i)\bhttps?:/", path):
        return re.sub(r"(?<=:/)(/?)[^/?#]*@|[?#].*", r"\1", path)
    return re.sub(r"(?<=://)[^/@:]*:(?!\d+/)[^@]*@|\?[\w-]+=.*", "", path) if "://" in path else path


def local(path: PathLike) -> Path:
    """What the user typed, as a path on this machine. A remote one is refused."""
    if is_remote(path):
        named = without_secrets(re.sub(":/+", "://", os.fspath(path), count=1))
        raise ConfigError(
            f"{named} is remote, and a local path is needed here.\nUse one, or mount the bucket."
        )
    return Path(os.path.expanduser(re.sub("^file:/+", "/", os.fspath(path))))


@contextmanager
def atomic(path: Path, is_scratch: bool = False) -> Iterator[Path]:
    """Yields a hidden path to write a file at, and puts that at `path` on success.

    A scratch file need not outlive a power cut, so it may never reach the disk.
    """
    path = local(path).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.stem}.{uuid.uuid4().hex[:8]}.partial{path.suffix}")
    try:
        with writing(path, draft):
            yield draft
            if not is_scratch:
                _flush(draft)
            os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path, replace: bool = False) -> Iterator[Path]:
    """Yields a hidden folder to fill, and puts it at `path` on success. It clears what a killed job left.

    An empty folder may be a mount point or someone's working directory, so it is filled and not replaced.
    Its JSON or protobuf file, by which readers know it, arrives last.
    """
    path = local(path).resolve()
    fills = path.is_dir() and not _content(path)
    (parent := path if fills else path.parent).mkdir(parents=True, exist_ok=True)
    lock, draft, old = (parent / f"{_OURS}-{path.name}.{role}" for role in ("lock", "partial", "old"))
    with (
        locked(lock, f"Another job is writing {path}.\nWait for it, or give another --out."),
        writing(path, draft),
    ):
        if not replace:
            require_unused(path)
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        try:
            yield draft
            files = sorted(draft.iterdir(), key=lambda file: file.suffix in (".json", ".pb"))
            for file in draft.rglob("*"):
                _flush(file)
            if fills:
                for file in files:
                    file.rename(path / file.name)
            else:
                if path.exists():
                    shutil.rmtree(old, ignore_errors=True)
                    path.rename(old)
                draft.rename(path)
                shutil.rmtree(old, ignore_errors=True)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def writing(path: Path, draft: Path | None = None) -> Iterator[None]:
    """Names `path` in an `OSError` that names nothing, as a full disk's does, or only its hidden `draft`."""
    try:
        yield
    except OSError as error:
        is_of_draft = draft is not None and str(error.filename).startswith(str(draft))
        if error.errno and error.errno != errno.EPIPE and (error.filename is None or is_of_draft):
            error.filename = str(path)
        raise


@contextmanager
def locked(path: Path, refusal: str) -> Iterator[None]:
    """The operating system frees the lock when its process ends, however that happens."""
    lock = filelock.FileLock(path, timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise ConfigError(refusal) from None
    try:
        yield
    finally:
        with suppress(OSError):
            path.unlink()
        lock.release()


def require_unused(folder: Path, fix: str = "Give another --out, or remove it.") -> None:
    if blocker := next(filter(Path.is_file, folder.parents), None):
        raise ConfigError(f"{blocker} is a file, so {folder} cannot be made.\nGive another --out.")
    if folder.exists() and (not folder.is_dir() or _content(folder)):
        raise ConfigError(f"{folder} exists and is not an empty folder.\n{fix}")


def checksum(path: Path) -> str:
    with reading(path), path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _content(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if not path.name.startswith(_OURS)]


def _flush(path: Path) -> None:
    """Without it, a power cut could keep the new name and lose the content."""
    if path.is_file():
        with path.open("r+b") as file:
            os.fsync(file.fileno())


def rejection_reason(folder: Path, lacks: str) -> str:
    """Why `folder` is of no use: `lacks`, unless it is no folder at all."""
    if folder.is_dir():
        return lacks
    return "it is a file, not a folder" if folder.exists() else "there is no such folder"


@contextmanager
def reading(path: PathLike) -> Iterator[None]:
    """Turns the operating system's refusal to read `path` into a `DataError`."""
    try:
        yield
    except OSError as error:
        cause = f"it cannot be read ({error.strerror or error})"
        raise DataError(path, cause, "Check the path and its permissions.") from None


def read_settings(path: PathLike) -> dict[str, Any]:
    """Reads a mapping from YAML or JSON. No tag in it can run code."""
    with reading(path):
        stored = Path(path).expanduser().read_bytes()
    try:
        try:
            content = json.loads(stored)
        except ValueError:
            content = yaml.load(stored, _StrictLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = f"it is not plain YAML or JSON ({getattr(error, 'problem', None) or type(error).__name__})"
        raise DataError(path, cause, "Mend it.", mark and mark.line + 1) from None
    if not isinstance(content, dict):
        raise DataError(path, "it holds no settings", "Write one `name: value` a line.")
    return content


class _StrictLoader(yaml.SafeLoader):
    """PyYAML would take the last of two equal keys in silence, and 1e-3 for a word."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = [key.value for key, _ in node.value]
        for at, (key, _) in enumerate(node.value):
            if key.value in names[:at]:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


_StrictLoader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d+(\.\d*)?[eE][-+]?\d+$"), list("-+0123456789")
)


def write_versioned(path: Path, version: int, content: dict[str, Any]) -> None:
    with atomic(path) as draft:
        draft.write_text(json.dumps({"format_version": version, **content}, indent=2) + "\n", "utf-8")


def read_versioned(path: Path, version: int, kind: type[T], fix: str, **defaults: Any) -> T:
    """Reads what `write_versioned` stored, as the dataclass `kind`. `fix` says how to make the file anew."""
    if not path.is_file():
        raise DataError(path.parent, rejection_reason(path.parent, f"it has no {path.name}"), fix)
    with reading(path):
        stored = path.read_bytes()
    try:
        if (
            found := _Versioned.model_validate_json(stored.removeprefix(codecs.BOM_UTF8)).format_version
        ) > version:
            cause = f"it has format version {found}, and this tfpipe reads up to {version}"
            raise DataError(path, cause, "Upgrade tfpipe.")
        content = defaults | json.loads(stored)
        del content["format_version"]
        return pydantic.TypeAdapter(kind).validate_python(content, extra="forbid")
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        fault = f"{'.'.join(map(str, first['loc']))}: {first['msg']}".removeprefix(": ")
        raise DataError(path, f"it is damaged, or is not tfpipe's ({fault})", fix) from None


class _Versioned(pydantic.BaseModel):
    format_version: int


def absolute(path: str) -> str:
    return path if is_remote(path) else str(local(path).absolute())
