"""Opens a model of `transformers`, and translates between its configuration and our settings."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from tfpipe.core.errors import ConfigError, DataError, import_extra
from tfpipe.pretrained.fine_tuning.settings import SCHEME

torch, transformers = (
    import_extra(it, "pretrained", "A pretrained model") for it in ("torch", "transformers")
)

_USUAL_LONGEST = 1024
_THEIR_NAMES = {
    "beams": "num_beams",
    "min_length": "min_length",
    "max_length": "max_length",
    "no_repeat_ngram": "no_repeat_ngram_size",
    "length_penalty": "length_penalty",
}


class Published:
    """A model on the hub or in a folder. Its weights are read only by `network`.

    Attributes:
        config: Its `transformers` configuration.
        tokenizer: Its `transformers` tokenizer.
    """

    def __init__(self, name: str) -> None:
        self._name, self._revision = name.removeprefix(SCHEME), None
        if not os.path.isdir(self._name):
            self._name, _, revision = self._name.partition("@")
            self._revision = revision or None
        self.config = self._load(transformers.AutoConfig)
        if type(self.config) not in transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING:
            raise ConfigError(
                f"{self._name} is a {self.config.model_type}, which is no encoder-decoder of text.\n"
                "Choose one such as hf:google-t5/t5-small or hf:facebook/bart-large-cnn."
            )
        self.tokenizer = self._load(transformers.AutoTokenizer)
        if len(self.tokenizer) <= len(self.tokenizer.get_added_vocab()) + 1:  # What it makes up of no files.
            raise DataError(
                self._name, "it has no tokenizer", "Write it there, with tokenizer.save_pretrained."
            )

    @property
    def prefix(self) -> str:
        return _for_summaries(self.config).get("prefix", "")

    @property
    def positions(self) -> int | None:
        """The most tokens that it can take. T5 has no such limit."""
        return getattr(self.config, "max_position_embeddings", None)

    @property
    def longest_article(self) -> int:
        """The most tokens that it is known to read well."""
        return min(self.tokenizer.model_max_length, self.positions or _USUAL_LONGEST, _USUAL_LONGEST)

    def network(self) -> Any:
        """In float32, and on a GPU if there is one."""
        network, report = self._load(
            transformers.AutoModelForSeq2SeqLM,
            config=self.config,
            dtype=torch.float32,
            output_loading_info=True,
        )
        if missing := sorted(report["missing_keys"]):  # They would be random.
            cause = f"it lacks {len(missing):,} of its weights, such as {missing[0]}"
            raise DataError(self._name, cause, "Give a whole model.")
        return network.to(torch.accelerator.current_accelerator(check_available=True) or "cpu")

    def _load(self, kind: Any, **options: Any) -> Any:
        try:
            with without_chatter():
                return kind.from_pretrained(
                    self._name, revision=self._revision, trust_remote_code=False, **options
                )
        except Exception as error:  # The library and its hub raise many kinds.
            cause = (
                f"it does not load as a pretrained model ({str(error).strip().partition(chr(10))[0]:.200})"
            )
            fix = "Give hf: and a model's name, or a whole folder that save_pretrained wrote."
            raise DataError(self._name, cause, fix) from None


@contextmanager
def without_chatter() -> Iterator[None]:
    """Hides the library's bars and advice."""
    logging = transformers.utils.logging
    level, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if has_bars:
            logging.enable_progress_bar()


def own_decoding(network: Any) -> dict[str, Any]:
    """Returns the settings that a model was published with, under our names."""
    theirs = network.generation_config.to_dict() | _for_summaries(network.config)
    own = {name: theirs[key] for name, key in _THEIR_NAMES.items() if theirs.get(key) is not None}
    return own | {name: max(own[name] - 1, 0) for name in ("min_length", "max_length") if name in own}


def generation_options(decoding: Mapping[str, Any]) -> dict[str, Any]:
    """Returns our settings under the names of `generate`, whose lengths count the decoder's start."""
    options = {_THEIR_NAMES[name]: value for name, value in decoding.items()}
    options |= {name: options[name] + 1 for name in ("min_length", "max_length")}
    if options["num_beams"] == 1:  # It refuses the settings of a beam search.
        options |= {"length_penalty": 1.0, "early_stopping": False}
    return options | {"do_sample": False, "max_new_tokens": None, "min_new_tokens": None}


def _for_summaries(config: Any) -> dict[str, Any]:
    return (getattr(config, "task_specific_params", None) or {}).get("summarization", {})
