"""The keys of a Megatron-Bridge `dataset:` block: their defaults, and which kinds of dataset take them."""

import math
import re
import warnings
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal

from tfpipe.core.checks import Flag, check, one_of, real, whole
from tfpipe.core.errors import ConfigError, DataWarning, suggestion
from tfpipe.core.storage import is_remote

_ALL = {
    "sequence_length": None,
    "seq_length": None,
    "random_seed": 1234,
    "dataloader_type": None,
    "data_sharding": True,
    "drop_last": True,
    "num_workers": None,
    "tokenizer": None,
    "create_attention_mask": True,
    "skip_getting_attention_mask_from_dataset": True,
    "full_validation": False,
    "multiple_validation_sets": None,
}
TASK_FLAGS = {
    "add_extra_token_to_sequence": True,
    "eod_mask_loss": False,
    "reset_position_ids": False,
    "reset_attention_mask": False,
    "drop_last_partial_validation_sequence": True,
}
NEED_EOD = ("eod_mask_loss", "reset_position_ids", "reset_attention_mask")
_PRETRAINING = TASK_FLAGS | {
    **dict.fromkeys(("blend", "data_path", "blend_per_split", "split", "split_matrix", "path_to_cache")),
    "object_storage_cache_path": None,
    "mid_level_dataset_surplus": 0.005,
    "mock": False,
    "num_dataset_builder_threads": 1,
    "mmap_bin_files": True,
}
_FINE_TUNING = {
    "dataset_root": None,
    "seed": 1234,
    "do_validation": True,
    "do_test": True,
    "max_train_samples": None,
}
_HUB = {
    **dict.fromkeys(("dataset_name", "dataset_subset", "split", "hf_kwargs", "process_example_fn")),
    "val_proportion": 0.05,
}
_KINDS: dict[str, tuple[str, dict[str, Any]]] = {
    "GPTDatasetConfig": ("indexed", _PRETRAINING),
    "MockGPTDatasetConfig": ("mock", _PRETRAINING),
    "FinetuningDatasetConfig": ("folder", _FINE_TUNING),
    "GPTSFTDatasetConfig": ("folder", _FINE_TUNING),
    "HFDatasetConfig": ("hub", _FINE_TUNING | _HUB),
}
_OF_THE_ORDER = ("seed", "mid_level_dataset_surplus")
_NOT_NEEDED = (
    "pin_memory",
    "persistent_workers",
    "prefetch_factor",
    "multiprocessing_context",
    "token_dtype_code",
)
# Bridge's keys that have no counterpart here, with their defaults.
_UNSUPPORTED: dict[str, Any] = {
    **dict.fromkeys(
        (
            *("dataloader_load", "dataloader_save", "dataset_dict", "dataset_kwargs", "download_mode"),
            *(
                "hf_dataset",
                "hf_filter_lambda",
                "hf_filter_lambda_kwargs",
                "hf_output_root",
                "hf_test_dataset",
            ),
            *(
                "hf_validation_dataset",
                "hf_validation_proportion",
                "offline_packing_specs",
                "packed_sequence_specs",
            ),
            *(
                "per_dataset_sequences_path",
                "per_split_data_source_manifest_path",
                "preprocessing",
                "s3_cache_path",
            ),
            *("sequences_per_dataset", "sft_mock_dataset_config_json", "varlen_mock_dataset_config_json"),
        )
    ),
    **dict.fromkeys(
        (
            *("allow_ambiguous_pad_tokens", "defer_npy_index_mmap", "delete_raw", "enable_in_batch_packing"),
            *("enable_offline_packing", "fast_cache_load", "hf_rewrite", "hybrid_context_parallel"),
            *("inter_document_masking", "trust_remote_code", "varlen_sbhd_validation"),
            *("dynamic_context_parallel", "enable_global_batch_packing", "fold_alignment_padding"),
        ),
        False,
    ),
    **dict.fromkeys(
        (
            "context_parallel_size",
            "data_parallel_size",
            "global_batch_packing_pad_to_multiple_of",
            "in_batch_packing_pad_to_multiple_of",
            "memmap_workers",
        ),
        1,
    ),
    **dict.fromkeys(("rewrite", "split_val_from_train"), True),
    "sequence_parallel_size": 0,
}
_DEFAULTS: dict[str, Any] = {**_UNSUPPORTED, **_HUB, **_FINE_TUNING, **_PRETRAINING, **_ALL}
_COUNTS = {
    "sequence_length": 1,
    "seq_length": 1,
    "random_seed": 0,
    "seed": 0,
    "num_workers": 0,
    "num_dataset_builder_threads": 1,
    "max_train_samples": 1,
}
_NOTHING: tuple[Any, ...] = (None, {}, {"packed_sequence_size": -1})
_HINTS = {
    "pack": " Packing is the argument pack=True.",
    "data_parallel": " Ranks are the argument world_size.",
}
_TEXTS = ("object_storage_cache_path", "path_to_cache", "dataset_root", "dataset_name", "dataset_subset")

Blend = tuple[list[str], list[float] | None]
Span = tuple[float, float] | None


def checked_keys(block: Mapping[str, Any], world_size: int, has_provider: bool = False) -> dict[str, Any]:
    """Every key with its value or its default, and the `kind` of dataset."""
    if has_provider:  # The keys that say where the data lies, and any unknown ones, are the provider's.
        target, (kind, own) = "provider's block", ("provided", TASK_FLAGS | dict.fromkeys(_OF_THE_ORDER))
        block = {name: value for name, value in block.items() if name in {*own, *_ALL, *_NOT_NEEDED}}
    else:
        target = str(block.get("_target_") or _likely_target(block)).rpartition(".")[2]
        check("The last name of _target_", target, Annotated[str, one_of(*_KINDS)])
        kind, own = _KINDS[target]
    idle = [name for name in _NOT_NEEDED if block.get(name) is not None]
    if block.get("object_storage_cache_path") and not (kind == "indexed" and _names_remote_data(block)):
        idle.append("object_storage_cache_path")
    if unknown := block.keys() - {"_target_", *_DEFAULTS, *_NOT_NEEDED}:
        name = min(unknown, key=str)
        raise ConfigError(f"The key {name} is unknown.{suggestion(name, [*_DEFAULTS, *_NOT_NEEDED])}")
    given = {name: value for name, value in block.items() if name in _DEFAULTS and value not in _NOTHING}
    _refuse_changed(given, given.keys() - {*own, *_ALL, *idle}, world_size, f"in a {target}")
    for name, value in given.items():
        if name in _COUNTS:
            check(name, value, Annotated[int, whole(_COUNTS[name])])
        elif name == "mid_level_dataset_surplus":
            check(name, value, Annotated[float, real()])
        elif isinstance(_DEFAULTS[name], bool):
            check(name, value, Flag)
        elif name in _TEXTS and not isinstance(value, str) and not hasattr(value, "__fspath__"):
            raise ConfigError(f"{name} must be text, not {value!r}.")
    if "dataloader_type" in given:
        check("dataloader_type", given["dataloader_type"], Literal["single", "cyclic", "batch", "external"])
    if idle:
        reason = ", since no dataset is remote" if idle == ["object_storage_cache_path"] else ""
        warnings.warn(f"tf.data has no need of {', '.join(idle)}{reason}.", DataWarning, stacklevel=3)
    values = _DEFAULTS | given | {"kind": "mock" if given.get("mock") and kind == "indexed" else kind}
    values["val_proportion"] = block.get("val_proportion", _HUB["val_proportion"])  # Null means none.
    values["sequence_length"] = _either(given, "sequence_length", "seq_length")
    values["seed"] = _either(given, "seed", "random_seed", default=_ALL["random_seed"])
    check("The seed", values["seed"], Annotated[int, whole(0, 2**32 - 1)])
    return values


def refuse_what_the_task_lacks(block: Mapping[str, Any], kind: str, world_size: int) -> None:
    """Refuses keys that a provider of sources cannot honour either, since it does not make the samples."""
    if kind == "samples":
        return
    names = [name for name in _UNSUPPORTED if "pack" in name or "parallel" in name or "masking" in name]
    names += TASK_FLAGS if kind == "pairs" else ()
    _refuse_changed(block, names, world_size, "for this provider's data")


def _refuse_changed(block: Mapping[str, Any], names: Collection[str], world_size: int, where: str) -> None:
    """Refuses those of `names` that `block` has at another value than their default, or null."""
    harmless = _DEFAULTS | {"data_parallel_size": world_size}
    given = {name: value for name, value in block.items() if name in names and value not in _NOTHING}
    if refused := [name for name in given if given[name] not in (_DEFAULTS[name], harmless[name])]:
        hints = "".join(hint for word, hint in _HINTS.items() if word in " ".join(refused))
        verb = "is" if len(refused) == 1 else "are"
        raise ConfigError(
            f"{', '.join(refused)} {verb} not supported {where}.\nRemove, or set to null.{hints}"
        )


def _names_remote_data(block: Mapping[str, Any]) -> bool:
    paths = [
        block.get(name) for name in ("blend", "data_path", "blend_per_split", "multiple_validation_sets")
    ]
    return any(map(is_remote, re.split(r"[\s'\"]+", str(paths))))


def _likely_target(block: Mapping[str, Any]) -> str:
    if block.get("dataset_name"):
        return "HFDatasetConfig"
    return "GPTSFTDatasetConfig" if block.get("dataset_root") else "GPTDatasetConfig"


def _either(given: Mapping[str, Any], *names: str, default: Any = None) -> Any:
    values = {given[name] for name in names if name in given}
    if len(values) > 1:
        raise ConfigError(f"{' and '.join(names)} differ. Give one of them.")
    return values.pop() if values else default


def parse_blend(name: str, value: Any) -> Blend:
    """[[prefixes], [weights] or null], or weights and prefixes in turn, or prefixes alone."""
    items = value.split() if isinstance(value, str) else value if isinstance(value, list | tuple) else [value]
    if items and isinstance(items[0], list | tuple):
        prefixes, weights = items[0], items[1] if len(items) == 2 else items[1:] or None
    elif any(_number(item) is not None for item in items):
        prefixes, weights = items[1::2], items[::2]
    else:
        prefixes, weights = items, None
    if not prefixes or not all(
        isinstance(prefix, str) or hasattr(prefix, "__fspath__") for prefix in prefixes
    ):
        raise ConfigError(f"{name} must be [[prefixes], [weights] or null], or weights and prefixes in turn.")
    if weights is None:
        return list(map(str, prefixes)), None
    if not isinstance(weights, list | tuple) or len(weights) != len(prefixes):
        raise ConfigError(
            f"{name} needs one weight for each of its {len(prefixes)} prefixes, not {weights!r:.80}."
        )
    return list(map(str, prefixes)), _ratios(f"The weights of {name}", weights)


def parse_split(split: Any, matrix: Any) -> list[Span]:
    """Where train, validation and test lie among the sequences, as fractions."""
    parts = split if isinstance(split, list | tuple) else re.split(r"[\s,/]+", str(split).strip())
    if len(parts) > 3:
        raise ConfigError(f"split has up to three ratios, as in 98,1,1, not {split!r}.")
    ratios = _ratios("The ratios of split", [*parts, 0, 0][:3])
    spans: list[Span] = []
    low = 0.0
    for ratio in ratios:
        spans.append((low, low := low + ratio / sum(ratios)) if ratio else None)
    if matrix is not None and not _same_spans(matrix, spans):
        raise ConfigError(f"split_matrix is {matrix}, but split gives {spans}.\nRemove split_matrix.")
    return spans


def _same_spans(matrix: Any, spans: list[Span]) -> bool:
    try:
        return all(
            math.isclose(theirs, ours, abs_tol=1e-6)
            for row, span in zip(matrix, spans, strict=True)
            for theirs, ours in zip(row or (), span or (), strict=True)
        )
    except (TypeError, ValueError):
        return False


def _ratios(name: str, values: Any) -> list[float]:
    numbers = [-1 if (number := _number(value)) is None else number for value in values]
    if not all(0 <= number < math.inf for number in numbers) or not any(numbers):
        raise ConfigError(f"{name} must be numbers, none negative and not all 0, not {list(values)}.")
    return numbers


def _number(value: Any) -> float | None:
    try:
        return None if isinstance(value, bool) else float(value)
    except (TypeError, ValueError):
        return None
