"""The classic `data.py`: a vocabulary, and functions between words and ids."""

import random
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import tensorflow as tf

from tfpipe.core.errors import DataError
from tfpipe.core.storage import PathLike, atomic
from tfpipe.files.example import to_example
from tfpipe.files.fields import BadRecordError
from tfpipe.files.input import EXAMPLE_FORMATS, Input, RecordFile
from tfpipe.files.options import ReadOptions
from tfpipe.files.scan import Scan
from tfpipe.files.wanted import Wanted
from tfpipe.pairs.wanted import scan_pairs
from tfpipe.text import vocab as ours

PAD_TOKEN, UNKNOWN_TOKEN, START_DECODING, STOP_DECODING = ours.PAD, ours.UNK, ours.START, ours.STOP
SENTENCE_START, SENTENCE_END = "<s>", "</s>"

Text = str | bytes


class Vocab(ours.Vocab):
    """A `tfpipe.Vocab` with the classic constructor.

    Example:
        ```python
        vocab = data.Vocab("finished_files/vocab", 50_000)
        ```

    Args:
        vocab_file: Lines of `word count`.
        max_size: The most ids. With 0, every word is taken.
        convention: "see2017" gives the ids of the authors' released code.

    Raises:
        DataError: If the file cannot be read.
    """

    PAD_TOKEN, UNKNOWN_TOKEN, START_DECODING, STOP_DECODING = ours.PAD, ours.UNK, ours.START, ours.STOP

    def __init__(self, vocab_file: PathLike, max_size: int, convention: str = "default") -> None:
        loaded = ours.Vocab.load(vocab_file, max_size=max_size or None, convention=convention)
        super().__init__(loaded._entries, loaded.splitter, convention)

    def write_metadata(self, fpath: PathLike) -> None:
        """Writes each id's word on a line, for TensorBoard's embedding projector.

        Args:
            fpath: The file to write.
        """
        with atomic(Path(fpath)) as draft:
            draft.write_text("".join(f"{self.id2word(word_id)}\n" for word_id in range(len(self))), "utf-8")


def example_generator(data_path: PathLike, single_pass: bool) -> Iterator[tf.train.Example]:
    """Yields the stored examples, each with all its features.

    A record of another format than `.bin` or TFRecord becomes an Example of its `article` and `abstract`.
    A stored example gains those two features if it has its texts under other names. The feature lists of
    a `SequenceExample` are no features of an Example.

    Example:
        ```python
        for example in data.example_generator("chunked/val_*.bin", single_pass=True):
            print(example.features.feature["article"].bytes_list.value)
        ```

    Args:
        data_path: A path or a glob.
        single_pass: Reads the files once, in order. Otherwise the files come for ever, in random order.

    Yields:
        One `tf.train.Example` for each record.

    Raises:
        DataError: If a file is missing or damaged.
    """
    while True:
        scan = scan_pairs(data_path, ReadOptions(), label=None)
        if not single_pass:
            random.shuffle(scan.inputs)
        for input in scan.inputs:
            for example in _examples(scan, input):
                scan.found += 1
                yield example
        scan.finish()
        if single_pass:
            return


def _examples(scan: Scan, input: Input) -> Iterator[tf.train.Example]:
    is_stored = isinstance(input, RecordFile) and input.format in EXAMPLE_FORMATS
    if not is_stored:
        records = scan.good_records([input], scan.faults, scan.kinds)
        yield from (tf.train.Example.FromString(to_example(record.texts)) for record in records)
        return
    wanted = Wanted(scan.wanted.texts)
    for entry in input.entries(wanted):
        if entry.problem:
            raise DataError(input.name, entry.problem, f"{entry.fix}.", entry.number, entry.byte, input.unit)
        example = tf.train.Example.FromString(entry.stored)
        with suppress(BadRecordError):  # It need not hold the two texts.
            texts = wanted.read(wanted.choose(entry.fields), entry.fields, lambda guess: None)
            missing = {key: text for key, text in texts.items() if key not in example.features.feature}
            example.MergeFromString(to_example(missing))
        yield example


def article2ids(article_words: Iterable[Text], vocab: ours.Vocab) -> tuple[list[int], list[str]]:
    """Turns an article into extended ids.

    Example:
        ```python
        ids, unknown = data.article2ids("götze beat the keeper".split(), vocab)
        ```

    Args:
        article_words: Its words.
        vocab: The vocabulary.

    Returns:
        The ids, and the unknown words in the order of their ids.
    """
    words = [as_str(word) for word in article_words]
    unknown = list(dict.fromkeys(word for word in words if word not in vocab))
    return abstract2ids(words, vocab, unknown), unknown


def abstract2ids(
    abstract_words: Iterable[Text], vocab: ours.Vocab, article_oovs: Sequence[Text]
) -> list[int]:
    """Turns an abstract into the extended ids of its article.

    Example:
        ```python
        data.abstract2ids(["götze", "won"], vocab, ["götze"])
        ```

    Args:
        abstract_words: Its words.
        vocab: The vocabulary.
        article_oovs: The article's unknown words, from `article2ids`.

    Returns:
        The ids. An unknown word that the article lacks is `[UNK]`.
    """
    extended = {as_str(word): word_id for word_id, word in enumerate(article_oovs, len(vocab))}
    words = map(as_str, abstract_words)
    return [vocab.word2id(word) if word in vocab else extended.get(word, vocab.unk_id) for word in words]


def outputids2words(
    id_list: Iterable[int], vocab: ours.Vocab, article_oovs: Sequence[Text] | None
) -> list[str]:
    """Turns extended ids back into words.

    Example:
        ```python
        data.outputids2words(batch.target_batch[0], vocab, batch.art_oovs[0])
        ```

    Args:
        id_list: The ids.
        vocab: The vocabulary.
        article_oovs: The article's unknown words, or None for a model that does not copy.

    Returns:
        The words.

    Raises:
        ValueError: If an id lies beyond the unknown words.
    """
    unknown = [] if article_oovs is None else [as_str(word) for word in article_oovs]

    def word(word_id: int) -> str:
        if word_id >= len(vocab) + len(unknown):
            raise ValueError(
                f"There is no id {word_id} in {len(vocab):,} ids and {len(unknown)} unknown words."
            )
        return unknown[word_id - len(vocab)] if word_id >= len(vocab) else vocab.id2word(word_id)

    return [word(int(word_id)) for word_id in id_list]


def abstract2sents(abstract: Text) -> list[str]:
    """Splits an abstract at its sentence marks.

    Example:
        ```python
        data.abstract2sents("<s> a . </s> <s> b . </s>")  # [" a . ", " b . "]
        ```

    Args:
        abstract: Text with `<s>` and `</s>`.

    Returns:
        What stands between each pair of marks, spaces included.
    """
    return re.findall(f"{SENTENCE_START}(.*?){SENTENCE_END}", as_str(abstract), re.DOTALL)


def show_art_oovs(article: Text, vocab: ours.Vocab) -> str:
    """Marks an article's unknown words.

    Example:
        ```python
        data.show_art_oovs("götze won", vocab)  # "__götze__ won"
        ```

    Args:
        article: Tokenised text.
        vocab: The vocabulary.

    Returns:
        The text, with two underscores on each side of each unknown word.
    """
    return show_abs_oovs(article, vocab, None)


def show_abs_oovs(abstract: Text, vocab: ours.Vocab, article_oovs: Sequence[Text] | None) -> str:
    """Marks an abstract's unknown words, and more strongly those that cannot be copied.

    Example:
        ```python
        data.show_abs_oovs("götze beat messi", vocab, ["götze"])  # "__götze__ beat !!__messi__!!"
        ```

    Args:
        abstract: Tokenised text.
        vocab: The vocabulary.
        article_oovs: The article's unknown words, or None for a model that does not copy.

    Returns:
        The marked text.
    """
    copyable = None if article_oovs is None else set(map(as_str, article_oovs))

    def shown(word: str) -> str:
        if word in vocab or word in ("", SENTENCE_START, SENTENCE_END):
            return word
        return f"__{word}__" if copyable is None or word in copyable else f"!!__{word}__!!"

    return " ".join(map(shown, as_str(abstract).split(" ")))


def as_str(text: Text) -> str:
    return text.decode() if isinstance(text, bytes) else text
