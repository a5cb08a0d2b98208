"""The library's ids, faster, from `tokie`.

`tokie` differs from the library on some vocabularies, some characters and very long words. So each vocabulary
and each character is tried on both first, and a text that is in any doubt goes to the library.
"""

import itertools
import json
import re
import tempfile
from collections.abc import Sequence
from functools import cache, cached_property
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

import numpy as np

from tfpipe.text.encoders.encoder import Ids
from tfpipe.text.encoders.library import Library, Rules, as_saved
from tfpipe.text.encoders.usual_kinds import CUT

_PROVEN_VERSION = "0.1.4"
_WORTHWHILE_CHARACTERS = 16  # For each token of the vocabulary. Less text does not repay the trial.
_RENEWED_CHARACTERS = 2**25  # With a unigram model, tokie caches every word that it sees.
_PART_CHARACTERS = 2400  # tokie shares a word of 10,000 bytes among threads, and splits it differently.
_PART = re.compile(rf".{{1,{_PART_CHARACTERS}}}+\Z|.{{0,{_PART_CHARACTERS - 1}}}{CUT}|.+", re.DOTALL)
_PLAIN = b"\t\n" + bytes(range(ord(" "), ord("~") + 1))
_TRIAL = "a{0}'s {0}{0} 1{0}. {0}b  {0}\n{0}a.{0}1 {0}"
_SCALE = 2**40  # Makes whole numbers of float32 scores, which a JSON reader cannot round.


def is_available() -> bool:
    return any(found.version == _PROVEN_VERSION for found in metadata.distributions(name="tokie"))


class Accelerated:
    """For rules that are `is_usual`, in which `secret` starts the name of each added token."""

    def __init__(self, rules: Rules, library: Library, secret: str) -> None:
        self._rules, self._library, self._size = rules, library, len(rules["model"]["vocab"])
        self._is_unigram = rules["model"]["type"] == "Unigram"
        self._doubts = secret, "\t'"  # After a tab it does not see the start of 's.
        self._agrees_on = cache(self._try_character)
        self._definition = ""
        self._tokie: Any = None
        self._characters = self._renewed_at = 0

    def encode(self, texts: Sequence[str]) -> list[Ids]:
        self._characters += sum(map(len, texts))
        if self._characters < _WORTHWHILE_CHARACTERS * self._size or not self.agrees_on_vocabulary:
            return self._library.encode(texts)
        if self._is_unigram and self._characters > self._renewed_at + _RENEWED_CHARACTERS:
            self._renew()
        ids = self._encode_parts([self.parts(text) for text in texts])
        # Of a text that the rules reduce to nothing, it makes one token.
        doubtful = [at for at, each in enumerate(ids) if len(each) < 2]
        for at, each in zip(doubtful, self._library.encode([texts[at] for at in doubtful]), strict=True):
            ids[at] = each
        return ids

    def parts(self, text: str) -> list[str]:
        """There are none of a text that is left to the library."""
        parts = _PART.findall(text) if len(text) > _PART_CHARACTERS else [text]
        if len(parts[-1]) > _PART_CHARACTERS or any(map(text.__contains__, self._doubts)):
            return []
        unusual = set(text.encode().translate(None, _PLAIN).decode())
        return parts if all(map(self._agrees_on, unusual)) else []

    @cached_property
    def agrees_on_vocabulary(self) -> bool:
        model = dict(self._rules["model"])
        if self._is_unigram:
            model["vocab"] = [[piece, as_saved(score) * _SCALE] for piece, score in model["vocab"]]
            if any(score % 1 for _, score in model["vocab"]):
                return False
        self._definition = json.dumps(self._rules | {"model": model, "added_tokens": []})
        self._renew()
        tokens = self._library.tokenizer.decode_batch([[id] for id in range(self._size)])
        trial = [token for token in (*tokens, *map(chr, _PLAIN)) if self.parts(token)]
        return self._agree(["\n".join(["a", *trial[at : at + 100]]) for at in range(0, len(trial), 100)])

    def _try_character(self, character: str) -> bool:
        return self._agree([_TRIAL.format(character)])

    def _agree(self, texts: list[str]) -> bool:
        return all(
            map(np.array_equal, self._encode_parts([[it] for it in texts]), self._library.encode(texts))
        )

    def _encode_parts(self, texts: Sequence[list[str]]) -> list[Ids]:
        ids, lengths = self._tokie.encode_batch_flat([*itertools.chain(*texts)], add_special_tokens=False)
        ends, ids = [0, *np.cumsum(lengths).tolist()], ids.view(np.int32)
        firsts = itertools.accumulate(map(len, texts), initial=0)
        return [ids[ends[first] : ends[last]] for first, last in itertools.pairwise(firsts)]

    def _renew(self) -> None:
        self._renewed_at = self._characters
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "tokenizer.json")).write_text(self._definition)
            self._tokie = import_module("tokie").Tokenizer.from_json(str(path))
