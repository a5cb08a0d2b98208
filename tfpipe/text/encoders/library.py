"""The `tokenizers` library, whose ids are the right ones by definition."""

import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfpipe.text.encoders.encoder import Ids
from tfpipe.text.encoders.hugging_face_files import tokenizer_class

Rules = dict[str, Any]  # The content of a tokenizer.json.


class Library:
    """`tokenizers` must be compiled from version 1 on, and `transformers` still needs an earlier one."""

    def __init__(self, rules: Rules) -> None:
        tokenizer = tokenizer_class().from_str(json.dumps(rules))
        if isinstance((model := rules["model"])["vocab"], list):
            # Its JSON reader can be off in a score's last bit, which decides ties between splits of a word.
            pieces = [(piece, as_saved(score)) for piece, score in model["vocab"]]
            tokenizer.model = type(tokenizer.model)(
                pieces, model["unk_id"], model.get("byte_fallback", False)
            )
        self.is_compiled = hasattr(tokenizer, "compile")
        self.tokenizer = tokenizer.compile() if self.is_compiled else tokenizer

    def encode(self, texts: Sequence[str], framed: bool = False) -> list[Ids]:
        encode = getattr(self.tokenizer, "encode_batch_fast", self.tokenizer.encode_batch)
        return list(map(_ids_of, encode(list(texts), add_special_tokens=framed)))


def as_saved(score: float) -> float:
    """SentencePiece saves its scores as float32."""
    return narrow if math.isclose(narrow := float(np.float32(score)), score, rel_tol=1e-14) else score


def _ids_of(encoding: Any) -> Ids:
    """Version 1 can give them without a Python number for each."""
    ids = np.from_dlpack(encoding.ids_dlpack) if hasattr(encoding, "ids_dlpack") else encoding.ids
    return np.array(ids, np.int32)
