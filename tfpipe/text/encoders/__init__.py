"""From texts to the ids of a language model or a pretrained one. No text gives a special id."""

from typing import Any

from tfpipe.errors import ConfigError, check_integer
from tfpipe.text.encoders.encoder import Bytes, Encoder, FromVocab, Ids
from tfpipe.text.encoders.hugging_face import HuggingFace
from tfpipe.text.encoders.hugging_face_files import is_hugging_face
from tfpipe.text.vocab import Vocab

__all__ = ["Encoder", "HuggingFace", "Ids", "get_encoder", "is_hugging_face"]


def get_encoder(spec: Any, eod_id: int | None = None) -> Encoder:
    """Makes an encoder of "bytes", a `Vocab`, a `tokenizer.json`, "hf:NAME" or a tokenizer object."""
    if eod_id is not None:
        check_integer("eod_id", eod_id, 0)
    if isinstance(spec, Encoder):
        encoder = spec
    elif isinstance(spec, Vocab):
        encoder = FromVocab(spec)
    elif isinstance(spec, str) and spec == "bytes":
        encoder = Bytes()
    elif is_hugging_face(spec):
        encoder = HuggingFace(spec, eod_id)
    else:
        raise ConfigError(
            f'tokenizer must be "bytes", a tfpipe.Vocab, a tokenizer.json or "hf:NAME", not {spec!r:.60}.'
        )
    if eod_id not in (None, encoder.eod_id):
        raise ConfigError(
            f"The {encoder.name} tokenizer has eod_id {encoder.eod_id}, not {eod_id}. Leave it out."
        )
    return encoder
