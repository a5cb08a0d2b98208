"""From articles to summaries in one graph, which needs no Python and so can be exported."""

import math
from typing import NamedTuple

import tensorflow as tf

from tfpipe.decoding.beam_search import BeamSearch, Hypotheses
from tfpipe.decoding.consensus import by_consensus
from tfpipe.layers.attention import Memory
from tfpipe.layers.cues import mean_at_words
from tfpipe.layers.decoder import Step
from tfpipe.models import PointerGenerator
from tfpipe.tasks.summarize import Summarize
from tfpipe.tasks.task import Tensors
from tfpipe.text.prose import Prose
from tfpipe.text.tokenizers.tokenizer import split_at_spaces
from tfpipe.text.vocab import UNK

_TINY = 1e-37  # A word whose probability underflows still ranks above a forbidden one.
_LEAST_CHUNKS, _CHARACTERS_PER_CHUNK = 10_000, 100


class _Found(NamedTuple):
    articles: tf.Tensor  # [B]: as far as they matter
    conformed: tf.Tensor  # [B]: the articles as the tokenizer saw them
    batch: Tensors
    unknown_words: tf.Tensor  # [B, unknown]
    best: Hypotheses  # A blank article has none.


class Summariser:
    def __init__(
        self,
        model: PointerGenerator,
        task: Summarize,
        search: BeamSearch,
        coverage_penalty: float,
        consensus: bool,
        detokenize: bool,
    ) -> None:
        self._model, self._task, self._search = model, task, search
        self._coverage_penalty, self._consensus, self._detokenize = coverage_penalty, consensus, detokenize
        self._prose = Prose(task.vocab, task.max_enc_steps)

    def summaries(self, articles: tf.Tensor) -> tf.Tensor:
        """[B] → [B]"""
        return self._written(self._find(articles), 1)[:, 0]

    def ranked(self, articles: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """[B] → [B, K] summaries, and their scores."""
        found = self._find(articles)
        return self._written(found, self._search.beams), found.best.scores

    def explained(self, articles: tf.Tensor) -> Tensors:
        """The summaries, and what the model did at each of their tokens. Tokens are padded with ""."""
        found, vocab = self._find(articles), self._task.vocab
        ids, lengths = found.best.ids[:, 0], found.best.lengths[:, 0]
        ids = ids[:, : tf.maximum(tf.reduce_max(lengths), 1)]  # [B, T]
        live = tf.sequence_mask(lengths, tf.shape(ids)[1])
        inputs = tf.pad(self._plain(ids), [[0, 0], [1, 0]], constant_values=vocab.start_id)[:, :-1]
        forced = {"dec_batch": inputs, "target_batch": ids, "dec_padding_mask": tf.cast(live, tf.float32)}
        numeric = {name: tensor for name, tensor in found.batch.items() if tensor.dtype != tf.string}
        outputs = self._model(numeric | forced)
        holds_word = ids[:, :, None] == self._model.source_ids(found.batch)[:, None]  # [B, T, S]
        copied = (1 - outputs["p_gen"]) * tf.reduce_sum(tf.where(holds_word, outputs["attention"], 0.0), 2)
        article = vocab.splitter.split(found.conformed).to_tensor("", shape=[None, self._task.max_enc_steps])
        return {
            "summary": self._written(found, 1)[:, 0],
            "tokens": self._tokens(ids, lengths, found.unknown_words).to_tensor("", shape=tf.shape(ids)),
            "article": tf.where(lengths[:, None] > 0, article, ""),
            "attention": outputs["attention"],
            "p_gen": outputs["p_gen"],
            "copied": tf.minimum(tf.math.divide_no_nan(copied, tf.exp(outputs["log_prob"])), 1.0),
            "is_unknown": ids >= len(vocab),
        }

    def _find(self, articles: tf.Tensor) -> _Found:
        articles = self._starts(articles)
        conformed = self._prose.conform(articles)
        blank = self._task.vocab.splitter.is_blank(conformed)
        conformed = tf.where(blank, ".", conformed)  # Attention needs a position; the result is thrown away.
        batch = self._task.encode({"article": conformed})
        unknown_words = batch["art_oovs"] if self._model.pointer_gen else tf.fill([tf.size(articles), 0], "")
        memory, first = self._model.encode(batch)
        source_ids = self._model.source_ids(batch)
        best = self._hypotheses(memory, first, source_ids, unknown_words)
        if self._consensus:
            best = by_consensus(best, self._salience(best.ids, source_ids, memory))
        exists = ~blank[:, None] & (best.scores > -math.inf)
        best = Hypotheses(
            best.ids, tf.where(exists, best.lengths, 0), tf.where(exists, best.scores, -math.inf)
        )
        return _Found(articles, conformed, batch, unknown_words, best)

    def _starts(self, articles: tf.Tensor) -> tf.Tensor:
        """[B] → [B]: far more of each than the model reads, but so little that the rules are quick."""
        needed = max(_LEAST_CHUNKS, 4 * self._task.max_enc_steps)
        chunks = split_at_spaces(articles, needed)  # The last is all the rest, if there are enough.
        rests = tf.reduce_sum(tf.strings.length(chunks[:, needed:]), 1)  # [B]
        starts = tf.strings.substr(articles, tf.zeros_like(rests), tf.strings.length(articles) - rests)
        return tf.strings.substr(
            starts, 0, _CHARACTERS_PER_CHUNK * needed, unit="UTF8_CHAR"
        )  # Chinese has no spaces.

    def _salience(self, ids: tf.Tensor, source_ids: tf.Tensor, memory: Memory) -> tf.Tensor | None:
        """For [B, K, T] ids, the chance that the right summary has each; 0 if the article lacks it."""
        if not self._model.salience:
            return None
        chances = tf.sigmoid(self._model.salience_logits(memory))[..., None]  # [B, S, 1]
        words = tf.reshape(ids, [-1, self._search.beams * self._search.max_length])
        return tf.reshape(mean_at_words(chances, words, source_ids, memory.live), tf.shape(ids))

    def _hypotheses(
        self, memory: Memory, first: Step, source_ids: tf.Tensor, unknown_words: tf.Tensor
    ) -> Hypotheses:
        model, vocab = self._model, self._task.vocab
        kernel, bias = model.head.kernel_and_bias(model.embedding)
        memory, first, source_ids, printable = tf.nest.map_structure(
            lambda tensor: None if tensor is None else tf.repeat(tensor, self._search.beams, 0),
            (memory, first, source_ids, self._printable(unknown_words)),
        )

        def step(ids: tf.Tensor, previous: Step) -> tuple[tf.Tensor, Step]:
            embedded = model.feedback(self._plain(ids)[:, None], ids[:, None], source_ids, memory)[:, 0]
            current = model.decoder(embedded, previous, memory)
            in_vocab = tf.nn.softmax(tf.cast(tf.nn.bias_add(model.head(current) @ kernel, bias), tf.float32))
            probs = model.mixture(current, source_ids).dense(in_vocab, tf.shape(unknown_words)[1])
            log_probs = tf.where(printable, tf.math.log(tf.maximum(probs, _TINY)), -math.inf)
            if self._coverage_penalty:
                excess = tf.maximum(current.coverage, 1.0) - tf.maximum(previous.coverage, 1.0)
                log_probs -= self._coverage_penalty * tf.reduce_sum(excess, 1, keepdims=True)
            return log_probs, current

        return self._search(step, first, tf.shape(unknown_words)[0], vocab.start_id, vocab.stop_id)

    def _plain(self, ids: tf.Tensor) -> tf.Tensor:
        return tf.where(ids < len(self._task.vocab), ids, self._task.vocab.unk_id)

    def _printable(self, unknown_words: tf.Tensor) -> tf.Tensor:
        """[B, V + unknown] bool: the ids that an article's summary may use."""
        vocab = self._task.vocab
        ids = tf.range(len(vocab))
        known = (ids != vocab.pad_id) & (ids != vocab.unk_id) & (ids != vocab.start_id)
        copyable = (unknown_words != "") & (unknown_words != UNK)
        return tf.concat([tf.tile(known[None], [tf.shape(copyable)[0], 1]), copyable], 1)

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
