"""`tfpipe.from_config`."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from typing import Annotated, Any

from tfpipe.core.checks import Positive, checked, whole
from tfpipe.core.errors import ConfigError, DataWarning
from tfpipe.core.processes import rank_and_world_size
from tfpipe.core.storage import PathLike, read_settings
from tfpipe.megatron.config import splits
from tfpipe.megatron.config.builder import Builder
from tfpipe.megatron.config.external import external_loaders
from tfpipe.megatron.config.keys import NEED_EOD, TASK_FLAGS, checked_keys, refuse_what_the_task_lacks
from tfpipe.megatron.config.loaders import Loaders
from tfpipe.megatron.config.provider import PassNumbers, Provider, mixes_of, provided
from tfpipe.megatron.config.splits import Mixes
from tfpipe.megatron.config.tokenizer import Tokens, says_nothing, tokens_of
from tfpipe.megatron.config.training_keys import block_of, training_keys
from tfpipe.megatron.language_model import LanguageModel
from tfpipe.pretrained.instruct import Instruct

_MOCK_VOCAB_SIZE = 256


@checked
def from_config(
    config: PathLike | Mapping[str, Any],
    *,
    batch_size: int | None = None,
    rank: int | None = None,
    world_size: Positive | None = None,
    consumed_samples: Annotated[int, whole(0, 2**62)] = 0,
    eval_iters: int | None = None,
    tokenizer: Any = None,
    eod_id: int | None = None,
    pack: bool = False,
    megatron_mask: bool = False,
    process_example_fn: Callable[..., Mapping[str, Any]] | None = None,
    external: Any = None,
    provider: Provider | None = None,
    collate_fn: Callable[[list[Any]], Any] | None = None,
) -> Loaders:
    """Makes the `train`, `validation` and `test` loaders of a Megatron-Bridge configuration.

    Example:
        ```python
        loaders = tfpipe.from_config("pretrain.yaml", batch_size=8)
        model.fit(loaders.train.dataset(as_supervised=True), shuffle=False)
        ```

    Args:
        config: A YAML or JSON file, or a dict. It holds a whole configuration, or its `dataset:` block alone.
        batch_size: The rows in a step, over all ranks. By default `global_batch_size`, or else
            `micro_batch_size` for each rank.
        rank: This process's data-parallel rank. It must be given if there are several.
        world_size: The number of data-parallel ranks. It must be given under a launcher that starts several.
        consumed_samples: Training starts after this many samples.
        eval_iters: The batches of validation and of test. By default the configuration's, or else all.
        tokenizer: As for `Instruct`, in the place of the configuration's.
        eod_id: The id that ends a document, if no tokenizer says.
        pack: Packs fine-tuning samples into rows.
        megatron_mask: Makes the dense attention mask true where attention is blocked.
        process_example_fn: For an `HFDatasetConfig`: turns a row into a dict with `input` and `output`.
        external: For `dataloader_type: external`: a Dataset or an iterator of training batches, a list of
            those, or a dict of either by split.
        provider: Your own function from `train_val_test_num_samples` and the `dataset:` block, as a dict,
            to the train, validation and test data. Each is a `Source`, a map-style dataset, or None.
        collate_fn: Turns a list of samples into a batch. It runs in Python, so the loaders then give their
            batches to `for batch in loader`, and have no `dataset()`.

    Returns:
        An object with a loader for each split, or None for a split that the configuration leaves out.

    Raises:
        ConfigError: If a key is unknown, is not supported, or does not fit another.
        DataError: If the configuration or a dataset cannot be read.
    """
    blocks = config if isinstance(config, Mapping) else read_settings(config)
    for name, function in (("provider", provider), ("collate_fn", collate_fn)):
        if function is not None and not callable(function):
            raise ConfigError(f"Nothing is imported by name. Pass the function itself, as {name}=.")
    of_task = {"tokenizer": tokenizer, "eod_id": eod_id, "pack": pack, "megatron_mask": megatron_mask}
    try:
        if "dataset" not in blocks:
            others = {name: blocks[name] for name in ("train", "validation") if name in blocks}
            blocks = others | {"dataset": {name: blocks[name] for name in blocks if name not in others}}
        block = block_of(blocks, "dataset")
        if external is None and block.get("dataloader_type") != "external":
            rank, world_size = rank_and_world_size(rank, world_size)
        rank, world_size = rank or 0, 1 if world_size is None else world_size
        keys = checked_keys(block, world_size, has_provider=provider is not None)
        training = training_keys(blocks, keys, batch_size, world_size, eval_iters)
        if keys["kind"] != "hub":
            _refuse({"process_example_fn": process_example_fn}, "This is no HFDatasetConfig")
        datasets = None if provider is None else provided(provider, training.num_samples, block)
        if external is not None or keys["dataloader_type"] == "external":
            _refuse(
                of_task | {"rank": rank, "collate_fn": collate_fn},
                "External batches are given out as they are",
            )
            return external_loaders(keys, training, external, datasets, consumed_samples)

        mixes: Mixes = {}
        if datasets is not None:
            keys["kind"], mixes = mixes_of(datasets, training.validation_sets)
            refuse_what_the_task_lacks(block, keys["kind"], world_size)
        keys |= _from_other_blocks(blocks, keys, has_eod=eod_id is not None)
        task: Any = PassNumbers()
        if keys["kind"] == "samples":
            _refuse(of_task, "The provider's samples are given out as they are")
        else:
            tokens = tokens_of(keys["tokenizer"] if tokenizer is None else tokenizer, eod_id)
            _task(keys, tokens, pack, megatron_mask)  # Its faults are told before any data is read.
            if datasets is None:
                mixes = _mixes(keys, tokens, process_example_fn)
                mixes |= splits.validation_sets(keys, training.validation_sets, mixes)
            task = _task(keys, tokens.fitted_to(splits.token_sources(mixes)), pack, megatron_mask)
        return Builder(keys, training, task, rank, world_size, consumed_samples, collate_fn).loaders(mixes)
    except ConfigError as error:
        raise (error if isinstance(config, Mapping) else ConfigError(f"{config}: {error}")) from None


def _refuse(arguments: Mapping[str, Any], reason: str) -> None:
    if name := next(filter(arguments.get, arguments), None):
        raise ConfigError(f"{reason}. Leave {name} out.")


def _task(
    keys: Mapping[str, Any], tokens: Tokens, pack: bool, megatron_mask: bool
) -> LanguageModel | Instruct:
    if (length := keys["sequence_length"]) is None:
        raise ConfigError("sequence_length, or seq_length, is missing.")
    is_dense = keys["create_attention_mask"] and not keys["skip_getting_attention_mask_from_dataset"]
    masks: dict[str, Any] = {"create_attention_mask": is_dense, "megatron_mask": megatron_mask}
    if keys["kind"] in ("indexed", "mock"):
        if pack:
            raise ConfigError("pack is for fine-tuning. Pretraining samples are always full.")
        eod_id = _mock_ids(tokens)[1] if keys["kind"] == "mock" else tokens.eod_id
        return LanguageModel(length, eod_id=eod_id, **{name: keys[name] for name in TASK_FLAGS} | masks)
    if tokens.encoder is None:
        raise ConfigError(
            'Fine-tuning needs a tokenizer.\nGive "bytes" or a tokenizer.json as tokenizer=, or in dataset.'
        )
    # Bridge adds neither a template nor a start token unless it is asked to.
    plain: dict[str, Any] = masks | {"chat_template": False, "start_token": False, "separator": " "}
    return Instruct(tokens.encoder, length, pack=pack, eod_id=tokens.eod_id, **plain)


def _mixes(keys: Mapping[str, Any], tokens: Tokens, process: Callable[..., Any] | None) -> Mixes:
    if keys["kind"] == "indexed":
        return splits.indexed(keys)
    if keys["kind"] == "mock":
        return splits.mock(keys, *_mock_ids(tokens))
    if keys["kind"] == "folder":
        return splits.folder(keys)
    process = process or keys["process_example_fn"] or dict
    if not callable(process):
        raise ConfigError("Nothing is imported by name. Pass the function itself, as process_example_fn=.")
    return splits.hub(keys, _with_tokenizer(process, tokens.encoder))


def _mock_ids(tokens: Tokens) -> tuple[int, int]:
    """The size of the mock data's vocabulary, and the id that ends its documents."""
    size = tokens.size or max(_MOCK_VOCAB_SIZE if tokens.eod_id is None else tokens.eod_id + 1, 2)
    return size, size - 1 if tokens.eod_id is None else tokens.eod_id


def _with_tokenizer(process: Callable[..., Any], encoder: Any) -> Callable[[Any], Any]:
    """Passes the tokenizer to a function that takes it as a second argument, as Bridge's do."""
    parameters = list(inspect.signature(process).parameters.values()) if process is not dict else []
    for second in parameters[1:2]:
        is_required = second.default is second.empty and second.kind <= second.POSITIONAL_OR_KEYWORD
        if is_required or second.name == "tokenizer":
            return lambda example: process(example, encoder)
    return process


def _from_other_blocks(blocks: Mapping[str, Any], keys: Mapping[str, Any], has_eod: bool) -> dict[str, Any]:
    """Returns the keys that `model:`, `tokenizer:` and `rng:` supply where the dataset has none."""
    length, of_model = keys["sequence_length"], block_of(blocks, "model").get("seq_length")
    if length and of_model and length != of_model:
        raise ConfigError(f"model.seq_length is {of_model}, but the dataset's is {length}.\nMake them equal.")
    has_seed = any(block_of(blocks, "dataset").get(name) is not None for name in ("seed", "random_seed"))
    if not has_seed and block_of(blocks, "rng").get("seed") not in (None, keys["seed"]):
        message = f"rng.seed does not order the data. For that, set dataset.random_seed, now {keys['seed']}."
        warnings.warn(message, DataWarning, stacklevel=4)
    supplied = {"sequence_length": length or of_model}
    if says_nothing(tokenizer := blocks.get("tokenizer")) or not says_nothing(keys["tokenizer"]):
        return supplied
    # Opening a tokenizer may take a download, which pretraining on ready ids seldom needs.
    is_needed = keys["kind"] != "indexed" or (any(map(keys.get, NEED_EOD)) and not has_eod)
    return supplied | {"tokenizer": tokenizer} if is_needed else supplied
