"""Next-token prediction on a stream of documents, as Megatron's GPT dataset lays it out."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, cast

import tensorflow as tf

from tfpipe.core.checks import Flag, Natural, Positive, check_fields
from tfpipe.core.errors import ConfigError, DataError
from tfpipe.core.ports import Port
from tfpipe.data.source import Source, joined, leaves, require_source
from tfpipe.data.stream import Stream, require_kind
from tfpipe.data.task import Task, Tensors
from tfpipe.megatron.samples import Samples
from tfpipe.megatron.texts import samples_of_stream, stored_tokens
from tfpipe.megatron.tokens import TokenSource
from tfpipe.pretrained import causal
from tfpipe.text.encoders import get_encoder, require_spelling


@dataclass(frozen=True)
class LanguageModel(Task):
    """Joins documents end to end, and cuts them into samples, as Megatron does.

    They are an indexed dataset's, or with a `tokenizer` the texts of a source or a stream.

    Example:
        ```python
        task = tfpipe.LanguageModel(1024, eod_id=50256, reset_position_ids=True, eod_mask_loss=True)
        loader = tfpipe.Loader(tfpipe.read("data/web_text_document"), task, batch_size=32)
        texts = tfpipe.stream("web/*.jsonl.zst", source_field="text")
        loader = tfpipe.Loader(texts, tfpipe.LanguageModel(1024, tokenizer="hf:gpt2"), batch_size=32)
        ```

    Args:
        sequence_length: The tokens in a sample.
        tokenizer: For raw text: "bytes", a `Vocab`, a `tokenizer.json`, "hf:NAME", or a Hugging Face
            tokenizer. Its end token follows each text.
        eod_id: The id that ends a document. The loader refuses one that ends none of a sample of them.
            By default the tokenizer's.
        eod_mask_loss: Leaves out the loss where the input is `eod_id`.
        reset_position_ids: Counts from 0 again after each `eod_id`.
        reset_attention_mask: Hides earlier documents in `attention_mask`.
        create_attention_mask: Adds that dense mask. `segment_ids` say the same in less.
        skip_getting_attention_mask_from_dataset: Leaves it out all the same.
        megatron_mask: Makes it true where attention is blocked, not where it is allowed.
        add_extra_token_to_sequence: If off, a sample's last label is padding.
        drop_last_partial_validation_sequence: If off, a short last sample is padded and kept.

    Raises:
        ConfigError: If an option needs `eod_id`, and that is None.
    """

    sequence_length: Positive
    _: KW_ONLY
    tokenizer: Any = None
    eod_id: Natural | None = None
    eod_mask_loss: Flag = False
    reset_position_ids: Flag = False
    reset_attention_mask: Flag = False
    create_attention_mask: Flag = False
    skip_getting_attention_mask_from_dataset: Flag = False
    megatron_mask: Flag = False
    add_extra_token_to_sequence: Flag = True
    drop_last_partial_validation_sequence: Flag = True

    supervision = causal.SUPERVISION

    def __post_init__(self) -> None:
        check_fields(self)
        if self.tokenizer is not None:
            object.__setattr__(self, "tokenizer", get_encoder(self.tokenizer, self.eod_id))
            object.__setattr__(self, "eod_id", self.tokenizer.eod_id)
        for name in ("eod_mask_loss", "reset_position_ids", "reset_attention_mask"):
            if getattr(self, name) and self.eod_id is None:
                raise ConfigError(
                    f"{name} needs eod_id, the id that ends a document.\nGive eod_id, or turn it off."
                )
        _ = self.ports

    @property
    def ports(self) -> tuple[Port, ...]:
        return causal.causal_ports(self._has_dense_mask, self.megatron_mask)

    @property
    def fingerprint(self) -> dict[str, Any]:
        options = {it.name: getattr(self, it.name) for it in fields(self) if it.name != "tokenizer"}
        return options | ({"tokenizer": self.tokenizer.identity} if self.tokenizer else {})

    def select(self, sources: Sequence[Stream], keep_text: bool) -> list[Stream]:
        return list(map(self._of_texts if self.tokenizer else self._of_tokens, sources))

    def samples(self, source: TokenSource) -> Samples:
        length, extra = self.sequence_length, self.add_extra_token_to_sequence
        if self.eod_id is not None:
            source.require_end(self.eod_id)
        samples = Samples(source, length, length + extra, not self.drop_last_partial_validation_sequence)
        if not len(samples):
            cause = f"it has no samples: its {source.weight:,} tokens do not fill one of {length + extra:,}"
            raise DataError(
                source.name,
                cause,
                "Give it more data or a larger share of `split`, or lower sequence_length.",
            )
        return samples

    def encode(self, records: Tensors) -> Tensors:
        length, ids, lengths = self.sequence_length, records["ids"], records["lengths"]
        ids = tf.ensure_shape(ids, [None, length + self.add_extra_token_to_sequence])
        tokens = ids[:, :length]
        labels = ids[:, 1:] if self.add_extra_token_to_sequence else tf.pad(ids[:, 1:], [[0, 0], [0, 1]])
        is_last = tf.zeros_like(tokens, tf.bool) if self.eod_id is None else tokens == self.eod_id
        counts = ~is_last if self.eod_mask_loss else tf.ones_like(is_last)
        if not (self.drop_last_partial_validation_sequence and self.add_extra_token_to_sequence):
            counts &= tf.sequence_mask(lengths - 1, length)
            is_last &= tf.sequence_mask(lengths, length)  # Padding is 0, which may be eod_id.
        tensors = {"tokens": tokens, "labels": labels, "loss_mask": tf.cast(counts, tf.float32)}
        tensors |= causal.places(is_last, self.reset_position_ids)
        if self._has_dense_mask:
            segments = tensors["segment_ids"]
            tensors["attention_mask"] = causal.attention_mask(
                segments, self.reset_attention_mask, self.megatron_mask
            )
        return tensors

    def _of_tokens(self, source: Stream) -> Source:
        fix = "Give LanguageModel a tokenizer, or run `tfpipe prepare --task lm` on it first."
        require_kind(source, "tokens", "LanguageModel", fix)
        indexed = require_source(source, "LanguageModel", "cuts samples from an index")
        return joined([self.samples(cast(TokenSource, leaf)) for leaf in leaves(indexed)])

    def _of_texts(self, source: Stream) -> Stream:
        if "article" not in source.fields:
            fix = "Leave the tokenizer out." if source.holds == "tokens" else "Name it with source_field."
            raise DataError(source.name, f"it holds {source.holds}, and no text for the tokenizer", fix)
        if source.holds == "summaries" and not source.spec.is_source_named:
            fix = "Give it to tfpipe.Instruct, or name the field to train on with source_field."
            raise DataError(source.name, "it holds pairs of texts, and a document is one field", fix)
        if source.kept:
            raise ConfigError(
                f"Documents share a row, so it cannot have their {', '.join(source.kept)}.\n"
                "Leave keep and weight_field out."
            )
        first = [text.decode() for text in source.first_records()["article"].numpy()]
        require_spelling(self.tokenizer, first, source.name)
        if isinstance(source, Source):
            return self.samples(stored_tokens(source, self.tokenizer))
        width = self.sequence_length + self.add_extra_token_to_sequence
        keeps_short = not self.drop_last_partial_validation_sequence
        return samples_of_stream(source, self.tokenizer, self.sequence_length, width, keeps_short)

    @property
    def _has_dense_mask(self) -> bool:
        return self.create_attention_mask and not self.skip_getting_attention_mask_from_dataset
