"""A pretrained model's own ids, through the `tokenizers` library.

The library turns any text that spells a special token into that token. So our copy of the tokenizer knows
each special token only by a secret name, which no user's text holds.
"""

import hashlib
import json
import re
import uuid
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tfpipe.core.errors import ConfigError
from tfpipe.text.encoders import accelerated
from tfpipe.text.encoders.encoder import Encoder, Frame, Ids
from tfpipe.text.encoders.hugging_face_files import CONFIG, find_definition
from tfpipe.text.encoders.library import Library
from tfpipe.text.encoders.usual_kinds import CUT, is_usual

if TYPE_CHECKING:
    import tensorflow as tf

SECRET = uuid.uuid4().hex  # Every secret name starts with it. It has no effect on any id.

_USUAL_ENDS = ("<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "[EOS]", "[SEP]")
_USUAL_PADS = ("<pad>", "[PAD]", "<|pad|>")
_CUT = re.compile(CUT)
_CHARACTERS_AN_ID = 5  # Few English texts need more.


class HuggingFace(Encoder):
    """`spec` is a `tokenizer.json`, a folder with one, "hf:NAME", or a tokenizer object.

    Attributes:
        settings: The names of its special tokens, and its `chat_template`, where it has them.
        own_eod_id: The id of its own end token, if it has one.
        secret_names: For each special token, the text that gives its id.
    """

    name = "hf"

    def __init__(self, spec: Any, eod_id: int | None) -> None:
        self._stored, self.settings = find_definition(spec)
        rules = json.loads(self._stored) | {"truncation": None, "padding": None}
        self._original = Library(rules)
        self.size = max(self._original.tokenizer.get_vocab().values()) + 1
        self.own_eod_id = self._first_id(self.settings.get("eos_token"), *_USUAL_ENDS)
        eod_id = self.own_eod_id if eod_id is None else eod_id
        if eod_id is None or eod_id >= self.size:
            raise ConfigError(
                "It is not clear which id ends a document.\n"
                f"Give eod_id, below {self.size:,}, or for TextToText a tokenizer with an eos_token."
            )
        pad_id = self._first_id(self.settings.get("pad_token"), *_USUAL_PADS)
        self.eod_id, self.pad_id = eod_id, eod_id if pad_id is None else pad_id
        self.identity = f"{_digest(self._stored)} {eod_id}"
        self.cuts_start = self.settings.get("truncation_side") == "left"
        self.source_frame = self.target_frame = self._frame(
            self._original.encode(["a"], framed=True)[0].tolist()
        )
        if hasattr(spec, "backend_tokenizer"):  # A translator's two sides start with different languages.
            self.target_frame = self._frame(spec(text_target="a")["input_ids"])

        specials = {token["content"]: token["id"] for token in rules["added_tokens"] if token["special"]}
        end = self._original.tokenizer.id_to_token(eod_id) or ""
        is_added = any(token["id"] == eod_id for token in rules["added_tokens"])
        specials |= {end: eod_id} if is_added or end in _USUAL_ENDS else {}
        self.secret_names = {token: f"{SECRET}x{id}x" for token, id in specials.items()}
        own_ends = {end, self.settings.get("eos_token", end), *_USUAL_ENDS} & specials.keys()
        self.spelt_ends = (*self.spelt_ends, *sorted(own_ends))
        self._rules, self._specials = rules, specials
        library = Library(secret_rules := _with_secret_names(rules, self.secret_names))
        self._is_usual = is_usual(rules)
        can_be_faster = self._is_usual and not library.is_compiled and accelerated.is_available()
        self._engine = accelerated.Accelerated(secret_rules, library, SECRET) if can_be_faster else library
        self._true_ids = np.arange(max(library.tokenizer.get_vocab().values()) + 1, dtype=np.int32)
        added = (token["content"] for token in rules["added_tokens"])  # Only these can have moved.
        for token, id in ({it: self._original.tokenizer.token_to_id(it) for it in added} | specials).items():
            if (found := library.tokenizer.token_to_id(self.secret_names.get(token, token))) is not None:
                self._true_ids[found] = id

    @cached_property
    def pair_identity(self) -> str:
        """Unlike `identity`, it is the same whatever truncation a tokenizer object was last asked for."""
        return _digest(
            repr((self._rules, self.source_frame, self.target_frame, self.pad_id, self.cuts_start))
        )

    def __call__(self, texts: Sequence[str]) -> list[Ids]:
        return [self._true_ids[ids] for ids in self._engine.encode(texts)]

    def kept_ids(self, texts: Sequence[str], count: int) -> list[Ids]:
        """Tokenises the start of a long text, and the rest only if that gave too few."""
        if self.cuts_start or not self._is_usual:
            return super().kept_ids(texts, count)
        cuts = (_CUT.search(text, count * _CHARACTERS_AN_ID) for text in texts)
        starts = [text[: cut.end()] if cut else text for text, cut in zip(texts, cuts, strict=True)]
        ids = self(starts)
        short = [at for at, text in enumerate(texts) if len(ids[at]) < count and len(starts[at]) < len(text)]
        for at, rest in zip(short, self([texts[at][len(starts[at]) :] for at in short]), strict=True):
            ids[at] = np.concatenate([ids[at], rest])
        return [each[:count] for each in ids]

    def decode(self, ids: Sequence[int]) -> str:
        """Without the special tokens."""
        return self._original.tokenizer.decode(ids)

    def in_graph(self, texts: "tf.Tensor") -> "tf.RaggedTensor":
        return self._graph_tokenizer(texts)

    def lacks(self, characters: Sequence[str]) -> list[str]:
        model = self._rules["model"]
        unknown = model.get("unk_id", self._first_id(model.get("unk_token")))
        return [
            each for each, ids in zip(characters, self(characters), strict=True) if unknown in ids.tolist()
        ]

    def store(self, folder: Path) -> list[Path]:
        (path := folder / "tokenizer.json").write_text(self._stored, "utf-8")
        end = self._original.tokenizer.id_to_token(self.eod_id)
        (folder / CONFIG).write_text(json.dumps(self.settings | {"eos_token": end}))
        return [path, folder / CONFIG]

    @cached_property
    def _graph_tokenizer(self) -> "Callable[[tf.Tensor], tf.RaggedTensor]":
        from tfpipe.text.encoders.in_graph import graph_tokenizer

        return graph_tokenizer(self._rules, self._specials)

    def _first_id(self, *tokens: str | None) -> int | None:
        ids = (self._original.tokenizer.token_to_id(token) for token in tokens if token)
        return next((id for id in ids if id is not None), None)

    def _frame(self, framed: list[int]) -> Frame:
        """From the ids of the text "a" with its special tokens."""
        bare = self._original.encode(["a"])[0].tolist()
        start = next(at for at in range(len(framed) + 1) if framed[at : at + len(bare)] == bare)
        return Frame(tuple(framed[:start]), tuple(framed[start + len(bare) :]))


def _with_secret_names(rules: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    """Most kinds of model also have the special tokens among their pieces. BPE's merges never reach them."""
    model, rename = dict(rules["model"]), partial(_renamed, names)
    if isinstance(model["vocab"], list):
        model["vocab"] = [[rename(piece), score] for piece, score in model["vocab"]]
    elif "merges" not in model:
        model["vocab"] = {rename(piece): id for piece, id in model["vocab"].items()}
        model["unk_token"] = rename(model["unk_token"])
    added = [token | {"content": rename(token["content"])} for token in rules["added_tokens"]]
    return rules | {"model": model, "added_tokens": added, "post_processor": None}


def _renamed(names: dict[str, str], token: str) -> str:
    return names.get(token, token)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
