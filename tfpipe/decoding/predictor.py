"""Articles in, summaries out."""

import math
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import tensorflow as tf

from tfpipe.decoding.beam_search import BeamSearch
from tfpipe.errors import ConfigError, check_integer
from tfpipe.layers.decoder import Step
from tfpipe.models import PointerGenerator
from tfpipe.ports import require_ports
from tfpipe.progress import Progress
from tfpipe.runs.run import Run
from tfpipe.storage import PathLike
from tfpipe.tasks.summarize import Summarize
from tfpipe.tasks.task import Tensors
from tfpipe.text.prose import Prose
from tfpipe.text.vocab import UNK

_TINY = 1e-37  # A word whose probability underflows still ranks above a forbidden one.


class Predictor:
    """Summarises by beam search, ranking by mean log probability. It never gives `[UNK]`.

    Example:
        summaries = tfpipe.Predictor(model, task)(["germany beat argentina ..."])
        summaries = tfpipe.Predictor.load("runs/news", beams=8)(articles)

    Args:
        model: A trained model. Later changes to its weights are followed.
        task: The task that it was trained on.
        beams: The hypotheses kept for each article. One is greedy decoding.
        min_length: The fewest words in a summary.
        max_length: The most words; by default the task's `max_dec_steps`.
        no_repeat_ngram: If not 0, no run of this many words appears twice in a summary.
        batch_size: The articles that are decoded together.
        detokenize: If off, a summary is the model's own tokens, with a space between each two.
    """

    def __init__(
        self,
        model: PointerGenerator,
        task: Summarize,
        *,
        beams: int = 4,
        min_length: int = 1,
        max_length: int | None = None,
        no_repeat_ngram: int = 0,
        batch_size: int = 16,
        detokenize: bool = True,
    ) -> None:
        if model.vocab_size != len(task.vocab):
            raise ConfigError(
                f"The model has {model.vocab_size:,} ids, but the vocabulary has {len(task.vocab):,}.\n"
                "Load the vocabulary with the max_size that the model was trained with."
            )
        require_ports(
            model.needed_ports, [port.name for port in task.ports], "Give the task pointer_gen=True."
        )
        check_integer("batch_size", batch_size, 1)
        self.model, self.task = model, task
        self._search = BeamSearch(
            beams, min_length, task.max_dec_steps if max_length is None else max_length, no_repeat_ngram
        )
        self._batch_size, self._detokenize = batch_size, detokenize
        self._prose = Prose(task.vocab, task.max_enc_steps)
        self._summarize = tf.function(self._in_graph, [tf.TensorSpec([None], tf.string)], autograph=False)

    @classmethod
    def load(cls, folder: PathLike, **options: Any) -> "Predictor":
        """Opens what `tfpipe train` wrote. `options` replace the run's own decoding settings."""
        run = Run.open(Path(folder))
        kept = {name: value for name, value in run.decoding.items() if name not in options}
        return run.call(partial(cls, *run.load(), **options), **kept)

    def __call__(self, articles: Iterable[str]) -> list[str]:
        """One summary for each article, in the order given. An empty article gets an empty summary."""
        texts = _checked(articles)
        summaries = [""] * len(texts)
        by_length = sorted(range(len(texts)), key=lambda index: len(texts[index]))
        with Progress("Summarising", len(texts)) as progress:
            for start in range(0, len(texts), self._batch_size):
                indices = by_length[start : start + self._batch_size]
                results = self._summarize(tf.constant([texts[index] for index in indices]))
                for index, summary in zip(indices, results.numpy(), strict=True):
                    summaries[index] = summary.decode()
                progress.update(start + len(indices))
        return summaries

    def _in_graph(self, articles: tf.Tensor) -> tf.Tensor:
        """[B] articles → [B] summaries."""
        conformed = self._prose.conform(articles)
        blank = self.task.vocab.splitter.is_blank(conformed)
        conformed = tf.where(blank, ".", conformed)  # Attention needs a position; the result is thrown away.
        batch = self.task.encode({"article": conformed, "abstract": tf.zeros_like(articles)})
        unknown_words = batch["art_oovs"] if self.model.pointer_gen else tf.fill([tf.size(articles), 0], "")
        tokens = self._restore(self._best_ids(batch, unknown_words), unknown_words)
        if self._detokenize:
            return tf.where(blank, "", self._prose.write(tokens, articles))
        return tf.where(blank, "", tf.strings.reduce_join(tokens, 1, separator=" "))

    def _best_ids(self, batch: Tensors, unknown_words: tf.Tensor) -> tf.RaggedTensor:
        model, vocab = self.model, self.task.vocab
        per_article = (*model.encode(batch), model.source_ids(batch), self._printable(unknown_words))
        memory, first, source_ids, printable = tf.nest.map_structure(
            lambda tensor: tf.repeat(tensor, self._search.beams, 0), per_article
        )

        def step(ids: tf.Tensor, previous: Step) -> tuple[tf.Tensor, Step]:
            embedded = model.embedding(tf.where(ids < len(vocab), ids, vocab.unk_id))
            current = model.decoder(embedded, previous, memory)
            probs = model.mixture(current, model.head(current), source_ids).dense(tf.shape(unknown_words)[1])
            return tf.where(printable, tf.math.log(tf.maximum(probs, _TINY)), -math.inf), current

        return self._search(step, first, tf.shape(unknown_words)[0], vocab.start_id, vocab.stop_id)

    def _printable(self, unknown_words: tf.Tensor) -> tf.Tensor:
        """[B, V + unknown] bool: the ids that an article's summary may use."""
        vocab = self.task.vocab
        ids = tf.range(len(vocab))
        known = (ids != vocab.pad_id) & (ids != vocab.unk_id) & (ids != vocab.start_id)
        copyable = (unknown_words != "") & (unknown_words != UNK)
        return tf.concat([tf.tile(known[None], [tf.shape(copyable)[0], 1]), copyable], 1)

    def _restore(self, ids: tf.RaggedTensor, unknown_words: tf.Tensor) -> tf.RaggedTensor:
        vocab = self.task.vocab
        columns = tf.maximum(ids.values - len(vocab) + 1, 0)  # Column 0 stands for any known word.
        at = tf.stack([tf.cast(ids.value_rowids(), tf.int32), columns], 1)
        copied = tf.gather_nd(tf.pad(unknown_words, [[0, 0], [1, 0]], constant_values=""), at)
        return ids.with_values(tf.where(columns > 0, copied, vocab.ids_to_words(ids.values)))


def _checked(articles: Iterable[str]) -> list[bytes]:
    if isinstance(articles, str | bytes):
        raise ConfigError("A Predictor takes a list of articles. For one, pass [article].")
    texts = []
    for index, article in enumerate(articles):
        try:
            texts.append(article.encode())
        except (AttributeError, UnicodeError):
            raise ConfigError(f"Article {index} is not a str of valid Unicode: {article!r:.60}.") from None
    return texts
