from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import numpy.typing as npt

from tfpipe.compat.example import Example, first_words, task_for
from tfpipe.core.errors import ConfigError
from tfpipe.summarize.task import Summarize
from tfpipe.text.sentences import marked_sentences
from tfpipe.text.vocab import Vocab

Array = npt.NDArray[Any]
Originals = tuple[list[str], list[str]]  # Articles, abstracts.


class Batch:
    """The keys of a `tfpipe.Summarize` batch as NumPy attributes, and its texts as lists of `str`.

    Example:
        ```python
        batch = Batch([Example(article, abstract, vocab, hps)], hps, vocab)
        batch.enc_batch, batch.art_oovs
        ```

    Args:
        examples: Its rows.
        hps: As for `Batcher`.
        vocab: Gives the padding id and the convention.
    """

    enc_batch: Array
    enc_batch_extend_vocab: Array
    enc_lens: Array
    enc_padding_mask: Array
    dec_batch: Array
    target_batch: Array
    dec_lens: Array
    dec_padding_mask: Array
    art_oov_counts: Array
    example_mask: Array

    def __init__(self, examples: Sequence[Example], hps: Any, vocab: Vocab) -> None:
        if not examples:
            raise ConfigError("A Batch needs at least one Example.")
        task = task_for(vocab, hps)
        if getattr(hps, "mode", "") == "decode":
            examples = sorted(examples, key=lambda example: -example.enc_len)
        arrays: dict[str, Array] = {"example_mask": np.ones(len(examples), np.float32)}
        sides = {
            "enc": {"enc_batch": "enc_input"},
            "dec": {"dec_batch": "dec_input", "target_batch": "target"},
        }
        if task.pointer_gen:
            sides["enc"]["enc_batch_extend_vocab"] = "enc_input_extend_vocab"
            arrays["art_oov_counts"] = np.array([len(example.article_oovs) for example in examples], np.int32)
        for side, attributes in sides.items():
            lengths = np.array([getattr(example, f"{side}_len") for example in examples], np.int32)
            live = np.arange(lengths.max()) < lengths[:, None]
            arrays |= {f"{side}_lens": lengths, f"{side}_padding_mask": live.astype(np.float32)}
            for key, attribute in attributes.items():
                rows = zip(examples, lengths, strict=True)
                arrays[key] = np.full(live.shape, vocab.pad_id, np.int32)
                arrays[key][live] = [
                    word_id for row, length in rows for word_id in getattr(row, attribute)[:length]
                ]
        articles = [example.original_article for example in examples]
        abstracts = [example.original_abstract for example in examples]
        self._fill(arrays, task, lambda: (articles, abstracts))
        self.original_abstracts_sents = [example.original_abstract_sents for example in examples]

    @classmethod
    def _of(cls, arrays: Mapping[str, Array], task: Summarize, originals: Callable[[], Originals]) -> "Batch":
        batch = cls.__new__(cls)
        batch._fill(arrays, task, originals)
        return batch

    def _fill(self, arrays: Mapping[str, Array], task: Summarize, originals: Callable[[], Originals]) -> None:
        """Training loops seldom look at the texts, so `originals` is called when they do."""
        vars(self).update(arrays)
        self._fetch, self.pad_id, self._first_unknown_id = originals, task.vocab.pad_id, len(task.vocab)
        is_released_code = task.vocab.convention == "see2017"
        if task.pointer_gen:
            self.max_art_oovs = max(int(self.art_oov_counts.max()), 0 if is_released_code else 1)
        if is_released_code:
            for key, value in (
                ("dec_batch", self.pad_id),
                ("target_batch", self.pad_id),
                ("dec_padding_mask", 0),
            ):
                wide = np.full((len(self.dec_lens), task.max_dec_steps), value, arrays[key].dtype)
                wide[:, : arrays[key].shape[1]] = arrays[key]
                setattr(self, key, wide)

    @cached_property
    def _originals(self) -> Originals:
        return self._fetch()

    @cached_property
    def original_articles(self) -> list[str]:
        return self._originals[0]

    @cached_property
    def original_abstracts(self) -> list[str]:
        return self._originals[1]

    @cached_property
    def original_abstracts_sents(self) -> list[list[str]]:
        return [marked_sentences(abstract) for abstract in self.original_abstracts]

    @cached_property
    def art_oovs(self) -> list[list[str]]:
        unknown = []
        for article, ids in zip(self.original_articles, self.enc_batch_extend_vocab, strict=True):
            words = first_words(article, len(ids))
            unknown.append(
                list(dict.fromkeys(words[at] for at in np.flatnonzero(ids >= self._first_unknown_id)))
            )
        return unknown

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_originals": self._originals, "_fetch": None}
