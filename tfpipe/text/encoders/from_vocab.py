"""One of our own vocabularies as an encoder."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfpipe.text.encoders.encoder import Encoder, Frame, Ids
from tfpipe.text.vocab import Vocab, store


class FromVocab(Encoder):
    def __init__(self, vocab: Vocab) -> None:
        self._vocab, self.name = vocab, vocab.tokenizer
        self.size, self.identity = len(vocab), vocab.fingerprint
        self.eod_id, self.pad_id = vocab.stop_id, vocab.pad_id
        self.source_frame = self.target_frame = Frame(after=(vocab.stop_id,))

    def __call__(self, texts: Sequence[str]) -> list[Ids]:
        ids = self.in_graph(tf.constant(texts, tf.string))
        return np.split(ids.values.numpy(), ids.row_splits[1:-1].numpy())

    def in_graph(self, texts: tf.Tensor) -> tf.RaggedTensor:
        words = self._vocab.splitter.split(texts)
        return words.with_values(self._vocab.words_to_ids(words.values))

    def store(self, folder: Path) -> list[Path]:
        return store(self._vocab, folder)
