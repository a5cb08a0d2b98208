"""The `tokenizer` key: what tokenises text, or only says which id ends a document."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple

from tfpipe.core.checks import check, whole
from tfpipe.core.errors import ConfigError
from tfpipe.megatron.tokens import TokenSource
from tfpipe.text.encoders import Encoder, get_encoder

# Keys that Bridge saves with a value other than null, and that change no id.
_IDLE = (
    *("make_vocab_size_divisible_by", "pad_vocab_size", "padded_vocab_size", "rank"),
    *("sft_tokenizer_prompt_format", "tensor_model_parallel_size", "tiktoken_num_special_tokens"),
    "tokenizer_sentencepiece_ignore_extra_whitespaces",
)
_NO_PAD = -1


class Tokens(NamedTuple):
    encoder: Encoder | None = None
    eod_id: int | None = None
    size: int | None = None
    later_eod_id: int | None = None  # A NullTokenizer's, after megatron-core 0.16.

    def fitted_to(self, sources: Sequence[TokenSource]) -> "Tokens":
        """Of a NullTokenizer's two end ids, takes the one that ends these documents."""
        if self.later_eod_id is None:
            return self
        last_ids = {id for source in sources for id in source.last_ids}
        is_later = self.later_eod_id in last_ids and self.eod_id not in last_ids
        return self._replace(eod_id=self.later_eod_id) if is_later else self


def says_nothing(spec: Any) -> bool:
    """Whether a tokenizer is absent or empty. Bridge saves a dataset's as its class's name alone."""
    return spec is None or (isinstance(spec, Mapping) and not _given(spec))


def tokens_of(spec: Any, eod_id: int | None) -> Tokens:
    size = None
    if isinstance(spec, Mapping):
        given = _given(spec)
        kind = given.pop("tokenizer_type", str(spec.get("_target_", "")).rpartition(".")[2].lstrip("_"))
        ends = [eod_id, *(given.pop(name, None) for name in ("eod_id", "eod", "null_tokenizer_eod_id"))]
        eod_id = next((id for id in ends if id is not None), None)
        if given.pop("null_tokenizer_pad_id", _NO_PAD) != _NO_PAD:
            raise ConfigError(
                "tokenizer.null_tokenizer_pad_id is not supported.\nRemove it, or set it to -1."
            )
        size, model = given.pop("vocab_size", None), given.pop("tokenizer_model", None)
        if (model or eod_id is None) and (name := next(filter(given.get, given), None)):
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
        check("tokenizer.vocab_size", size, Annotated[int, whole(2)])
        if kind == "NullTokenizer" and eod_id in (None, size):  # Until 0.16 it added one id, for the end.
            return Tokens(None, size, size + 1, size - 1 if eod_id is None else None)
    if eod_id is not None:
        check("eod_id", eod_id, Annotated[int, whole(0, (size or 2**31) - 1)])
    return Tokens(None, eod_id, size)
