"""A new format, a new task and a new model, from outside the package: fastText's labelled lines."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

import tfpipe


class LabelledLines(tfpipe.Source):
    """Each line is `__label__3`, a space, and a text."""

    holds = "labelled texts"

    def __init__(self, path: Path) -> None:
        self.name, self._records = str(path), []
        for number, line in enumerate(path.read_text("utf-8").rstrip("\n").split("\n"), 1):
            label, _, text = line.removeprefix("__label__").partition(" ")
            if not label.isdecimal() or not text.strip():
                raise tfpipe.DataError(path, "it lacks a label or a text", "Write __label__0 TEXT.", number)
            self._records.append({"text": text, "label": int(label)})
        self._columns = {key: tf.constant([record[key] for record in self]) for key in ("text", "label")}

    def __len__(self) -> int:
        return len(self._records)

    def record(self, number: int) -> dict[str, Any]:
        return self._records[number]

    def gather(self, numbers: tf.Tensor) -> dict[str, tf.Tensor]:
        return {key: tf.gather(column, numbers) for key, column in self._columns.items()}


IDS = tfpipe.Port("ids", "int32", ("word",), "The text's ids")
LENGTHS = tfpipe.Port("lengths", "int32", (), "Their number")
LABEL = tfpipe.Port("label", "int32", (), "Its class", for_training=True)


@dataclass(frozen=True)
class Classify(tfpipe.Task):
    vocab: tfpipe.Vocab
    max_words: int = 100

    ports = (IDS, LENGTHS, LABEL)
    supervision = ("label", "example_mask")

    @property
    def axes(self) -> tuple[tfpipe.Axis, ...]:
        return (tfpipe.Axis("word", "lengths", self.max_words),)

    @property
    def fingerprint(self) -> dict[str, Any]:
        return {"vocabulary": self.vocab.fingerprint, "max_words": self.max_words}

    def encode(self, records: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        words = tf.strings.split(records["text"])[:, : self.max_words]  # [n, (words)]
        ids = words.with_values(self.vocab.words_to_ids(words.values))
        lengths = tf.cast(ids.row_lengths(), tf.int32)
        return {"ids": ids.to_tensor(), "lengths": lengths, "label": records["label"]}


class Classifier(keras.Model):
    needs = (IDS, LABEL)

    def __init__(self, vocab_size: int, classes: int) -> None:
        super().__init__()
        self.embedding = keras.layers.Embedding(vocab_size, 16, mask_zero=True)
        self.mean, self.scores = keras.layers.GlobalAveragePooling1D(), keras.layers.Dense(classes)

    def call(self, batch: dict[str, tf.Tensor]) -> tf.Tensor:
        return self.scores(self.mean(self.embedding(batch["ids"])))


def train(path: Path, classes: int) -> dict[str, list[float]]:
    source = LabelledLines(path)
    task = Classify(vocab := tfpipe.Vocab.build(source))
    model = Classifier(len(vocab), classes)
    tfpipe.check_ports(task, model)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.05), loss, metrics=["accuracy"])
    batches = tfpipe.Loader(source, task, batch_size=8).dataset(as_supervised=True)
    return model.fit(batches, epochs=5, shuffle=False, verbose=0).history
