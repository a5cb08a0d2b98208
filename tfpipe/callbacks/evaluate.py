import itertools
import textwrap
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfpipe.errors import ConfigError, check_integer
from tfpipe.metrics.summaries import scored, summaries_by
from tfpipe.sources.selection import spread
from tfpipe.sources.source import Source
from tfpipe.sources.stream import Stream
from tfpipe.storage import PathLike, local

_SHOWN = 5
_SHOWN_CHARACTERS = 600


class Evaluate(keras.callbacks.Callback):
    """Scores a predictor after each epoch, and puts `val_rouge1`, `val_macro_f1` and the like into `logs`.

    Put it before the callbacks that read them, such as `EarlyStopping`, `KeepBest` and `TensorBoard`.
    Scores are percentages. `val_rouge` is the mean of ROUGE-1, 2 and L, and a reader's `val_accuracy`
    replaces the model's own.

    Example:
        ```python
        evaluate = tfpipe.callbacks.Evaluate(tfpipe.Predictor(model, task), corpus["val"], logdir="logs")
        best = tfpipe.callbacks.KeepBest("best.keras", "val_rouge")
        model.fit(loader.dataset(), epochs=9, callbacks=[evaluate, best])
        ```

    Args:
        predictor: One of the model that is being trained, or any function from a list of articles to a list
            of summaries.
        source: The records to score.
        limit: If there are more, an even sample of this many; of a stream, the first.
        logdir: Where TensorBoard gets a few predictions, and the baseline's scores.
        batch_size: The most articles that such a function is given at once. By default 32.

    Raises:
        ConfigError: If `predictor` cannot be called, or is a `Predictor` and `batch_size` is given.
    """

    def __init__(
        self,
        predictor: Any,
        source: Stream,
        *,
        limit: int = 1000,
        logdir: PathLike | None = None,
        batch_size: int | None = None,
    ) -> None:
        super().__init__()
        check_integer("limit", limit, 1)
        if not callable(predictor):
            raise ConfigError(
                f"Give a Predictor, or a function from articles to summaries, not {predictor!r:.60}."
            )
        if batch_size is not None:
            check_integer("batch_size", batch_size, 1)
            if hasattr(predictor, "_evaluate"):
                raise ConfigError("A Predictor has a batch_size of its own. Give it there.")
        self._predictor, self._logdir, self._batch_size = (
            predictor,
            logdir and local(logdir),
            batch_size or 32,
        )
        self._writers: dict[str, tf.summary.SummaryWriter] = {}
        if isinstance(source, Source):
            self._records = [source[number] for number in spread(np.arange(len(source)), limit)]
        else:
            self._records = list(itertools.islice(source, limit))

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        if hasattr(self._predictor, "_evaluate"):  # Ours have more to report.
            evaluation = self._predictor._evaluate(self._records)
        else:
            evaluation = scored(self._records, summaries_by(self._predictor, self._records, self._batch_size))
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
