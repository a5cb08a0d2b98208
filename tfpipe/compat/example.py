import re
from collections.abc import Sequence
from typing import Any

from tfpipe.compat.data import Text, abstract2ids, article2ids, as_str
from tfpipe.core.errors import ConfigError
from tfpipe.summarize.task import Summarize
from tfpipe.text.sentences import SENTENCE_MARK, marked_sentences
from tfpipe.text.vocab import Vocab

_SETTINGS = ("batch_size", "max_enc_steps", "max_dec_steps", "pointer_gen", "mode")


def task_for(vocab: Vocab, hps: Any) -> Summarize:
    if missing := [name for name in _SETTINGS[1:4] if not hasattr(hps, name)]:
        raise ConfigError(f"hps has no {missing[0]}. It needs {', '.join(_SETTINGS)}.")
    if getattr(vocab, "tokenizer", "whitespace") != "whitespace":
        raise ConfigError("The classic interface is for tokenised text. For raw text, use tfpipe.Loader.")
    limits = {"max_enc_steps": hps.max_enc_steps, "max_dec_steps": hps.max_dec_steps}
    return Summarize(vocab, pointer_gen=bool(hps.pointer_gen), **limits)


def first_words(text: str, count: int) -> list[str]:
    return [word.decode() for word in text.encode().split(None, count)[:count]]  # At ASCII whitespace only.


class Example:
    """One record as lists of ids, such as `enc_input`, `enc_input_extend_vocab`, `dec_input` and `target`.

    Example:
        ```python
        Example("götze beat the keeper", ["götze won ."], vocab, hps).target
        ```

    Args:
        article: Tokenised text.
        abstract: A string with `<s>` marks, or a list of sentences.
        vocab: Gives the ids and the convention.
        hps: As for `Batcher`.

    Raises:
        ConfigError: If `hps` lacks a setting.
    """

    def __init__(self, article: Text, abstract: Text | Sequence[Text], vocab: Vocab, hps: Any) -> None:
        task, self.hps = task_for(vocab, hps), hps
        self.original_article = as_str(article)
        if isinstance(abstract, str | bytes):
            self.original_abstract = as_str(abstract)
            self.original_abstract_sents = marked_sentences(self.original_abstract)
        else:
            self.original_abstract_sents = [as_str(sentence) for sentence in abstract]
            self.original_abstract = " ".join(self.original_abstract_sents)

        words = first_words(self.original_article, task.max_enc_steps)
        self.enc_input, self.enc_len = abstract2ids(words, vocab, []), len(words)
        extended, unknown = article2ids(words, vocab) if task.pointer_gen else ([], [])
        if task.pointer_gen:
            self.enc_input_extend_vocab, self.article_oovs = extended, unknown

        words = first_words(re.sub(SENTENCE_MARK, " ", self.original_abstract), task.max_dec_steps)
        self.dec_input = [vocab.start_id, *abstract2ids(words, vocab, [])][: task.max_target]
        self.target = [*abstract2ids(words, vocab, unknown), vocab.stop_id][: task.max_target]
        self.dec_len = len(self.dec_input)

    def pad_encoder_input(self, max_len: int, pad_id: int) -> None:
        for ids in (self.enc_input, getattr(self, "enc_input_extend_vocab", [])):
            ids += [pad_id] * (max_len - len(ids))

    def pad_decoder_input(self, max_len: int, pad_id: int) -> None:
        for ids in (self.dec_input, self.target):
            ids += [pad_id] * (max_len - len(ids))

    pad_decoder_inp_targ = pad_decoder_input  # Its name in the authors' code.
