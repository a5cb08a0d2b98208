"""Tokenizers, as graph operations on a vector of texts.

Stored vocabularies and models depend on these rules, so a change of rule needs a new name.
"""

from pathlib import Path

from tfpipe.core.errors import ConfigError
from tfpipe.text.tokenizers.chars import Chars
from tfpipe.text.tokenizers.sentencepiece import SentencePiece
from tfpipe.text.tokenizers.tokenizer import FromFile, Tokenizer
from tfpipe.text.tokenizers.whitespace import Whitespace
from tfpipe.text.tokenizers.wordpiece import OWN_SPELLING, BertWordPiece, WordPiece
from tfpipe.text.tokenizers.words import Words

__all__ = ["STORED_MODEL", "FromFile", "Tokenizer", "get_tokenizer", "stored_tokenizer"]

STORED_MODEL = "tokenizer.model"  # The copy of its file that a prepared folder or a run keeps.

_BY_RULE: dict[str, type[Tokenizer]] = {kind.name: kind for kind in (Whitespace, Words, Chars)}
_BY_FILE: dict[str, type[FromFile]] = {kind.name: kind for kind in (WordPiece, SentencePiece)}
_STORED = _BY_FILE | {WordPiece.name: BertWordPiece, OWN_SPELLING: WordPiece}


def get_tokenizer(spec: str | Tokenizer) -> Tokenizer:
    """Returns the tokenizer for a name, or for `name:FILE`."""
    if isinstance(spec, Tokenizer):
        return spec
    name, _, path = str(spec).partition(":")
    if name in _BY_RULE and not path:
        return _BY_RULE[name]()
    if name in _BY_FILE and path:
        return _BY_FILE[name](Path(path).expanduser())
    choices = [*_BY_RULE, *(f"{name}:FILE" for name in _BY_FILE)]
    raise ConfigError(f"tokenizer must be one of {', '.join(choices)}, not {spec!r}.")


def stored_tokenizer(name: str, folder: Path) -> str | Tokenizer:
    return _STORED[name](folder / STORED_MODEL) if name in _STORED else name
