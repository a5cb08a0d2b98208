"""Supervised fine-tuning: a prompt, its answer, and a loss on the answer alone."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import tensorflow as tf

from tfpipe.core.checks import Flag, Positive, Text, check_fields
from tfpipe.core.errors import ConfigError
from tfpipe.core.ports import Port
from tfpipe.data.stream import Stream, require_kind
from tfpipe.data.task import Task, Tensors
from tfpipe.files.fields import Texts
from tfpipe.pairs.conversation import Conversation
from tfpipe.pretrained import causal
from tfpipe.pretrained.chat_template import ChatTemplate
from tfpipe.pretrained.packing import Packing
from tfpipe.pretrained.rows import rows_of
from tfpipe.pretrained.samples import Row, Samples
from tfpipe.pretrained.shortening import shortened
from tfpipe.text.encoders import HuggingFace, Ids, get_encoder
from tfpipe.text.encoders.hugging_face_files import TEMPLATES
from tfpipe.text.marks import as_prose

# A stored token is its id times four, and these two bits.
_IS_ANSWER, _IS_LAST, _ID = 1, 2, 4
_CUT = "exceed {:,} tokens, and lose their oldest exchanges or the end of the user's text"


@dataclass(frozen=True)
class Instruct(Task):
    """Turns prompts and answers, or conversations, into rows for a language model.

    A source is tokenised once, into the cache, and a stream as it passes. A long sample loses its oldest
    exchanges, and then the end of the user's text. One whose answer still cannot fit is skipped, and counted.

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
        separator: Without a template, text between a bare prompt and its answer, which it then starts.
        start_token: Whether to begin with the token that the tokenizer puts before a text, if it has one.
        create_attention_mask: Adds the dense mask.
        megatron_mask: Makes it true where attention is blocked, not where it is allowed.

    Raises:
        ConfigError: If an option is impossible, or the tokenizer has no end token and `eod_id` is None.
        DataError: If the tokenizer cannot be opened.
    """

    tokenizer: Any
    sequence_length: Positive
    _: KW_ONLY
    pack: Flag = False
    eod_id: int | None = None
    chat_template: bool | str = True
    separator: Text = ""
    start_token: Flag = True
    create_attention_mask: Flag = False
    megatron_mask: Flag = False

    supervision = causal.SUPERVISION

    def __post_init__(self) -> None:
        check_fields(self)
        _ = self.ports
        object.__setattr__(self, "tokenizer", get_encoder(self.tokenizer, self.eod_id))
        object.__setattr__(self, "eod_id", self.tokenizer.eod_id)
        if self._templates and (self.separator or self.tokenizer.own_eod_id not in (None, self.eod_id)):
            name = "separator" if self.separator else "eod_id"
            raise ConfigError(
                f"The chat template has no use for {name}.\nLeave it out, or give chat_template=False."
            )

    @property
    def vocab_size(self) -> int:
        return self.tokenizer.size

    @property
    def ports(self) -> tuple[Port, ...]:
        return causal.causal_ports(self.create_attention_mask, self.megatron_mask)

    @property
    def fingerprint(self) -> dict[str, Any]:
        flags = {name: getattr(self, name) for name in ("pack", "create_attention_mask", "megatron_mask")}
        return {"tokenizer": self._spelling, "sequence_length": self.sequence_length, **flags}

    def select(self, sources: Sequence[Stream], keep_text: bool) -> list[Stream]:
        for source in sources:
            require_kind(
                source, "summaries", "Instruct", "Give JSON Lines with input and output, or messages."
            )
        recipe = "instruct", self._spelling, self._width
        fault = f"an answer that is empty, or cannot fit in {self.sequence_length:,} tokens"
        samples = Samples("Instruct", recipe, self.tokenizer, self._tokenize, ["sample"], fault, True)
        return [rows_of(each, samples, Packing((self._width,)) if self.pack else None) for each in sources]

    def encode(self, records: Tensors) -> Tensors:
        stored = tf.io.decode_raw(
            records["stored/sample"], tf.int32, fixed_length=4 * self._width
        )  # [n, L + 1]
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
        return self.sequence_length + 1

    @cached_property
    def _templates(self) -> list[ChatTemplate]:
        """None, or one, or a second for conversations with tools."""
        source, is_pretrained = self.chat_template, isinstance(self.tokenizer, HuggingFace)
        if isinstance(source, bool):
            settings = self.tokenizer.settings if source and is_pretrained else {}
            return [ChatTemplate(settings[name], self.tokenizer) for name in TEMPLATES if name in settings]
        if not (isinstance(source, str) and "messages" in source and is_pretrained):
            raise ConfigError(
                "chat_template must be True, False or, with a Hugging Face tokenizer, Jinja source that "
                f"writes the messages, not {source!r:.60}."
            )
        return [ChatTemplate(source, self.tokenizer)]

    @cached_property
    def _separator(self) -> str:
        """SentencePiece starts each text with a space of its own."""
        whole, first, second = self.tokenizer([f"x{self.separator}y", "x", "y"])
        return "" if whole.tolist() == [*first, *second] else self.separator

    @property
    def _start(self) -> list[int]:
        """What the tokenizer puts before a text, if that is wanted."""
        return list(self.tokenizer.source_frame.before) if self.start_token else []

    @property
    def _spelling(self) -> str:
        """All that decides a sample's ids."""
        templates = [template.digest for template in self._templates]
        layout = f"templates {templates}" if templates else f"separator {self.separator!r}"
        return f"{self.tokenizer.identity}, {layout}, start {self._start}"

    def _tokenize(self, records: list[Texts], tally: Counter[str]) -> Iterator[Row]:
        conversations = list(map(self._conversation, records))
        plain = [[] if self._templates else self._texts(each) for each in conversations]
        encoded = iter(self.tokenizer([text for texts in plain for text in texts]))  # Faster in one call.
        for conversation, texts in zip(conversations, plain, strict=True):
            ids = list(itertools.islice(encoded, len(texts)))
            if not any(answer.strip() for answer in conversation.turns()[1::2]):
                yield ()
                continue
            parts = self._parts(conversation, ids)
            if _needed(parts) > self._width:
                shorter = shortened(conversation, lambda each: _needed(self._parts(each)), self._width)
                parts = self._parts(shorter) if shorter else []
                tally[_CUT.format(self.sequence_length)] += bool(shorter)
            yield [self._sample(parts)] if parts else ()

    def _conversation(self, record: Texts) -> Conversation:
        """An end token that is spelt at the end of an answer is the one that we add. Marks are no text."""
        conversation = Conversation.of(record)
        for message in conversation.messages:
            if message["role"] == "assistant":
                text = as_prose(message["content"]) if conversation.joint == "" else message["content"]
                message["content"] = self.tokenizer.without_end(text)
        return conversation

    def _texts(self, conversation: Conversation) -> list[str]:
        """A prompt and its answer in turn, without a template."""
        texts = conversation.turns()
        if conversation.joint != "" or not self.separator:
            return texts
        prompt, answer = (text.strip(" ") for text in texts) if self.separator == " " else texts
        return [prompt, self._separator + answer]

    def _parts(self, conversation: Conversation, encoded: list[Ids] | None = None) -> list[Ids]:
        """The ids of a prompt and its answer in turn, and of what follows. `encoded` is `_texts`, as ids."""
        start = self._start
        if self._templates:
            parts = self._templates[-1 if conversation.tools else 0].turns(conversation)
            own = list(self.tokenizer.source_frame.before)
            if parts[0][: len(own)].tolist() == own:
                parts[0] = parts[0][len(own) :]
            else:
                start = []
        else:
            parts = [*(encoded or self.tokenizer(self._texts(conversation))), np.zeros(0, np.int32)]
            parts[1::2] = [np.append(ids, self.tokenizer.eod_id) for ids in parts[1::2]]
        first = np.concatenate([np.array(start, np.int32), parts[0]])
        parts[0] = first if len(first) else np.array([self.tokenizer.eod_id])  # A label needs an input.
        return parts

    def _sample(self, parts: list[Ids]) -> Ids:
        is_answer = np.repeat(np.arange(len(parts)) % 2 * _IS_ANSWER, list(map(len, parts)))
        sample = (_ID * np.concatenate(parts) + is_answer).astype(np.int32)[: self._width]
        sample[-1] |= _IS_LAST
        return sample


def _needed(parts: list[Ids]) -> int:
    """What follows the last answer may be cut."""
    return sum(map(len, parts[:-1]))
