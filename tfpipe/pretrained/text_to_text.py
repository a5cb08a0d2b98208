"""Articles and abstracts in the ids of a pretrained encoder-decoder, such as T5 or BART."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Annotated, Any

import tensorflow as tf

from tfpipe.core.checks import Flag, Text, check, check_fields, whole
from tfpipe.core.errors import ConfigError
from tfpipe.core.ports import Axis, Port
from tfpipe.data.records import Records
from tfpipe.data.selection import keep_usable
from tfpipe.data.source import Source
from tfpipe.data.stream import Stream, require_kind
from tfpipe.data.task import Task, Tensors
from tfpipe.files.fields import PAIR_KEYS, Texts
from tfpipe.pretrained.packing import Packing
from tfpipe.pretrained.rows import rows_of
from tfpipe.pretrained.samples import Row, Samples, stored_samples
from tfpipe.text.encoders import get_encoder, require_spelling
from tfpipe.text.encoders.encoder import Frame, Ids
from tfpipe.text.marks import as_prose, as_prose_in_graph
from tfpipe.text.sentences import SPACES

IGNORED = -100  # The label that the losses of PyTorch and `transformers` leave out.
_PARTS = ("input", "label")
_SIDES = ("stored/input", "stored/label")

_SOURCE, _TARGET = ("source",), ("target",)
_LENGTH_PORTS = (
    Port("input_lens", "int32", (), "The article's length", filler=1),
    Port("label_lens", "int32", (), "The abstract's length", for_training=True),
)
_PACKING_PORTS = (
    Port("encoder_segment_ids", "int32", _SOURCE, "The example that each id is from, from 1; 0 is padding"),
    Port("encoder_positions", "int32", _SOURCE, "The place within that example"),
    Port("decoder_segment_ids", "int32", _TARGET, "The same numbers, for the labels", for_training=True),
    Port("decoder_positions", "int32", _TARGET, "The place within that example", for_training=True),
)


@dataclass(frozen=True)
class TextToText(Task):
    """Turns articles and abstracts into the ids that a pretrained model's own tokenizer gives.

    A source is tokenised once, into the cache, and a stream as it passes.

    Example:
        ```python
        task = tfpipe.TextToText("hf:google-t5/t5-small", prefix="summarize: ")
        for batch in tfpipe.Loader(tfpipe.read("mail.csv"), task, batch_size=16):
            batch["input_ids"], batch["attention_mask"], batch["labels"]
        ```

    Args:
        tokenizer: A `tokenizer.json`, "hf:NAME", a Hugging Face tokenizer, "bytes", or a `Vocab`.
        max_enc_steps: The most ids of an article, with its prefix and special tokens.
        max_dec_steps: The most ids of an abstract, with its special tokens.
        prefix: Text that goes before each article.
        pack: Lets whole examples share a row, kept apart by segment ids and positions.

    Raises:
        ConfigError: If a length is impossible.
        DataError: If the tokenizer cannot be opened.
    """

    tokenizer: Any
    _: KW_ONLY
    max_enc_steps: int = 512
    max_dec_steps: int = 128
    prefix: Text = ""
    pack: Flag = False

    supervision = ("labels", "label_mask")
    unusable = "an empty article or abstract"

    def __post_init__(self) -> None:
        object.__setattr__(self, "tokenizer", get_encoder(self.tokenizer))
        for name, frame in zip(("max_enc_steps", "max_dec_steps"), self._frames, strict=True):
            check(name, getattr(self, name), Annotated[int, whole(frame.size + 1)])
        check_fields(self)

    @cached_property
    def row_tokens(self) -> int:
        return sum(self._limits)

    @property
    def ports(self) -> tuple[Port, ...]:
        return (
            Port("input_ids", "int64", _SOURCE, "The prefix and the article", self.tokenizer.pad_id),
            Port("attention_mask", "int64", _SOURCE, "1 for a token, 0 for padding", filler=1),
            Port("labels", "int64", _TARGET, "The abstract; padding is -100", IGNORED, for_training=True),
            Port("label_mask", "float32", _TARGET, "1 for a token, 0 for padding", for_training=True),
            *(_PACKING_PORTS if self.pack else _LENGTH_PORTS),
        )

    @property
    def axes(self) -> tuple[Axis, ...]:
        source, target = self._limits
        return (
            () if self.pack else (Axis("source", "input_lens", source), Axis("target", "label_lens", target))
        )

    @property
    def fingerprint(self) -> dict[str, Any]:
        source, target = self._limits
        return {
            "tokenizer": self.tokenizer.pair_identity,
            "max_enc_steps": source,
            "max_dec_steps": target,
            "prefix": self.prefix,
            "pack": self.pack,
        }

    @property
    def keeps_stored_lengths(self) -> bool:
        return type(self).encode is TextToText.encode

    def select(self, sources: Sequence[Stream], keep_text: bool) -> list[Stream]:
        for source in sources:
            require_kind(source, "summaries", "TextToText", "Give articles and their abstracts.")
        recipe = "text to text, as prose", self.fingerprint | {"pack": None}
        samples = Samples("TextToText", recipe, self.tokenizer, self._tokenize, _PARTS, self.unusable)
        if not self.pack and all(isinstance(source, Source) for source in sources):
            return [stored_samples(source, samples) for source in sources if isinstance(source, Source)]
        if self.pack or not self._has_graph_code():
            return [rows_of(each, samples, Packing(self._limits) if self.pack else None) for each in sources]
        for source in sources:
            first = source.first_records()
            for name in PAIR_KEYS:
                require_spelling(self.tokenizer, [text.decode() for text in first[name].numpy()], source.name)
        return [keep_usable(source, self.usable, self.unusable) for source in sources]

    def usable(self, records: Records) -> tf.Tensor:
        article, target = map(tf.strings.strip, (records["article"], self._targets(records["abstract"])))
        return (article != "") & (target != "")

    def source_ids(self, articles: Sequence[str]) -> list[tuple[Ids, bool]]:
        """Returns what a batch would hold of each article, and whether that leaves some of it out."""
        return self._framed([self.prefix + article for article in articles], self._frames[0], self._rooms[0])

    def target_ids(self, abstracts: Sequence[str]) -> list[tuple[Ids, bool]]:
        """The same for abstracts."""
        return self._framed(
            [self._target(abstract) for abstract in abstracts], self._frames[1], self._rooms[1]
        )

    def remark(self, records: Stream) -> str:
        abstracts = [text.decode() for text in records.first_records()["abstract"].numpy()]
        return ", without its marks" if abstracts != list(map(self._target, abstracts)) else ""

    def encode(self, records: Tensors) -> Tensors:
        """Turns [n] articles and abstracts, or their stored ids, into one padded tensor for each port."""
        if self.pack:
            return self._encode_packed(records)
        if _SIDES[0] not in records:
            records = self._tokenize_in_graph(records)
        elif records[_SIDES[0]].dtype == tf.string:
            records = _unpacked(records)
        lengths = [records[f"{side}_lens"] for side in _SIDES]
        tensors = self._tensors([records[side] for side in _SIDES], lengths)
        return tensors | {port.name: each for port, each in zip(_LENGTH_PORTS, lengths, strict=True)}

    @property
    def _limits(self) -> tuple[int, int]:
        return int(self.max_enc_steps), int(self.max_dec_steps)

    @property
    def _frames(self) -> tuple[Frame, Frame]:
        return self.tokenizer.source_frame, self.tokenizer.target_frame

    @property
    def _rooms(self) -> list[int]:
        """For each side, the most ids of a text."""
        return [limit - frame.size for limit, frame in zip(self._limits, self._frames, strict=True)]

    def _tensors(self, ids: Sequence[tf.Tensor], lengths: Sequence[tf.Tensor]) -> Tensors:
        """From each side's [n, L] ids and [n] lengths."""
        source, target = (
            tf.sequence_mask(lengths[at], ids[at].shape[1] or tf.shape(ids[at])[1]) for at in (0, 1)
        )
        return {
            "input_ids": tf.cast(tf.where(source, ids[0], self.tokenizer.pad_id), tf.int64),
            "attention_mask": tf.cast(source, tf.int64),
            "labels": tf.cast(tf.where(target, ids[1], IGNORED), tf.int64),
            "label_mask": tf.cast(target, tf.float32),
        }

    def _target(self, abstract: str) -> str:
        """Sentence marks and a spelt end token are no part of what the model should write."""
        return self.tokenizer.without_end(as_prose(abstract))

    def _targets(self, abstracts: tf.Tensor) -> tf.Tensor:
        return tf.strings.regex_replace(as_prose_in_graph(abstracts), self.tokenizer.end_pattern, "")

    def _framed(self, texts: Sequence[str], frame: Frame, room: int) -> list[tuple[Ids, bool]]:
        one_more = self.tokenizer.kept_ids(texts, room + 1)
        return [(frame.around(ids[self._kept(room)]), len(ids) > room) for ids in one_more]

    def _kept(self, room: int) -> slice:
        return slice(-room, None) if self.tokenizer.cuts_start else slice(room)

    def _tokenize(self, records: list[Texts], tally: Counter[str]) -> Iterator[Row]:
        articles = [self.prefix + record["article"] for record in records]
        targets = [self._target(record["abstract"]) for record in records]
        sides = map(self.tokenizer.kept_ids, (articles, targets), self._rooms)
        frames = self._frames
        for record, target, *pair in zip(records, targets, *sides, strict=True):
            is_usable = record["article"].strip(SPACES) and target.strip(SPACES)
            yield [*map(Frame.around, frames, pair)] if is_usable else ()

    def _tokenize_in_graph(self, records: Tensors) -> Records:
        texts = tf.strings.join([self.prefix, records["article"]]), self._targets(records["abstract"])
        sides = Records()
        for side, text, frame, room in zip(_SIDES, texts, self._frames, self._rooms, strict=True):
            with tf.name_scope("tokenize"):
                ids = self.tokenizer.in_graph(tf.convert_to_tensor(text))[:, self._kept(room)]  # [n, (ids)]
            before, after = (tf.tile(tf.constant([each], tf.int32), [ids.nrows(), 1]) for each in frame)
            ids = tf.concat([before, ids, after], 1)
            sides |= {side: ids.to_tensor(), f"{side}_lens": tf.cast(ids.row_lengths(), tf.int32)}
        return sides

    def _has_graph_code(self) -> bool:
        """Then a stream needs no Python, and can run on a service."""
        with suppress(ConfigError):
            self.tokenizer.in_graph(tf.constant([self.prefix]))
            return True
        return False

    def _encode_packed(self, records: Tensors) -> Tensors:
        ids, lengths, places = [], [], {}
        for side, name, limit in zip(_SIDES, ("encoder", "decoder"), self._limits, strict=True):
            sizes = records[f"{side}_lens"]  # [n, (examples)]
            stored = tf.io.decode_raw(records[side], tf.int32, fixed_length=4 * limit)
            ids.append(tf.ensure_shape(stored, [None, limit]))
            lengths.append(tf.reduce_sum(sizes, 1))
            numbers = tf.cast(tf.ragged.range(sizes.row_lengths()).values, tf.int32) + 1  # [examples]
            each_id = {
                f"{name}_segment_ids": tf.repeat(numbers, sizes.values),
                f"{name}_positions": tf.ragged.range(sizes.values).values,
            }
            for key, values in each_id.items():
                rows = tf.RaggedTensor.from_row_lengths(values, lengths[-1], validate=False)
                places[key] = tf.ensure_shape(rows.to_tensor(shape=[None, limit]), [None, limit])
        return self._tensors(ids, lengths) | places


def _unpacked(rows: Records) -> Records:
    """From rows of one example each, to what `StoredRows` gives."""
    sides = Records()
    for side in _SIDES:
        lengths = rows[f"{side}_lens"].values
        ids = tf.io.decode_raw(rows[side], tf.int32, fixed_length=4 * tf.maximum(tf.reduce_max(lengths), 1))
        sides |= {side: ids, f"{side}_lens": lengths}
    return sides
