"""Between the text that people write and the tokens that a model knows, in the graph."""

import tensorflow as tf

from tfpipe.text.scripts import UNSPACED
from tfpipe.text.tokenizers.tokenizer import Spelling
from tfpipe.text.tokenizers.treebank import Treebank, with_plain_marks
from tfpipe.text.vocab import Vocab

_CLOSES = r"[,.;:!?%\p{Pe}\x{2026}\x{201D}\x{00BB}]+"
_OPENS = r"[\p{Ps}$£\x{201C}\x{00AB}¿¡]"
_TREEBANK_CLOSES = r"|(?i:-r[rsc]b-|''?|n't|'(?:s|re|ve|ll|d|m))"
_TREEBANK_OPENS = r"|(?i:-l[rsc]b-|``?|#)"
_UNSPACED = rf"[{UNSPACED}\x{{3000}}-\x{{303F}}\x{{30FC}}\x{{FF00}}-\x{{FF65}}]\pM*"
_ENDS_SENTENCE = r"|[.!?]+"  # Padding stands before the first word.


class Prose:
    """A summary takes its case and its spaces from the article where it can, and otherwise from rules."""

    def __init__(self, vocab: Vocab, max_article_tokens: int) -> None:
        self._tokenizer, self._max_tokens = vocab.splitter, max_article_tokens
        self._closes, self._opens = _CLOSES, _OPENS
        self._commonest = ["", *vocab.words[: min(100, len(vocab) // 20)]]
        # A vocabulary without punctuation is not of tokenised prose, and no convention can be told from it.
        if vocab.tokenizer == "whitespace" and ("." in vocab or "," in vocab):
            self._tokenizer = Treebank(vocab.words)
            self._closes, self._opens = _CLOSES + _TREEBANK_CLOSES, _OPENS + _TREEBANK_OPENS

    def conform(self, articles: tf.Tensor) -> tf.Tensor:
        """[B] articles as the model's own tokenizer expects them."""
        return self._tokenizer.conform(articles) if isinstance(self._tokenizer, Treebank) else articles

    def write(self, tokens: tf.RaggedTensor, articles: tf.Tensor) -> tf.Tensor:
        """[B, (tokens)] and the [B] articles that they summarise → [B] readable summaries."""
        words = self._tokenizer.merge(tokens)
        if (spelling := self._tokenizer.spell(articles)) is None:
            return tf.strings.reduce_join(words, 1, separator=" ")
        spelling = Spelling(*(part if part is None else self._padded(part) for part in spelling))  # [B, S]
        summary = words.to_tensor("")  # [B, T]

        # [B, T, S]
        same = (summary[:, :, None] == spelling.normalised[:, None]) & (summary != "")[:, :, None]
        follows = same & tf.pad(same, [[0, 0], [1, 0], [1, 0]])[:, :-1, :-1]  # So does the word before.
        leads = same & tf.pad(same, [[0, 0], [0, 1], [0, 1]])[:, 1:, 1:]
        in_like_place = _starts_sentence(summary)[:, :, None] == _starts_sentence(spelling.written)[:, None]
        merits = (
            tf.cast(merit, tf.int32) * 2**rank
            for rank, merit in enumerate([in_like_place, leads, follows, same])
        )
        at = tf.argmax(sum(merits), 2)  # [B, T]: the likeliest place that each word was copied from

        written = self._cased(summary, spelling, at, tf.reduce_any(same, 2))
        touches = self._touches_previous(summary, spelling, at, tf.gather(follows, at, batch_dims=2))
        touches |= _is_clitic(summary) & _previous(touches)  # Its halves may be from two places.
        pieces = tf.strings.join([tf.where(touches | (summary == ""), "", " "), written])
        text = tf.strings.strip(tf.strings.reduce_join(pieces, 1))
        return with_plain_marks(text) if isinstance(self._tokenizer, Treebank) else text

    def _padded(self, values: tf.RaggedTensor) -> tf.Tensor:
        return values.to_tensor(shape=[None, self._max_tokens])

    def _cased(self, summary: tf.Tensor, article: Spelling, at: tf.Tensor, found: tf.Tensor) -> tf.Tensor:
        copied = tf.gather(article.written, at, batch_dims=1)  # [B, T]
        starts = _starts_sentence(summary)
        # "The" owes its capital to its place, and "Zoë" does not.
        is_common = tf.reduce_any(summary[:, :, None] == self._commonest, 2) & (copied != "I")
        left_its_place = tf.gather(_starts_sentence(article.written), at, batch_dims=1) & ~starts
        has_capitals = tf.reduce_any(_is(article.written, r"\p{Lu}.*"), 1, keepdims=True)
        generated = tf.where(starts & has_capitals, _capitalised(summary), summary)
        return tf.where(found & ~(is_common & left_its_place), copied, generated)

    def _touches_previous(
        self, summary: tf.Tensor, article: Spelling, at: tf.Tensor, follows: tf.Tensor
    ) -> tf.Tensor:
        """[B, T] bool. `follows` tells the words that stand after the same word in the article."""
        is_quote = summary == '"'
        opens_quote = is_quote & (tf.cumsum(tf.cast(is_quote, tf.int32), 1) % 2 == 1)
        is_unspaced = _is(summary, _UNSPACED)
        is_clitic = _is_clitic(summary)
        usual = (is_quote & ~opens_quote) | _previous(opens_quote) | is_clitic | _next(is_clitic)
        usual |= (is_unspaced & _previous(is_unspaced | _is(summary, "[,;:]"))) & ~_previous(is_quote)
        always = _is(summary, self._closes) | _previous(_is(summary, self._opens))
        if article.touches_previous is None:
            return always | usual
        seen = follows & tf.gather(article.touches_previous, at, batch_dims=1)
        is_hyphen = _is(summary, "[-/@_]")
        usual |= (is_hyphen & _next(seen)) | _previous(is_hyphen & seen)
        starts_word = follows & _next(seen) & _next(_is(summary, r"[\pL\pN]+"))  # As in "a .csv file".
        return (always & ~starts_word) | tf.where(follows, seen, usual)


def _is(words: tf.Tensor, pattern: str) -> tf.Tensor:
    return tf.strings.regex_full_match(words, pattern)


def _is_clitic(words: tf.Tensor) -> tf.Tensor:
    return _is(words, "s|t|re|ve|ll|d|m") & _previous(_is(words, r"['\x{2019}]"))


def _previous(flags: tf.Tensor) -> tf.Tensor:
    return tf.pad(flags, [[0, 0], [1, 0]])[:, :-1]


def _next(flags: tf.Tensor) -> tf.Tensor:
    return tf.pad(flags, [[0, 0], [0, 1]])[:, 1:]


def _starts_sentence(words: tf.Tensor) -> tf.Tensor:
    return ~_previous(~_is(words, _ENDS_SENTENCE))


def _capitalised(words: tf.Tensor) -> tf.Tensor:
    first = tf.strings.regex_replace(words, "(?s)^(.).*", r"\1")
    return tf.strings.join([tf.strings.upper(first, "utf-8"), tf.strings.regex_replace(words, "(?s)^.", "")])
