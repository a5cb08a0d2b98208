"""Measures of a source, from an even sample of its records."""

from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tfpipe.sources.source import Source
from tfpipe.tasks.summarize import Summarize
from tfpipe.text.sentences import guessed_sentences

_SAMPLE_SIZE = 2000


class Lengths(NamedTuple):
    """One value for each sampled record. Word counts stop at the task's limits."""

    article_words: npt.NDArray[np.int32]
    abstract_words: npt.NDArray[np.int32]
    abstract_sentences: npt.NDArray[np.int32]


def sample_lengths(source: Source, task: Summarize) -> Lengths:
    records = source.gather(tf.range(0, len(source), -(-len(source) // _SAMPLE_SIZE), dtype=tf.int64))
    encoded = task.encode(records)
    sentences = [len(guessed_sentences(text.decode())) for text in records["abstract"].numpy()]
    return Lengths(
        encoded["enc_lens"].numpy(), encoded["dec_lens"].numpy() - 1, np.array(sentences, np.int32)
    )
