import itertools
import textwrap

import keras
import numpy as np
import tensorflow as tf

from tfpipe.core.storage import PathLike, local
from tfpipe.data.selection import spread
from tfpipe.data.source import Source
from tfpipe.data.stream import Stream
from tfpipe.training.scores import Scorable

_SHOWN = 5
_SHOWN_CHARACTERS = 600


class Scoring(keras.callbacks.Callback):
    """After each epoch it scores a predictor on up to `limit` records, and adds the scores to `logs`."""

    def __init__(self, predictor: Scorable, source: Stream, limit: int, logdir: PathLike | None) -> None:
        super().__init__()
        self._predictor, self._logdir = predictor, logdir and local(logdir)
        self._writers: dict[str, tf.summary.SummaryWriter] = {}
        if isinstance(source, Source):
            self._records = [source[number] for number in spread(np.arange(len(source)), limit)]
        else:
            self._records = list(itertools.islice(source, limit))

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        evaluation = self._predictor._evaluate(self._records)
        logs |= {f"val_{name}": value for name, value in (evaluation.scores | evaluation.figures).items()}
        if self._logdir is None:
            return
        with self._writer("samples").as_default(epoch):
            tf.summary.text("samples", "\n\n---\n\n".join(map(_as_code, evaluation.examples[:_SHOWN])))
        for baseline, scores in evaluation.baselines.items():
            with self._writer(baseline).as_default(epoch):
                for name, value in scores.items():
                    tf.summary.scalar(f"epoch_{name}", value)  # As Keras names them, to share a chart.

    def on_train_end(self, logs: object = None) -> None:
        while self._writers:
            self._writers.popitem()[1].close()

    def _writer(self, run: str) -> tf.summary.SummaryWriter:
        if run not in self._writers:
            folder = local(self._logdir or "") / run
            self._writers[run] = tf.summary.create_file_writer(str(folder), max_queue=0)
        return self._writers[run]


def _as_code(example: tuple[str, str, str]) -> str:
    """TensorBoard renders Markdown, except in an indented block."""
    return "\n".join(
        textwrap.fill(
            " ".join(text[:_SHOWN_CHARACTERS].split()) or "-",
            110,
            initial_indent=f"    {label:12}",
            subsequent_indent=" " * 16,
        )
        for label, text in zip(("Input", "Reference", "Prediction"), example, strict=True)
    )
