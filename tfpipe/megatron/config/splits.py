"""The sources that each kind of configuration names."""

import hashlib
import re
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tfpipe.core.checks import Rate, check
from tfpipe.core.errors import ConfigError, DataError, import_extra
from tfpipe.core.storage import is_remote, local, without_secrets
from tfpipe.data.source import Source, Subset, leaves
from tfpipe.files.remote.copies import download
from tfpipe.files.remote.store import blob_at
from tfpipe.megatron.config.keys import Blend, Span, parse_blend, parse_split
from tfpipe.megatron.indexed import prefixes_in
from tfpipe.megatron.tokens import TokenSource
from tfpipe.pairs.reading import read_pairs

SPLITS = ("train", "validation", "test")

_FILES = dict(zip(SPLITS, ("training.jsonl", "validation.jsonl", "test.jsonl"), strict=True))
_HUB_NAMES = {
    "train": ("train", "training"),
    "validation": ("validation", "val", "valid", "dev", "eval"),
    "test": ("test", "testing"),
}


class Mix(NamedTuple):
    sources: list[Source]
    weights: list[float] | None = None


Mixes = dict[str, Mix | dict[Any, Mix]]  # By split. Validation may have several sets, by name.


def indexed(keys: Mapping[str, Any]) -> Mixes:
    given = [name for name in ("blend", "data_path", "blend_per_split") if keys[name]]
    if given == ["blend", "data_path"] and len({repr(parse_blend(name, keys[name])) for name in given}) == 1:
        given.pop()  # Bridge derives the one from the other, and saves both.
    if len(given) != 1:
        found = f"{' and '.join(given)} are given" if given else "none is given"
        raise ConfigError(
            f"Give one of blend, data_path and blend_per_split: {found}.\nFor mock data, set mock: true."
        )
    plans = (
        _per_split(keys)
        if keys["blend_per_split"]
        else _by_ratio(keys, parse_blend(given[0], keys[given[0]]))
    )
    prefixes = list(dict.fromkeys(prefix for (listed, _), _ in plans.values() for prefix in listed))
    with ThreadPoolExecutor(keys["num_dataset_builder_threads"]) as pool:
        opened = dict(zip(prefixes, pool.map(partial(_open_indexed, keys), prefixes), strict=True))
    return {
        split: Mix([_share(opened[prefix], span, split) for prefix in listed], weights)
        for split, ((listed, weights), span) in plans.items()
    }


def validation_sets(keys: Mapping[str, Any], sets: Any, mixes: Mixes) -> Mixes:
    """What `multiple_validation_sets` puts in the place of the one validation split."""
    if not sets:
        return {}
    if isinstance(sets, Mapping):
        opened = partial(_open_indexed, keys) if keys["kind"] in ("indexed", "mock") else read_pairs
        return {"validation": {name: Mix([opened(path)]) for name, path in sets.items()}}
    if sets is not True or not keys["blend_per_split"] or not isinstance(mix := mixes.get("validation"), Mix):
        raise ConfigError(
            "multiple_validation_sets is a mapping of names to paths, "
            "or true for the validation prefixes in blend_per_split."
        )
    return {"validation": {source.name: Mix([source]) for source in mix.sources}}


def each_mix(mixes: Mixes) -> list[Mix]:
    return [each for mix in mixes.values() for each in (mix.values() if isinstance(mix, dict) else [mix])]


def token_sources(mixes: Mixes) -> list[TokenSource]:
    found = (leaf for mix in each_mix(mixes) for source in mix.sources for leaf in leaves(source))
    return [leaf for leaf in found if isinstance(leaf, TokenSource)]


def _open_indexed(keys: Mapping[str, Any], path: str) -> TokenSource:
    cache = keys["path_to_cache"] and local(keys["path_to_cache"])
    place = _downloaded(path, keys["object_storage_cache_path"]) if is_remote(path) else local(path)
    prefix, *others = prefixes_in(place) or [place]
    if others:
        raise ConfigError(f"{path} names {len(others) + 1} indexed datasets. List each prefix.")
    source = TokenSource.open(prefix, keys["mmap_bin_files"], cache)
    source.name = without_secrets(str(path))
    return source


def _downloaded(url: str, folder: str | None) -> Path:
    """The local prefix of a remote dataset. The tokens are read through a memory map, so both files come."""
    if folder is None:
        raise ConfigError(
            f"{without_secrets(url)} is remote.\n"
            "Set object_storage_cache_path to a local folder with room for it."
        )
    prefix = re.sub(r"\.(idx|bin)$", "", url)
    name = hashlib.sha256(prefix.encode()).hexdigest()[:16]
    copy = local(folder) / name / prefix.rpartition("/")[2]
    try:
        for suffix in (".idx", ".bin"):
            download(blob_at(prefix + suffix), Path(f"{copy}{suffix}"))
    except OSError as error:
        cause = f"{without_secrets(url)} cannot be copied here ({error.strerror})"
        raise DataError(
            folder, cause, "Set object_storage_cache_path to a writable folder with room."
        ) from None
    return copy


def mock(keys: Mapping[str, Any], vocab_size: int, eod_id: int) -> Mixes:
    if name := next(filter(keys.get, ("blend", "data_path", "blend_per_split")), None):
        raise ConfigError(f"Mock data has no files. Remove {name}, or use a GPTDatasetConfig without mock.")
    source = TokenSource.mock(keys["seed"], vocab_size, eod_id)
    spans = zip(SPLITS, parse_split(keys["split"] or "1,1,1", keys["split_matrix"]), strict=True)
    return {split: Mix([_share(source, span, split)]) for split, span in spans if span}


def _by_ratio(keys: Mapping[str, Any], blend: Blend) -> dict[str, tuple[Blend, Span]]:
    spans = parse_split(1 if keys["split"] is None else keys["split"], keys["split_matrix"])
    return {split: (blend, span) for split, span in zip(SPLITS, spans, strict=True) if span}


def _per_split(keys: Mapping[str, Any]) -> dict[str, tuple[Blend, Span]]:
    if name := next(filter(keys.get, ("split", "split_matrix")), None):
        raise ConfigError(f"blend_per_split has its own splits. Remove {name}.")
    if not isinstance(blends := keys["blend_per_split"], list | tuple) or len(blends) != len(SPLITS):
        raise ConfigError(
            "blend_per_split must list three blends: train, validation and test. Any may be null."
        )
    plans: dict[str, tuple[Blend, Span]] = {}
    for split, blend in zip(SPLITS, blends, strict=True):
        if blend:
            prefixes, weights = parse_blend(f"the {split} blend in blend_per_split", blend)
            plans[split] = (prefixes, weights if prefixes[1:] else None), None  # As Megatron has it.
    return plans


def _share(source: TokenSource, span: Span, split: str) -> TokenSource:
    if span in (None, (0, 1)):
        return source
    part = source.share(*span or ())
    part.name = f"the {split} split of {source.name}"
    return part


def folder(keys: Mapping[str, Any]) -> Mixes:
    if not keys["dataset_root"]:
        raise ConfigError("dataset_root is missing. It is the folder with training.jsonl.")
    paths = {split: local(keys["dataset_root"]) / _FILES[split] for split in _wanted(keys)}
    for split, path in paths.items():
        if not path.is_file():
            fix = (
                "Check dataset_root" if split == "train" else f"Check dataset_root, or set do_{split}: false"
            )
            raise DataError(path, "there is no such file", f"{fix}.")
    return _capped(keys, {split: read_pairs(path) for split, path in paths.items()})


def hub(keys: Mapping[str, Any], process: Callable[[dict[str, Any]], Any]) -> Mixes:
    """Loads the splits with `datasets`. Without a validation split, one is held out of train."""
    if not keys["dataset_name"]:
        raise ConfigError("dataset_name is missing.")
    if not isinstance(keys["split"], str | None) or not isinstance(
        options := keys["hf_kwargs"] or {}, Mapping
    ):
        raise ConfigError("In an HFDatasetConfig, split is a name such as train, and hf_kwargs a mapping.")
    if share := keys["val_proportion"]:
        check("val_proportion", share, Rate)
    library = import_extra("datasets", "hf", "An HFDatasetConfig")
    options = {"cache_dir": keys["dataset_root"] and str(keys["dataset_root"]), **options}
    try:
        loaded = library.load_dataset(
            str(keys["dataset_name"]), keys["dataset_subset"], split=keys["split"], **options
        )
    except Exception as error:  # The library has many kinds.
        cause = f"the datasets library cannot load it ({str(error).splitlines()[0]:.200})"
        raise DataError(
            keys["dataset_name"], cause, "Check dataset_name, dataset_subset, split and hf_kwargs."
        ) from None
    loaded = {"train": loaded} if keys["split"] else loaded
    found = {
        split: loaded[name]
        for split in _wanted(keys)
        for name in reversed(_HUB_NAMES[split])
        if name in loaded
    }
    if "train" not in found:
        raise ConfigError(
            f"{keys['dataset_name']} has no train split, only {', '.join(loaded)}. Name one with split."
        )
    if share and keys["do_validation"] and "validation" not in found:
        if len(found["train"]) * (1 - share) < 1:
            raise ConfigError("val_proportion leaves no samples to train on.")
        halves = found["train"].train_test_split(share, seed=keys["seed"])
        found |= {"train": halves["train"], "validation": halves["test"]}
    sources = {split: read_pairs(map(process, rows)) for split, rows in found.items()}
    for split, source in sources.items():
        source.name = f"the {split} split of {keys['dataset_name']}"
    return _capped(keys, sources)


def _wanted(keys: Mapping[str, Any]) -> list[str]:
    return [split for split in SPLITS if keys.get(f"do_{split}", True)]


def _capped(keys: Mapping[str, Any], sources: dict[str, Source]) -> Mixes:
    train, most = sources["train"], keys["max_train_samples"]
    if most and most < len(train):
        # The stream of a RandomState never changes.
        chosen = np.random.RandomState(keys["seed"]).permutation(len(train))[:most]
        sources["train"] = Subset(train, np.sort(chosen))
    return {split: Mix([sources[split]]) for split in SPLITS if split in sources}
