"""`tfpipe.Predictor`. It is apart from `api.py`, which the command line imports without TensorFlow."""

from typing import Any

from tfpipe import api
from tfpipe.core.storage import PathLike
from tfpipe.summarize.decoding.predictor import SummaryPredictor, decoding_of


class Predictor(SummaryPredictor):
    """Summarises by beam search. It never gives `[UNK]`.

    Given a reader and its task, `Predictor(model, task)` returns an `Answerer` instead. For a model of
    `transformers` and its `TextToText`, lengths count tokens, the defaults are the model's own, and there is
    no `detokenize`, `coverage_penalty`, `consensus`, `explain` or `export`.

    Example:
        ```python
        summaries = tfpipe.Predictor(model, task)(["germany beat argentina ..."])
        summaries = tfpipe.Predictor.load("runs/news", beams=8)(articles)
        ```

    Args:
        model: A pointer-generator, a model of `transformers`, or a Keras model of your own that was trained
            with `as_supervised=True`. Later changes to its weights are followed.
        task: The task that it was trained on.
        beams: The hypotheses kept for each article. One is greedy decoding.
        min_length: The fewest words in a summary.
        max_length: The most words; by default the task's `max_dec_steps`.
        no_repeat_ngram: If not 0, no run of this many words appears twice in a summary.
        batch_size: The articles that are decoded together.
        detokenize: If off, a summary is the model's own tokens, with a space between each two.
        length_penalty: A summary scores its log probability over its length to this power. More is longer.
        coverage_penalty: What it loses for each unit of attention, above 1, on one word of the article.
        consensus: Ranks the beams by the words that each can expect to share with the others.

    Raises:
        ConfigError: If the model does not fit the task, or an option is out of range.
    """

    def __new__(cls, model: Any = None, task: Any = None, *args: Any, **options: Any) -> Any:
        return api.other_predictor(model, task, options) or super().__new__(cls)

    @classmethod
    def load(cls, folder: PathLike, **options: Any) -> "Predictor":
        """Opens the run folder that `tfpipe train` wrote.

        Args:
            folder: The run folder. Or a pretrained model: "hf:NAME", or what `save_pretrained` wrote.
            **options: Arguments of `Predictor`, which replace the run's own decoding settings.

        Returns:
            A `Predictor`, or for a reader's run an `Answerer`.

        Raises:
            DataError: If the folder is missing, is damaged, or has no model yet.
            ConfigError: If its model is a reader of your own, whose class has not been imported.
        """
        handler, run = api.open_run(folder)
        decoding = decoding_of(run, options)
        return cls(*handler.recipe().load(run), **decoding)
