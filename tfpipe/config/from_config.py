"""`tfpipe.from_config`."""

import inspect
import itertools
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import tensorflow as tf

from tfpipe.config import splits
from tfpipe.config.keys import TASK_FLAGS, checked
from tfpipe.config.loaders import ConfiguredLoader, ExternalLoader, Loaders
from tfpipe.config.splits import SPLITS, Mix
from tfpipe.config.tokenizer import Tokens, tokens_of
from tfpipe.errors import ConfigError, check_integer
from tfpipe.sources.blend import blend
from tfpipe.sources.read import read
from tfpipe.sources.source import joined
from tfpipe.sources.tokens import TokenSource
from tfpipe.storage import PathLike, read_settings
from tfpipe.tasks.instruct import Instruct
from tfpipe.tasks.language_model import LanguageModel

_MOCK_VOCAB_SIZE = 256


def from_config(
    config: PathLike | Mapping[str, Any],
    *,
    batch_size: int | None = None,
    rank: int = 0,
    world_size: int = 1,
    consumed_samples: int = 0,
    eval_iters: int | None = None,
    tokenizer: Any = None,
    eod_id: int | None = None,
    pack: bool = False,
    megatron_mask: bool = False,
    process_example_fn: Callable[..., Mapping[str, Any]] | None = None,
    external: tf.data.Dataset | Mapping[str, tf.data.Dataset] | None = None,
) -> Loaders:
    """Makes `train`, `validation` and `test` loaders of a Megatron-Bridge `dataset:` block.

    Example:
        loaders = tfpipe.from_config("pretrain.yaml", batch_size=8)
        model.fit(loaders.train.dataset(as_supervised=True))

    Args:
        config: YAML, JSON or a dict: the block alone, or with `train:` and `validation:` beside it.
        batch_size: Over all ranks. By default `global_batch_size`, or else `micro_batch_size` for each rank.
        consumed_samples: Training starts after this many.
        eval_iters: The batches of validation and of test. By default the configuration's, or else all.
        tokenizer: As for `Instruct`, in the place of the block's.
        eod_id: The id that ends a document, if no tokenizer says.
        pack: Packs fine-tuning samples into rows.
        megatron_mask: Makes the dense attention mask true where attention is blocked.
        process_example_fn: For an `HFDatasetConfig`: turns a row into a dict with `input` and `output`.
        external: For `dataloader_type: external`: the training batches, or a dict of them by split.
    """
    blocks = config if isinstance(config, Mapping) else read_settings(config)
    check_integer("world_size", world_size, 1)
    check_integer("consumed_samples", consumed_samples, 0, 2**62)
    try:
        keys = checked(
            _block(blocks, "dataset") if "dataset" in blocks else _without_other_blocks(blocks), world_size
        )
        sizes = _sizes(blocks, batch_size, world_size, eval_iters)
        if keys["full_validation"] and eval_iters is None:
            sizes = sizes._replace(eval_iters=None)
        if external is not None or keys["dataloader_type"] == "external":
            unused = {"rank": rank, "tokenizer": tokenizer, "eod_id": eod_id, "pack": pack}
            unused |= {"megatron_mask": megatron_mask, "process_example_fn": process_example_fn}
            for name in filter(unused.get, unused):
                raise ConfigError(f"External batches are given out as they are. Leave {name} out.")
            return _external(keys, external, sizes, consumed_samples)
        tokens = tokens_of(keys["tokenizer"] if tokenizer is None else tokenizer, eod_id)
        task, mixes = _task_and_mixes(keys, tokens, pack, megatron_mask, process_example_fn)
        return _Builder(keys, task, sizes, rank, world_size, consumed_samples).loaders(mixes)
    except ConfigError as error:
        raise (error if isinstance(config, Mapping) else ConfigError(f"{config}: {error}")) from None


class _Sizes(NamedTuple):
    train: int | None
    evaluation: int | None
    micro: int | None
    eval_iters: int | None


def _block(blocks: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    if not isinstance(block := blocks.get(name) or {}, Mapping):
        raise ConfigError(f"{name} must be a block of keys, not {block!r:.60}.")
    return block


def _without_other_blocks(blocks: Mapping[str, Any]) -> Mapping[str, Any]:
    return {name: value for name, value in blocks.items() if name not in ("train", "validation")}


def _sizes(
    blocks: Mapping[str, Any], batch_size: int | None, world_size: int, eval_iters: int | None
) -> _Sizes:
    def first(name: str, *values: Any) -> Any:
        value = next((value for value in values if value is not None), None)
        if value is not None:
            check_integer(name, value, 0 if name == "eval_iters" else 1)
        return value

    train, validation = _block(blocks, "train"), _block(blocks, "validation")
    micro = first("micro_batch_size", train.get("micro_batch_size"))
    whole = first("The batch size", batch_size, train.get("global_batch_size"), micro and micro * world_size)
    if micro and whole % (micro * world_size):
        if batch_size is None:
            raise ConfigError(
                f"micro_batch_size ({micro}) on {world_size} ranks does not divide global_batch_size."
            )
        micro = None
    own = [validation.get(f"{prefix}global_batch_size") for prefix in ("", "eval_")]
    own_micro = first(
        "micro_batch_size", *(validation.get(f"{prefix}micro_batch_size") for prefix in ("", "eval_"))
    )
    evaluation = first("The batch size", batch_size, *own, own_micro and own_micro * world_size, whole)
    iterations = first("eval_iters", eval_iters, validation.get("eval_iters"), train.get("eval_iters"))
    return _Sizes(whole, evaluation, micro, iterations)


def _external(keys: Mapping[str, Any], given: Any, sizes: _Sizes, consumed: int) -> Loaders:
    datasets = given if isinstance(given, Mapping) else {"train": given}
    is_sound = datasets.keys() <= set(SPLITS) and all(
        isinstance(each, tf.data.Dataset) for each in datasets.values()
    )
    if keys["dataloader_type"] != "external" or not is_sound:
        raise ConfigError(
            "dataloader_type: external goes with the argument external=, a tf.data.Dataset of batches, "
            "or a dict of them under train, validation and test."
        )
    if consumed and (not sizes.train or consumed % sizes.train):
        raise ConfigError("consumed_samples needs a batch size that divides it.")
    loaders = {
        split: ExternalLoader(each, 0, sizes.eval_iters)
        for split, each in datasets.items()
        if sizes.eval_iters != 0
    }
    if "train" in datasets:
        loaders["train"] = ExternalLoader(datasets["train"], consumed // (sizes.train or 1))
    return Loaders(**loaders, micro_batch_size=sizes.micro)


def _task_and_mixes(
    keys: Mapping[str, Any],
    tokens: Tokens,
    pack: bool,
    megatron_mask: bool,
    process: Callable[..., Any] | None,
) -> tuple[LanguageModel | Instruct, dict[str, Mix]]:
    if (length := keys["sequence_length"]) is None:
        raise ConfigError("sequence_length, or seq_length, is missing.")
    kind, dense = (
        keys["kind"],
        keys["create_attention_mask"] and not keys["skip_getting_attention_mask_from_dataset"],
    )
    masks = {"create_attention_mask": dense, "megatron_mask": megatron_mask}
    if kind != "hub" and process:
        raise ConfigError("process_example_fn is for an HFDatasetConfig.")
    if kind in ("indexed", "mock"):
        if pack:
            raise ConfigError("pack is for fine-tuning. Pretraining samples are always full.")
        eod_id, options = tokens.eod_id, {name: keys[name] for name in TASK_FLAGS} | masks
        if kind == "indexed":
            return LanguageModel(length, eod_id=eod_id, **options), splits.indexed(keys)
        size = tokens.size or max(_MOCK_VOCAB_SIZE if eod_id is None else eod_id + 1, 2)
        eod_id = size - 1 if eod_id is None else eod_id
        return LanguageModel(length, eod_id=eod_id, **options), splits.mock(keys, size, eod_id)
    if tokens.encoder is None:
        raise ConfigError(
            'Fine-tuning needs a tokenizer.\nGive "bytes" or a tokenizer.json as tokenizer=, or in dataset.'
        )
    # Bridge adds neither a template nor a start token unless it is asked to.
    task = Instruct(
        tokens.encoder,
        length,
        pack=pack,
        eod_id=tokens.eod_id,
        chat_template=False,
        start_token=False,
        **masks,
    )
    if kind == "folder":
        return task, splits.folder(keys)
    process = process or keys["process_example_fn"] or dict
    if not callable(process):
        raise ConfigError("Nothing is imported by name. Pass the function itself, as process_example_fn=.")
    return task, splits.hub(keys, _with_tokenizer(process, tokens.encoder))


def _with_tokenizer(process: Callable[..., Any], encoder: Any) -> Callable[[Any], Any]:
    """Bridge's functions take the tokenizer as a second argument."""
    parameters = list(inspect.signature(process).parameters.values()) if process is not dict else []
    for second in parameters[1:2]:
        is_required = second.default is second.empty and second.kind <= second.POSITIONAL_OR_KEYWORD
        if is_required or second.name == "tokenizer":
            return lambda example: process(example, encoder)
    return process


@dataclass(frozen=True)
class _Builder:
    keys: Mapping[str, Any]
    task: LanguageModel | Instruct
    sizes: _Sizes
    rank: int
    world_size: int
    consumed_samples: int

    def loaders(self, mixes: dict[str, Mix]) -> Loaders:
        if self.sizes.train is None:
            raise ConfigError(
                "The batch size is missing.\nPass batch_size, or set global_batch_size under train."
            )
        named = self._validation_sets(mixes)
        if self.sizes.eval_iters == 0:
            mixes, named = {split: mixes[split] for split in mixes.keys() & {"train"}}, {}
        loaders: dict[str, Any] = {
            split: self._loader(split, mix)
            for split, mix in mixes.items()
            if not (named and split == "validation")
        }
        if named:
            loaders["validation"] = {
                name: self._loader("validation", Mix([source])) for name, source in named.items()
            }
        return Loaders(**loaders, micro_batch_size=self.sizes.micro)

    def _validation_sets(self, mixes: dict[str, Mix]) -> dict[str, Any]:
        sets = self.keys["multiple_validation_sets"]
        if isinstance(sets, Mapping):
            is_indexed = isinstance(self.task, LanguageModel)
            return {
                name: splits.open_indexed(self.keys, path) if is_indexed else read(path)
                for name, path in sets.items()
            }
        if sets and (sets is not True or not self.keys["blend_per_split"] or "validation" not in mixes):
            raise ConfigError(
                "multiple_validation_sets is a mapping of names to paths, "
                "or true for the validation prefixes in blend_per_split."
            )
        return {source.name: source for source in mixes["validation"].sources} if sets else {}

    def _loader(self, split: str, mix: Mix) -> ConfiguredLoader:
        keys, task, iterations = self.keys, self.task, self.sizes.eval_iters
        is_whole = split != "train" and iterations is None
        if mix.weights:
            mix = Mix(list(itertools.compress(mix.sources, mix.weights)), list(filter(None, mix.weights)))
        if isinstance(task, LanguageModel):
            keeps_short = split == "validation" and not task.drop_last_partial_validation_sequence
            task = replace(task, drop_last_partial_validation_sequence=not keeps_short)
            samples = [task.samples(cast(TokenSource, source)) for source in mix.sources]
            mix = Mix(mix.sources, mix.weights or list(map(len, samples)))
            with ThreadPoolExecutor(keys["num_dataset_builder_threads"]) as pool:
                list(pool.map(lambda each: each.groups(not is_whole), samples))
        source = joined(mix.sources) if is_whole or len(mix.sources) == 1 else blend(*mix)
        options: dict[str, Any] = {"seed": keys["seed"], "rank": self.rank, "world_size": self.world_size}
        if keys["num_workers"] is not None:
            options["parallel_calls"] = max(1, keys["num_workers"])
        if split == "train":
            is_sharded = keys["dataloader_type"] == "cyclic" and keys["data_sharding"] and self.world_size > 1
            options |= {
                "batch_size": self.sizes.train,
                "epochs": None if keys["dataloader_type"] in ("cyclic", "batch") else 1,
                "drop_remainder": keys["drop_last"],
                "sharding": "files" if is_sharded else "batch",
                "consumed_samples": self.consumed_samples,
            }
        elif is_whole:
            options |= {"batch_size": self.sizes.evaluation, "shuffle": False}
        else:
            options |= {"batch_size": self.sizes.evaluation, "epochs": None, "eval_iters": iterations}
        return ConfiguredLoader(source, task, **options)
