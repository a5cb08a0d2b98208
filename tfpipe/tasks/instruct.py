"""Supervised fine-tuning: a prompt, its answer, and a loss on the answer alone."""

import itertools
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from tfpipe.errors import ConfigError, DataWarning, check_flag, check_integer
from tfpipe.fields import TURNS
from tfpipe.ports import Port
from tfpipe.progress import Progress
from tfpipe.sources.id_rows import IdRows
from tfpipe.sources.records import Records
from tfpipe.sources.selection import report_unusable, with_kept_fields
from tfpipe.sources.source import Source, require_source
from tfpipe.sources.stream import Stream, require_kind
from tfpipe.tasks import causal
from tfpipe.tasks.packing import best_fit
from tfpipe.tasks.task import Tensors
from tfpipe.text.counting import groups
from tfpipe.text.encoders import Ids, get_encoder

# A stored token is its id times four, and these two bits.
_IS_ANSWER, _IS_LAST, _ID = 1, 2, 4


@dataclass(frozen=True)
class Instruct:
    """Turns prompts and answers, or conversations, into rows for a language model.

    Texts are tokenised once, into the cache. A long sample loses the start of its prompt first.

    Example:
        task = tfpipe.Instruct("tokenizer.json", 1024, pack=True)
        loader = tfpipe.Loader(tfpipe.read("training.jsonl"), task, batch_size=8)

    Attributes:
        tokenizer: "bytes", a `Vocab`, a `tokenizer.json`, "hf:NAME", or a Hugging Face tokenizer.
        sequence_length: The tokens in a row.
        pack: Lets whole samples share a row, kept apart by `segment_ids` and `position_ids`.
        eod_id: The id that follows each answer. By default the tokenizer's.
        create_attention_mask: Adds the dense mask.
        megatron_mask: Makes it true where attention is blocked, not where it is allowed.
    """

    tokenizer: Any
    sequence_length: int
    _: KW_ONLY
    pack: bool = False
    eod_id: int | None = None
    create_attention_mask: bool = False
    megatron_mask: bool = False

    plan, axes = "fixed", ()
    supervision = causal.SUPERVISION

    def __post_init__(self) -> None:
        check_integer("sequence_length", self.sequence_length, 1)
        for name in ("pack", "create_attention_mask", "megatron_mask"):
            check_flag(name, getattr(self, name))
        _ = self.ports
        object.__setattr__(self, "tokenizer", get_encoder(self.tokenizer, self.eod_id))
        object.__setattr__(self, "eod_id", self.tokenizer.eod_id)

    @property
    def vocab_size(self) -> int:
        return self.tokenizer.size

    @property
    def ports(self) -> tuple[Port, ...]:
        return causal.causal_ports(self.create_attention_mask, self.megatron_mask)

    @property
    def fingerprint(self) -> dict[str, Any]:
        flags = {name: getattr(self, name) for name in ("pack", "create_attention_mask", "megatron_mask")}
        return {"tokenizer": self.tokenizer.identity, "sequence_length": int(self.sequence_length), **flags}

    def select(self, sources: Sequence[Stream], keep_text: bool) -> list[Source]:
        return [self._rows(require_source(each, "Instruct", "tokenises in Python first")) for each in sources]

    def encode(self, records: Tensors) -> Tensors:
        stored = tf.io.decode_raw(records["stored"], tf.int32, fixed_length=4 * self._width)  # [n, L + 1]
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

    def _rows(self, source: Source) -> Source:
        if self.pack and source.kept:
            raise ConfigError(
                f"Packed records share a row, so it cannot have their {', '.join(source.kept)}.\n"
                "Turn pack off, or leave keep and weight_field out."
            )
        samples = self._samples(source)
        rows = _Rows(source.name, samples, self._width if self.pack else None)
        return with_kept_fields(rows, source, samples.findings["empty"])

    def _samples(self, source: Source) -> IdRows:
        require_kind(source, "summaries", "Instruct", "Give JSON Lines with input and output, or messages.")
        tally: Counter[str] = Counter(prompt=0, answer=0)
        empty: list[int] = []  # The numbers of the records.

        def samples() -> Iterator[Ids]:
            with Progress(f"Tokenising {source.name}", len(source)) as progress:
                for group in groups(source):
                    turns = [record.get(TURNS) or (record["article"], record["abstract"]) for record in group]
                    encoded = iter(self.tokenizer([text for texts in turns for text in texts]))
                    for number, texts in enumerate(turns, tally["done"]):
                        parts = list(itertools.islice(encoded, len(texts)))
                        if any(map(len, parts[1::2])):
                            yield self._sample(parts, tally)
                        else:
                            empty.append(number)
                    tally["done"] += len(group)
                    progress.update(tally["done"])

        recipe = "instruct", source.cache_key(), self.tokenizer.identity, self._width
        rows = IdRows(recipe, samples, lambda: {**tally, "empty": empty})
        report_unusable(source.name, "an empty answer", len(rows.findings["empty"]), len(source))
        if cut := rows.findings["prompt"]:
            message = (
                f"{source.name}: {cut:,} of {len(source):,} samples exceed {self.sequence_length:,} "
                f"tokens and lose prompt tokens; {rows.findings['answer']:,} lose answer tokens too."
            )
            warnings.warn(message, DataWarning, stacklevel=2)
        return rows

    def _sample(self, turns: list[Ids], tally: Counter[str]) -> Ids:
        """From prompts and answers in turn."""
        sizes = np.add.reduceat(list(map(len, turns)), range(0, len(turns), 2)) + 1  # Of each exchange.
        kept = max(1, int((np.cumsum(sizes[::-1]) <= self._width).sum()))
        turns, end = turns[-2 * kept :], [self.tokenizer.eod_id]
        first = turns[0] if len(turns[0]) else np.array(end)  # An answer's first token needs an input.
        parts = [
            _ID * np.append(ids, end) + _IS_ANSWER if number % 2 else _ID * ids
            for number, ids in enumerate([first, *turns[1:]])
        ]
        sample = np.concatenate(parts).astype(np.int32)
        excess = max(0, len(sample) - self._width)
        tally.update(prompt=int(excess > 0 or kept < len(sizes)), answer=int(excess >= len(first)))
        sample = sample[min(excess, len(first) - 1) :][: self._width]
        sample[-1] |= _IS_LAST
        return sample


class _Rows(Source):
    """Each holds one sample or, with a `capacity`, as many as fit."""

    holds, fields = "rows", ("stored",)

    def __init__(self, name: str, samples: IdRows, capacity: int | None) -> None:
        self.name, self._samples, self.alarms = name, samples, samples.alarms
        rows = best_fit(samples.lengths, capacity) if capacity else np.arange(len(samples))
        self._members = tf.constant(np.argsort(rows, kind="stable"), tf.int64)
        self._edges = tf.constant(np.cumsum(np.append(0, np.bincount(rows))), tf.int64)
        self.skipped = len(samples.findings["empty"])

    def __len__(self) -> int:
        return len(self._edges) - 1

    def gather(self, numbers: tf.Tensor) -> Records:
        at = tf.ragged.range(tf.gather(self._edges, numbers), tf.gather(self._edges, numbers + 1))
        samples = self._samples.read(tf.gather(self._members, at.values))
        return {"stored": tf.strings.unsorted_segment_join(samples, at.value_rowids(), tf.size(numbers))}
