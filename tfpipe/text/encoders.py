"""From texts to a language model's ids, in Python, before training. No text gives a special id."""

import hashlib
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tfpipe.errors import ConfigError, DataError, check_integer, import_extra
from tfpipe.text.vocab import Vocab, store

Ids = npt.NDArray[np.int32]

_CONFIG = "tokenizer_config.json"
_USUAL_ENDS = ("<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "[EOS]", "[SEP]")


class Encoder(ABC):
    """`size` is the number of ids, and `identity` stands for all that decides them."""

    name: str
    size: int
    eod_id: int
    identity: str

    @abstractmethod
    def __call__(self, texts: Sequence[str]) -> list[Ids]: ...

    def store(self, folder: Path) -> list[Path]:
        """Writes the files that make it again."""
        return []


def get_encoder(spec: Any, eod_id: int | None = None) -> Encoder:
    """From "bytes", a `Vocab`, a `tokenizer.json`, "hf:NAME", or a Hugging Face tokenizer."""
    if eod_id is not None:
        check_integer("eod_id", eod_id, 0)
    if isinstance(spec, Encoder):
        encoder = spec
    elif isinstance(spec, Vocab):
        encoder = _FromVocab(spec)
    elif isinstance(spec, str) and spec == "bytes":
        encoder = _Bytes()
    elif is_hugging_face(spec):
        encoder = _HuggingFace(spec, eod_id)
    else:
        raise ConfigError(
            f'tokenizer must be "bytes", a tfpipe.Vocab, a tokenizer.json or "hf:NAME", not {spec!r:.60}.'
        )
    if eod_id not in (None, encoder.eod_id):
        raise ConfigError(
            f"The {encoder.name} tokenizer has eod_id {encoder.eod_id}, not {eod_id}. Leave it out."
        )
    return encoder


def is_hugging_face(spec: Any) -> bool:
    if isinstance(spec, str | PathLike):
        return (
            str(spec).startswith("hf:")
            or str(spec).endswith(".json")
            or Path(spec, "tokenizer.json").is_file()
        )
    return hasattr(getattr(spec, "backend_tokenizer", spec), "to_str")


class _Bytes(Encoder):
    name, size, eod_id, identity = "bytes", 257, 256, "bytes"

    def __call__(self, texts: Sequence[str]) -> list[Ids]:
        return [np.frombuffer(text.encode(), np.uint8).astype(np.int32) for text in texts]


class _FromVocab(Encoder):
    def __init__(self, vocab: Vocab) -> None:
        self._vocab = vocab
        self.name, self.size, self.eod_id, self.identity = (
            vocab.tokenizer,
            len(vocab),
            vocab.stop_id,
            vocab.fingerprint,
        )

    def __call__(self, texts: Sequence[str]) -> list[Ids]:
        words = self._vocab.splitter.split(tf.constant(texts, tf.string))
        return np.split(self._vocab.words_to_ids(words.values).numpy(), words.row_splits[1:-1].numpy())

    def store(self, folder: Path) -> list[Path]:
        return store(self._vocab, folder)


class _HuggingFace(Encoder):
    name = "hf"

    def __init__(self, spec: Any, eod_id: int | None) -> None:
        self._tokenizer, self._stored, end = _load(spec)
        self.size = max(self._tokenizer.get_vocab().values()) + 1
        ends = (self._tokenizer.token_to_id(token) for token in (end, *_USUAL_ENDS) if token)
        eod_id = next((found for found in (eod_id, *ends) if found is not None), None)
        if eod_id is None or eod_id >= self.size:
            raise ConfigError(f"It is not clear which id ends a document.\nGive eod_id, below {self.size:,}.")
        self.eod_id = eod_id
        self.identity = f"{hashlib.sha256(self._stored.encode()).hexdigest()[:32]} {eod_id}"

    def __call__(self, texts: Sequence[str]) -> list[Ids]:
        plain = {
            "add_special_tokens": False,
            "encode_special_tokens": True,
            "padding": None,
            "truncation": None,
        }
        encodings = self._tokenizer.encode_batch(list(texts), **plain)
        return [
            self._without_end(text, np.int32(each.ids)) for text, each in zip(texts, encodings, strict=True)
        ]

    def store(self, folder: Path) -> list[Path]:
        (path := folder / "tokenizer.json").write_text(self._stored, "utf-8")
        (folder / _CONFIG).write_text(json.dumps({"eos_token": self._tokenizer.id_to_token(self.eod_id)}))
        return [path, folder / _CONFIG]

    def _without_end(self, text: str, ids: Any) -> Ids:
        """Some models know the end token as an ordinary piece. Its two halves are none."""
        end = self._tokenizer.id_to_token(self.eod_id) or ""
        if len(end) < 2 or end not in text or self.eod_id not in ids:
            return ids
        middle = len(end) // 2
        parts = re.split(f"(?<={re.escape(end[:middle])})(?={re.escape(end[middle:])})", text)
        return np.concatenate(self(parts))


def _load(spec: Any) -> tuple[Any, str, str | None]:
    """The compiled tokenizer, its JSON, and the end token that its makers name."""
    library = import_extra("tokenizers", "hf", "A Hugging Face tokenizer").Tokenizer
    if not isinstance(spec, str | PathLike):
        stored = getattr(spec, "backend_tokenizer", spec).to_str()
        return library.from_str(stored).compile(), stored, getattr(spec, "eos_token", None)
    name = str(spec).removeprefix("hf:")
    path = Path(name).expanduser()
    path = path / "tokenizer.json" if path.is_dir() else path
    is_local, end = path.suffix == ".json" or path.exists(), None
    try:
        tokenizer = library.from_file(str(path)) if is_local else library.from_pretrained(name)
        compiled = tokenizer.compile()
    except Exception as error:  # The library and its hub raise many kinds.
        cause = f"it does not load as a Hugging Face tokenizer ({str(error).splitlines()[0]:.120})"
        raise DataError(name, cause, "Give a tokenizer.json, or hf: and a model's name.") from None
    with suppress(Exception):  # The file is optional.
        hub = None if is_local else import_extra("huggingface_hub", "hf", "hf:NAME")
        config = Path(hub.hf_hub_download(name, _CONFIG)) if hub else path.with_name(_CONFIG)
        end = json.loads(config.read_bytes())["eos_token"]
    return compiled, tokenizer.to_str(), end.get("content") if isinstance(end, dict) else end
