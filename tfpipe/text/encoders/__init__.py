"""From texts to the ids of a language model or a pretrained one. No text gives a special id.

Only a `Vocab` and graph code load TensorFlow.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import tfpipe
from tfpipe.core.checks import Natural, checked
from tfpipe.core.errors import ConfigError, DataError
from tfpipe.text.encoders.encoder import Bytes, Encoder, Ids
from tfpipe.text.encoders.hugging_face import HuggingFace
from tfpipe.text.encoders.hugging_face_files import is_hugging_face

__all__ = ["Encoder", "HuggingFace", "Ids", "get_encoder", "is_hugging_face", "require_spelling"]

_FEW_CHARACTERS, _SMALL_SHARE = 4, 0.03


@checked
def get_encoder(spec: Any, eod_id: Natural | None = None) -> Encoder:
    """Makes an encoder of "bytes", a `Vocab`, a `tokenizer.json`, "hf:NAME" or a tokenizer object."""
    if isinstance(spec, Encoder):
        encoder = spec
    elif isinstance(spec, str) and spec == "bytes":
        encoder = Bytes()
    elif is_hugging_face(spec):
        encoder = HuggingFace(spec, eod_id)
    elif isinstance(spec, tfpipe.Vocab):
        from tfpipe.text.encoders.from_vocab import FromVocab

        encoder = FromVocab(spec)
    else:
        raise ConfigError(
            f'tokenizer must be "bytes", a tfpipe.Vocab, a tokenizer.json or "hf:NAME", not {spec!r:.60}.'
        )
    if eod_id not in (None, encoder.eod_id):
        raise ConfigError(
            f"The {encoder.name} tokenizer has eod_id {encoder.eod_id}, not {eod_id}. Leave it out."
        )
    return encoder


def require_spelling(encoder: Encoder, texts: Sequence[str], name: str) -> None:
    """Refuses data of which much would become the unknown token. `texts` are a sample of it."""
    counts = Counter("".join("".join(texts).split()))
    lacking = encoder.lacks([character for character, _ in counts.most_common()])
    share = sum(counts[character] for character in lacking) / max(counts.total(), 1)
    if share > (_SMALL_SHARE if len(lacking) > _FEW_CHARACTERS else 0.5):
        cause = f"this tokenizer cannot spell this data: it has no id for {share:.0%} of the characters"
        fix = "Use a model that knows the language, or whose tokenizer falls back to bytes."
        raise DataError(name, f"{cause}, such as {''.join(lacking[:5])!r}", fix)
