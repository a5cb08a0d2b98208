"""What `model:`, `tokenizer:` and `rng:` say about the data."""

import warnings
from collections.abc import Mapping
from typing import Any

from tfpipe.config.keys import NEED_EOD
from tfpipe.config.tokenizer import says_nothing
from tfpipe.config.training_keys import block_of
from tfpipe.errors import ConfigError, DataWarning


def from_other_blocks(blocks: Mapping[str, Any], keys: Mapping[str, Any], has_eod: bool) -> dict[str, Any]:
    """Returns the keys that they supply where the dataset has none."""
    length, of_model = keys["sequence_length"], block_of(blocks, "model").get("seq_length")
    if length and of_model and length != of_model:
        raise ConfigError(f"model.seq_length is {of_model}, but the dataset's is {length}.\nMake them equal.")
    has_seed = any(block_of(blocks, "dataset").get(name) is not None for name in ("seed", "random_seed"))
    if not has_seed and block_of(blocks, "rng").get("seed") not in (None, keys["seed"]):
        message = f"rng.seed does not order the data. For that, set dataset.random_seed, now {keys['seed']}."
        warnings.warn(message, DataWarning, stacklevel=3)
    supplied = {"sequence_length": length or of_model}
    if says_nothing(tokenizer := blocks.get("tokenizer")) or not says_nothing(keys["tokenizer"]):
        return supplied
    # Opening a tokenizer may take a download, which pretraining on ready ids seldom needs.
    is_needed = keys["kind"] != "indexed" or (any(map(keys.get, NEED_EOD)) and not has_eod)
    return supplied | {"tokenizer": tokenizer} if is_needed else supplied
