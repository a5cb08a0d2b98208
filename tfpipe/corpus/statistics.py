"""Measures of a source, from an even sample of its records."""

from typing import NamedTuple

import tensorflow as tf

from tfpipe.sources.alarms import explained
from tfpipe.sources.source import Source
from tfpipe.tasks.summarize import Summarize
from tfpipe.text.sentences import summary_sentences

_SAMPLE_SIZE = 2000


class Sample(NamedTuple):
    """One value for each sampled record. Texts are cut at the task's limits."""

    article_words: list[int]
    abstract_words: list[int]
    abstract_sentences: list[int]
    longest_repeats: list[int]  # The longest run of words that the abstract has twice.


def sample(source: Source, task: Summarize) -> Sample:
    with explained(source.alarms):
        records = source.gather(tf.range(0, len(source), -(-len(source) // _SAMPLE_SIZE), dtype=tf.int64))
    encoded = task.encode(records)
    abstracts = tf.RaggedTensor.from_tensor(encoded["target_batch"], encoded["dec_lens"] - 1).to_list()
    return Sample(
        encoded["enc_lens"].numpy().tolist(),
        [len(ids) for ids in abstracts],
        [len(summary_sentences(text.decode())) for text in records["abstract"].numpy()],
        [_longest_repeat(ids) for ids in abstracts],
    )


def _longest_repeat(ids: list[int]) -> int:
    for length in range(1, len(ids)):
        runs = [tuple(ids[start : start + length]) for start in range(len(ids) - length + 1)]
        if len(set(runs)) == len(runs):
            return length - 1
    return max(len(ids) - 1, 0)
