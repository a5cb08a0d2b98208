"""Opens a model of `transformers`, and translates between its configuration and our settings."""

import os
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from tfpipe.core.errors import ConfigError, DataError, import_extra
from tfpipe.pretrained.fine_tuning.settings import SCHEME
from tfpipe.pretrained.text_to_text import TextToText

torch, transformers, safetensors = (
    import_extra(it, "pretrained", "A pretrained model") for it in ("torch", "transformers", "safetensors")
)

_USUAL_LONGEST = 1024
_LENGTHS = ("min_length", "max_length")
_UNUSED = ("max_new_tokens", "min_new_tokens", "temperature", "top_k", "top_p", "cache_implementation")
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
        self._name = self._place = name.removeprefix(SCHEME)
        self._revision, self._fix = None, "Copy the whole folder again."
        if not os.path.isdir(self._name):
            if not self._name or self._name.startswith(("/", ".", "~")):
                fix = "Check the path. A run needs the model that it started from, in order to resume."
                raise DataError(self._name or name, "there is no such folder", fix)
            self._place, _, revision = self._name.partition("@")
            self._revision, self._fix = revision or None, "Check the name, and that the hub can be reached."
        self.config = self._load(transformers.AutoConfig)
        if type(self.config) not in transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING:
            raise ConfigError(
                f"{self._name} is a {self.config.model_type}, which is no encoder-decoder of text.\n"
                "Choose one such as hf:google-t5/t5-small or hf:facebook/bart-large-cnn."
            )
        self.tokenizer = self._load(transformers.AutoTokenizer)
        if len(self.tokenizer) <= len(self.tokenizer.get_added_vocab()) + 1:  # What it makes up of no files.
            raise DataError(self._name, "it has no tokenizer", "Add it, with tokenizer.save_pretrained.")
        if not hasattr(self.tokenizer, "backend_tokenizer"):
            raise ConfigError(
                f"The tokenizer of {self._name} is not one of the `tokenizers` library, which tfpipe needs.\n"
                "Choose a model that has a tokenizer.json, as T5 and BART do."
            )

    @property
    def prefix(self) -> str:
        tasks = getattr(self.config, "task_specific_params", None) or {}
        return tasks.get("summarization", {}).get("prefix", "")

    @property
    def is_t5(self) -> bool:
        return "t5" in self.config.model_type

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
        computed = {
            f"{name}.weight" for name, it in network.named_modules() if "Sinusoid" in type(it).__name__
        }
        if missing := sorted(set(report["missing_keys"]) - computed):  # They would be random.
            cause = f"it lacks {len(missing):,} of its weights, such as {missing[0]}"
            raise DataError(self._name, cause, "Give a whole model.")
        for name in computed & dict(network.named_parameters()).keys():
            network.get_parameter(name).requires_grad_(False)
        return network.to(torch.accelerator.current_accelerator(check_available=True) or "cpu")

    def _load(self, kind: Any, **options: Any) -> Any:
        try:
            with without_chatter():
                return kind.from_pretrained(
                    self._place, revision=self._revision, trust_remote_code=False, **options
                )
        except Exception as error:  # The library and its hub raise many kinds.
            reason = textwrap.shorten(str(error), 200)
            raise DataError(
                self._name, f"it does not load as a pretrained model ({reason})", self._fix
            ) from None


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


def own_decoding(network: Any, task: TextToText) -> dict[str, Any]:
    """Returns the settings of a model's `generation_config`, under our names."""
    theirs = network.generation_config.to_dict()
    own = {name: theirs[key] for name, key in _THEIR_NAMES.items() if theirs.get(key) is not None}
    return own | {name: max(own[name] - _opening(task), 0) for name in _LENGTHS if name in own}


def generation_options(decoding: Mapping[str, Any], task: TextToText) -> dict[str, Any]:
    """Returns our settings under the names of `generate`. It refuses any that its search would not use."""
    options = {_THEIR_NAMES[name]: value for name, value in decoding.items()}
    options |= {name: options[name] + _opening(task) for name in _LENGTHS}
    if options["num_beams"] == 1:
        options |= {"length_penalty": 1.0, "early_stopping": False}
    return options | {"do_sample": False} | dict.fromkeys(_UNUSED)


def _opening(task: TextToText) -> int:
    """The ids before a summary's first, which `generate` counts: the decoder's start, and BART's <s>."""
    return 1 + len(task.tokenizer.target_frame.before)
