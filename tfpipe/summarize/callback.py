"""The public `Evaluate`, which also takes any function from articles to summaries."""

from collections.abc import Sequence
from typing import Any

from tfpipe.core.checks import Positive, checked
from tfpipe.core.errors import ConfigError
from tfpipe.core.storage import PathLike
from tfpipe.data.stream import Stream
from tfpipe.files.fields import Texts
from tfpipe.summarize.baselines import Baselines
from tfpipe.summarize.scoring import SummaryFunction, scored, summaries_by
from tfpipe.training.callbacks.scoring import Scoring
from tfpipe.training.scores import Evaluation, Scorable


class Evaluate(Scoring):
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
        logdir: Where TensorBoard gets a few predictions, and the baselines' scores.
        batch_size: The most articles that such a function is given at once. By default 32.

    Raises:
        ConfigError: If `predictor` cannot be called, or is a `Predictor` and `batch_size` is given.
    """

    @checked
    def __init__(
        self,
        predictor: Any,
        source: Stream,
        *,
        limit: Positive = 1000,
        logdir: PathLike | None = None,
        batch_size: Positive | None = None,
    ) -> None:
        if not callable(predictor):
            raise ConfigError(
                f"Give a Predictor, or a function from articles to summaries, not {predictor!r:.60}."
            )
        if not isinstance(predictor, Scorable):
            predictor = _Function(predictor, batch_size or 32)
        elif batch_size is not None:
            raise ConfigError("A Predictor has a batch_size of its own. Give it there.")
        super().__init__(predictor, source, limit, logdir)


class _Function(Scorable):
    def __init__(self, summarize: SummaryFunction, batch_size: int) -> None:
        self._summarize, self._batch_size = summarize, batch_size

    def _evaluate(self, records: Sequence[Texts]) -> Evaluation:
        return scored(records, summaries_by(self._summarize, records, self._batch_size), Baselines())
