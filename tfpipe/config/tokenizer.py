"""The `tokenizer` key: what tokenises text, or only says which id ends a document."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from tfpipe.errors import ConfigError, check_integer
from tfpipe.text.encoders import Encoder, get_encoder

# Keys that Bridge saves with a value other than null, and that change no id.
_IDLE = ("make_vocab_size_divisible_by", "rank", "tensor_model_parallel_size", "tiktoken_num_special_tokens")


class Tokens(NamedTuple):
    encoder: Encoder | None = None
    eod_id: int | None = None
    size: int | None = None


def says_nothing(spec: Any) -> bool:
    """Whether a tokenizer is absent or empty. Bridge saves a dataset's as its class's name alone."""
    return spec is None or (isinstance(spec, Mapping) and not _given(spec))


def tokens_of(spec: Any, eod_id: int | None) -> Tokens:
    size = None
    if isinstance(spec, Mapping):
        given = _given(spec)
        kind = given.pop("tokenizer_type", str(spec.get("_target_", "")).rpartition(".")[2].lstrip("_"))
        eod_id = next(
            (id for id in (eod_id, given.pop("eod_id", None), given.pop("eod", None)) if id is not None), None
        )
        size, model = given.pop("vocab_size", None), given.pop("tokenizer_model", None)
        for name in filter(given.get, given if model or eod_id is None else ()):
            raise ConfigError(
                f"tokenizer.{name} is not supported. Give tokenizer_model, vocab_size or eod_id."
            )
        if model is None:
            return _without_text(kind, size, eod_id)
        if kind not in ("", "HuggingFaceTokenizer", "TokenizerConfig"):
            raise ConfigError(
                f"tokenizer.tokenizer_type {kind} is not supported. Use a HuggingFaceTokenizer."
            )
        spec = model if model == "bytes" else f"hf:{model}"
    if spec is None:
        return _without_text("", None, eod_id)
    encoder = get_encoder(spec, eod_id)
    if size not in (None, encoder.size):
        raise ConfigError(f"tokenizer.vocab_size is {size}, but the tokenizer has {encoder.size:,} ids.")
    return Tokens(encoder, encoder.eod_id, encoder.size)


def _given(block: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in block.items()
        if value not in (None, {}) and name not in _IDLE and not str(name).startswith("_")
    }


def _without_text(kind: str, size: int | None, eod_id: int | None) -> Tokens:
    if size is not None:
        check_integer("tokenizer.vocab_size", size, 2)
        if kind == "NullTokenizer" and eod_id is None:  # It adds one id, for the end.
            size, eod_id = size + 1, size
    if eod_id is not None:
        check_integer("eod_id", eod_id, 0, (size or 2**31) - 1)
    return Tokens(None, eod_id, size)
