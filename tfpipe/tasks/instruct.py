"""Supervised fine-tuning: a prompt, its answer, and a loss on the answer alone."""

import itertools
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import tensorflow as tf

from tfpipe.errors import ConfigError, DataWarning, check_flag, check_integer
from tfpipe.fields import TURNS, Texts
from tfpipe.formats.chat import chat_of
from tfpipe.ports import Port
from tfpipe.sources.id_rows import IdRows
from tfpipe.sources.selection import with_kept_fields
from tfpipe.sources.source import Source, require_source
from tfpipe.sources.stream import Stream, require_kind
from tfpipe.tasks import causal
from tfpipe.tasks.packing import best_fit
from tfpipe.tasks.samples import Rows, Sample, require_no_kept_fields, stored_samples
from tfpipe.tasks.task import Tensors
from tfpipe.text.encoders import HuggingFace, Ids, get_encoder
from tfpipe.text.encoders.chat_template import ChatTemplate

# A stored token is its id times four, and these two bits.
_IS_ANSWER, _IS_LAST, _ID = 1, 2, 4
_STORED = "stored/sample"


@dataclass(frozen=True)
class Instruct:
    """Turns prompts and answers, or conversations, into rows for a language model.

    Texts are tokenised once, into the cache. A long sample loses the start of its prompt first.

    Example:
        ```python
        task = tfpipe.Instruct("tokenizer.json", 1024, pack=True)
        loader = tfpipe.Loader(tfpipe.read("training.jsonl"), task, batch_size=8)
        ```

    Args:
        tokenizer: "bytes", a `Vocab`, a `tokenizer.json`, "hf:NAME", or a Hugging Face tokenizer.
        sequence_length: The tokens in a row.
        pack: Lets whole samples share a row, kept apart by `segment_ids` and `position_ids`.
        eod_id: Without a template, the id that follows each answer. By default the tokenizer's.
        chat_template: Whether to use the tokenizer's, if it has one; or another, as Jinja source.
        start_token: Whether to begin with the token that the tokenizer puts before a text, if it has one.
        create_attention_mask: Adds the dense mask.
        megatron_mask: Makes it true where attention is blocked, not where it is allowed.

    Raises:
        ConfigError: If an option is impossible, or the tokenizer has no end token and `eod_id` is None.
        DataError: If the tokenizer cannot be opened.
    """

    tokenizer: Any
    sequence_length: int
    _: KW_ONLY
    pack: bool = False
    eod_id: int | None = None
    chat_template: bool | str = True
    start_token: bool = True
    create_attention_mask: bool = False
    megatron_mask: bool = False

    plan, axes = "fixed", ()
    supervision = causal.SUPERVISION

    def __post_init__(self) -> None:
        check_integer("sequence_length", self.sequence_length, 1)
        for name in ("pack", "start_token", "create_attention_mask", "megatron_mask"):
            check_flag(name, getattr(self, name))
        _ = self.ports
        object.__setattr__(self, "tokenizer", get_encoder(self.tokenizer, self.eod_id))
        object.__setattr__(self, "eod_id", self.tokenizer.eod_id)
        if self._template and self.tokenizer.own_eod_id not in (None, self.eod_id):
            message = "The chat template ends the answers, not eod_id. To use it, give chat_template=False."
            warnings.warn(message, stacklevel=3)

    @property
    def vocab_size(self) -> int:
        return self.tokenizer.size

    @property
    def ports(self) -> tuple[Port, ...]:
        return causal.causal_ports(self.create_attention_mask, self.megatron_mask)

    @property
    def fingerprint(self) -> dict[str, Any]:
        flags = {name: getattr(self, name) for name in ("pack", "create_attention_mask", "megatron_mask")}
        return {"tokenizer": self._spelling, "sequence_length": int(self.sequence_length), **flags}

    def select(self, sources: Sequence[Stream], keep_text: bool) -> list[Source]:
        return [self._rows(require_source(each, "Instruct", "tokenises in Python first")) for each in sources]

    def encode(self, records: Tensors) -> Tensors:
        stored = tf.io.decode_raw(records[_STORED], tf.int32, fixed_length=4 * self._width)  # [n, L + 1]
        stored = tf.ensure_shape(stored, [None, self._width])
        ids = tf.bitwise.right_shift(stored, 2)
        tensors = {
            "tokens": ids[:, :-1],
            "labels": ids[:, 1:],
            "loss_mask": tf.cast(tf.bitwise.bitwise_and(stored[:, 1:], _IS_ANSWER), tf.float32),
            **causal.places(tf.bitwise.bitwise_and(stored[:, :-1], _IS_LAST) > 0, reset=self.pack),
        }
        if self.create_attention_mask:
            tensors["attention_mask"] = causal.attention_mask(
                tensors["segment_ids"], True, self.megatron_mask
            )
        return tensors

    @property
    def _width(self) -> int:
        """A row's last token is only a label."""
        return int(self.sequence_length) + 1

    @cached_property
    def _template(self) -> ChatTemplate | None:
        source, is_pretrained = self.chat_template, isinstance(self.tokenizer, HuggingFace)
        if isinstance(source, bool):
            source = source and is_pretrained and self.tokenizer.settings.get("chat_template", False)
        elif not (isinstance(source, str) and "messages" in source and is_pretrained):
            raise ConfigError(
                "chat_template must be True, False or, with a Hugging Face tokenizer, Jinja source that "
                f"writes the messages, not {source!r:.60}."
            )
        return ChatTemplate(source, self.tokenizer) if isinstance(source, str) else None

    @property
    def _start(self) -> list[int]:
        """What the tokenizer puts before a text, if that is wanted."""
        return list(self.tokenizer.source_frame.before) if self.start_token else []

    @property
    def _spelling(self) -> str:
        """All that decides a sample's ids."""
        if self._template:
            return f"{self.tokenizer.identity}, chat template {self._template.digest}, start {self._start}"
        return self.tokenizer.identity + f", start {self._start}" * bool(self._start)

    def _rows(self, source: Source) -> Source:
        if self.pack:
            require_no_kept_fields(source)
        samples = self._samples(source)
        row_of = best_fit(samples.lengths[:, 0], self._width) if self.pack else np.arange(len(samples))
        return with_kept_fields(
            Rows(source.name, samples, row_of, [_STORED]), source, samples.findings["empty"]
        )

    def _samples(self, source: Source) -> IdRows:
        require_kind(source, "summaries", "Instruct", "Give JSON Lines with input and output, or messages.")
        tokenize = self._templated if self._template else self._plain
        rows = stored_samples(
            source, ("instruct", self._spelling, self._width), tokenize, 1, "an empty answer"
        )
        if cut := rows.findings["prompt"]:
            message = (
                f"{source.name}: {cut:,} of {len(source):,} samples exceed {self.sequence_length:,} "
                f"tokens and lose prompt tokens; {rows.findings['answer']:,} lose answer tokens too."
            )
            warnings.warn(message, DataWarning, stacklevel=2)
        return rows

    def _plain(self, records: list[Texts], tally: Counter[str]) -> Iterator[Sample]:
        all_texts = list(map(_turns_of, records))
        encoded = iter(self.tokenizer([text for texts in all_texts for text in texts]))
        for texts in all_texts:
            turns = list(itertools.islice(encoded, len(texts)))
            has_answer = any(map(len, turns[1::2]))
            turns[1::2] = [np.append(ids, self.tokenizer.eod_id) for ids in turns[1::2]]
            yield [self._sample(self._start, turns, [], tally)] if has_answer else ()

    def _templated(self, records: list[Texts], tally: Counter[str]) -> Iterator[Sample]:
        assert self._template
        own_start = list(self.tokenizer.source_frame.before)
        for record in records:
            if not any(_turns_of(record)[1::2]):
                yield ()
                continue
            *turns, rest = self._template.turns(chat_of(record))
            has_start = turns[0][: len(own_start)].tolist() == own_start
            turns[0] = turns[0][len(own_start) * has_start :]
            yield [self._sample(self._start * has_start, turns, rest.tolist(), tally)]

    def _sample(self, start: list[int], turns: list[Ids], rest: list[int], tally: Counter[str]) -> Ids:
        """From prompts and answers in turn. The `start` is never cut, and the `rest` is cut first."""
        room = self._width - len(start)
        sizes = np.add.reduceat(list(map(len, turns)), range(0, len(turns), 2))  # Of each exchange.
        kept = max(1, int((np.cumsum(sizes[::-1]) <= room).sum()))
        first, *later = turns[-2 * kept :]
        if not len(first) and not start:  # An answer's first token needs an input.
            first = np.array([self.tokenizer.eod_id])
        excess = max(0, len(first) + sum(map(len, later)) - room)
        spare = len(first) - (not start)
        tally.update(prompt=int(excess > 0 or kept < len(sizes)), answer=int(excess > spare))
        parts = [np.array(start, int), first[min(excess, spare) :], *later, np.array(rest, int)]
        is_answer = np.repeat([0, *[0, _IS_ANSWER] * kept, 0], list(map(np.size, parts)))
        sample = (_ID * np.concatenate(parts) + is_answer).astype(np.int32)[: self._width]
        sample[-1] |= _IS_LAST
        return sample


def _turns_of(record: Texts) -> Sequence[str]:
    return record.get(TURNS) or (record["article"], record["abstract"])
