"""From articles to summaries. On TensorFlow it is one graph, which needs no Python and so can be exported."""

import math
from typing import NamedTuple

import tensorflow as tf

from tfpipe.data.task import Tensors
from tfpipe.summarize.decoding.beam_search import Hypotheses
from tfpipe.summarize.decoding.plain_search import PlainSearch
from tfpipe.summarize.decoding.pointer_search import PointerSearch
from tfpipe.summarize.decoding.prose import Prose
from tfpipe.summarize.task import Summarize
from tfpipe.text.tokenizers.tokenizer import split_at_spaces
from tfpipe.text.vocab import UNK
from tfpipe.training.bridge import bridged

Search = PointerSearch | PlainSearch

_LEAST_CHUNKS, _CHARACTERS_PER_CHUNK = 10_000, 100


class _Found(NamedTuple):
    articles: tf.Tensor  # [B]: as far as they matter
    conformed: tf.Tensor  # [B]: the articles as the tokenizer saw them
    batch: Tensors  # Without its texts.
    unknown_words: tf.Tensor  # [B, unknown]
    best: Hypotheses  # A blank article has none.
    truncated: tf.Tensor  # [B] bool


class Summariser:
    def __init__(self, search: Search, task: Summarize, detokenize: bool) -> None:
        self._task, self._search, self._detokenize = task, search.search, detokenize
        self._can_copy, self._best = search.can_copy, bridged(search.best, search.model)
        if isinstance(search, PointerSearch):
            self._explanation = bridged(search.explanation, search.model)
        self._prose = Prose(task.vocab, task.max_enc_steps)

    def summaries(self, articles: tf.Tensor) -> Tensors:
        """[B] → [B] summaries, and whether each article was cut."""
        found = self._find(articles)
        return {"summary": self._written(found, 1)[:, 0], "truncated": found.truncated}

    def ranked(self, articles: tf.Tensor) -> Tensors:
        """[B] → [B, K] summaries, and their scores."""
        found = self._find(articles)
        summaries = self._written(found, self._search.beams)
        return {"summaries": summaries, "scores": found.best.scores, "truncated": found.truncated}

    def explained(self, articles: tf.Tensor) -> Tensors:
        """The summaries, and what the model did at each of their tokens. Tokens are padded with ""."""
        found, vocab = self._find(articles), self._task.vocab
        ids, lengths = found.best.ids[:, 0], found.best.lengths[:, 0]
        ids = ids[:, : tf.maximum(tf.reduce_max(lengths), 1)]  # [B, T]
        outputs = self._explanation(found.batch | {"target_batch": ids, "dec_lens": lengths})
        article = vocab.splitter.split(found.conformed).to_tensor("", shape=[None, self._task.max_enc_steps])
        return {
            "summary": self._written(found, 1)[:, 0],
            "tokens": self._tokens(ids, lengths, found.unknown_words).to_tensor("", shape=tf.shape(ids)),
            "article": tf.where(lengths[:, None] > 0, article, ""),
            **outputs,
            "is_unknown": ids >= len(vocab),
            "truncated": found.truncated,
        }

    def _find(self, whole: tf.Tensor) -> _Found:
        articles, limit = self._starts(whole), self._task.max_enc_steps
        conformed = self._prose.conform(articles)
        words = self._task.vocab.splitter.split(conformed, limit + 1).row_lengths()  # [B]
        blank, truncated = words == 0, (words > limit) | (articles != whole)
        conformed = tf.where(blank, ".", conformed)  # Attention needs a position; the result is thrown away.
        batch = self._task.encode({"article": conformed})
        unknown_words = batch["art_oovs"] if self._can_copy else tf.fill([tf.size(articles), 0], "")
        batch = {name: tensor for name, tensor in batch.items() if tensor.dtype != tf.string}
        best = self._best(batch | {"copyable": (unknown_words != "") & (unknown_words != UNK)})
        exists = ~blank[:, None] & (best.scores > -math.inf)
        best = Hypotheses(
            best.ids, tf.where(exists, best.lengths, 0), tf.where(exists, best.scores, -math.inf)
        )
        return _Found(articles, conformed, batch, unknown_words, best, truncated)

    def _starts(self, articles: tf.Tensor) -> tf.Tensor:
        """[B] → [B]: far more of each than the model reads, but so little that the rules are quick."""
        needed = max(_LEAST_CHUNKS, 4 * self._task.max_enc_steps)
        chunks = split_at_spaces(articles, needed)  # The last is all the rest, if there are enough.
        rests = tf.reduce_sum(tf.strings.length(chunks[:, needed:]), 1)  # [B]
        starts = tf.strings.substr(articles, tf.zeros_like(rests), tf.strings.length(articles) - rests)
        return tf.strings.substr(
            starts, 0, _CHARACTERS_PER_CHUNK * needed, unit="UTF8_CHAR"
        )  # Chinese has no spaces.

    def _written(self, found: _Found, count: int) -> tf.Tensor:
        """[B, count]: the first hypotheses as text."""
        ids = tf.reshape(found.best.ids[:, :count], [-1, self._search.max_length])
        lengths = tf.reshape(found.best.lengths[:, :count], [-1])
        tokens = self._tokens(ids, lengths, tf.repeat(found.unknown_words, count, 0))
        if self._detokenize:
            texts = self._prose.write(tokens, tf.repeat(found.articles, count))
        else:
            texts = tf.strings.reduce_join(tokens, 1, separator=" ")
        return tf.reshape(texts, [-1, count])

    def _tokens(self, padded: tf.Tensor, lengths: tf.Tensor, unknown_words: tf.Tensor) -> tf.RaggedTensor:
        vocab, ids = self._task.vocab, tf.RaggedTensor.from_tensor(padded, lengths)
        columns = tf.maximum(ids.values - len(vocab) + 1, 0)  # Column 0 stands for any known word.
        at = tf.stack([tf.cast(ids.value_rowids(), tf.int32), columns], 1)
        copied = tf.gather_nd(tf.pad(unknown_words, [[0, 0], [1, 0]], constant_values=""), at)
        return ids.with_values(tf.where(columns > 0, copied, vocab.ids_to_words(ids.values)))
