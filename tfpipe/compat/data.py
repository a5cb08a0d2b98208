"""The classic `data.py`: a vocabulary, and functions between words and ids."""

import random
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import tensorflow as tf

from tfpipe.formats.example import to_example
from tfpipe.formats.scan import ReadOptions, Scan
from tfpipe.storage import PathLike, atomic
from tfpipe.text import vocab as ours

PAD_TOKEN, UNKNOWN_TOKEN, START_DECODING, STOP_DECODING = ours.PAD, ours.UNK, ours.START, ours.STOP
SENTENCE_START, SENTENCE_END = "<s>", "</s>"

Text = str | bytes


class Vocab(ours.Vocab):
    """A `tfpipe.Vocab` with the classic constructor. A `max_size` of 0 takes every word."""

    PAD_TOKEN, UNKNOWN_TOKEN, START_DECODING, STOP_DECODING = ours.PAD, ours.UNK, ours.START, ours.STOP

    def __init__(self, vocab_file: PathLike, max_size: int, convention: str = "default") -> None:
        loaded = ours.Vocab.load(vocab_file, max_size=max_size or None, convention=convention)
        super().__init__(loaded._entries, loaded.splitter, convention)

    def write_metadata(self, fpath: PathLike) -> None:
        """Writes each id's word on a line, for TensorBoard's embedding projector."""
        with atomic(Path(fpath)) as draft:
            draft.write_text("".join(f"{self.id2word(word_id)}\n" for word_id in range(len(self))), "utf-8")


def example_generator(data_path: PathLike, single_pass: bool) -> Iterator[tf.train.Example]:
    """Yields the files' records in order once, or else for ever with the files in random order."""
    while True:
        scan = Scan(data_path, ReadOptions(), label=None)
        if not single_pass:
            random.shuffle(scan.inputs)
        yield from (tf.train.Example.FromString(to_example(texts)) for texts in scan.texts())
        if single_pass:
            return


def article2ids(article_words: Iterable[Text], vocab: ours.Vocab) -> tuple[list[int], list[str]]:
    """Extended ids, and the unknown words in the order of their ids."""
    words = [as_str(word) for word in article_words]
    unknown = list(dict.fromkeys(word for word in words if word not in vocab))
    return abstract2ids(words, vocab, unknown), unknown


def abstract2ids(
    abstract_words: Iterable[Text], vocab: ours.Vocab, article_oovs: Sequence[Text]
) -> list[int]:
    extended = {as_str(word): word_id for word_id, word in enumerate(article_oovs, len(vocab))}
    words = map(as_str, abstract_words)
    return [vocab.word2id(word) if word in vocab else extended.get(word, vocab.unk_id) for word in words]


def outputids2words(
    id_list: Iterable[int], vocab: ours.Vocab, article_oovs: Sequence[Text] | None
) -> list[str]:
    unknown = [] if article_oovs is None else [as_str(word) for word in article_oovs]

    def word(word_id: int) -> str:
        if word_id >= len(vocab) + len(unknown):
            raise ValueError(
                f"There is no id {word_id} in {len(vocab):,} ids and {len(unknown)} unknown words."
            )
        return unknown[word_id - len(vocab)] if word_id >= len(vocab) else vocab.id2word(word_id)

    return [word(int(word_id)) for word_id in id_list]


def abstract2sents(abstract: Text) -> list[str]:
    """What stands between each pair of marks, spaces included."""
    return re.findall(f"{SENTENCE_START}(.*?){SENTENCE_END}", as_str(abstract), re.DOTALL)


def show_art_oovs(article: Text, vocab: ours.Vocab) -> str:
    """Marks __unknown__ words."""
    return show_abs_oovs(article, vocab, None)


def show_abs_oovs(abstract: Text, vocab: ours.Vocab, article_oovs: Sequence[Text] | None) -> str:
    """Marks __unknown__ words, and as !!__unknown__!! those that cannot be copied."""
    copyable = None if article_oovs is None else set(map(as_str, article_oovs))

    def shown(word: str) -> str:
        if word in vocab or word in ("", SENTENCE_START, SENTENCE_END):
            return word
        return f"__{word}__" if copyable is None or word in copyable else f"!!__{word}__!!"

    return " ".join(map(shown, as_str(abstract).split(" ")))


def as_str(text: Text) -> str:
    return text.decode() if isinstance(text, bytes) else text
