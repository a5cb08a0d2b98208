"""TFRecord files as a stream, on any file system that `tf.io.gfile` opens."""

import hashlib
import itertools
import warnings
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np
import tensorflow as tf

from tfpipe.core.errors import DataError, DataWarning
from tfpipe.core.processes import default_threads
from tfpipe.core.progress import Progress
from tfpipe.data.alarms import Alarm
from tfpipe.data.deck import Card, Splits
from tfpipe.data.example_parser import ExampleParser
from tfpipe.data.pools import SHUFFLE_MEGABYTES, Piece, PooledStream
from tfpipe.data.records import either, no_records, select_rows, specs_of
from tfpipe.data.shard_faults import ShardFaults, check
from tfpipe.data.shard_files import Found, Shard, content_digest, find_shards
from tfpipe.data.shard_graph import Examples, ShardTensors, framed_sizes, read_file, read_split
from tfpipe.data.shard_splits import locate
from tfpipe.data.spec import RecordSpec
from tfpipe.data.stream import CHUNK_RECORDS, Epoch
from tfpipe.files.example import from_any_example
from tfpipe.files.fields import BadRecordError, Field
from tfpipe.files.kept import WEIGHT
from tfpipe.files.scan import Faults
from tfpipe.files.tfrecord import FRAMING_BYTES
from tfpipe.files.wanted import Wanted, require_no_better, sampled_files

_SPLIT_BYTES = 2**19
_UNPACKED = 3  # What text usually gains. It only decides which files are read together.
_OPEN_ON_GCS = 8
_SAMPLED_RECORDS = 100
_FAULT = (
    ": it is damaged or cut short, was changed, or a record's fields differ from the first records'. "
    "Copy the file again, or skip bad records with on_error. To find the record, run `tfpipe cat` on it."
)


class ShardStream(PooledStream):
    """Only the first few records are read now; other faults show later."""

    def __init__(
        self,
        patterns: Sequence[str],
        wanted: Wanted,
        spec: RecordSpec,
        on_error: str = "fail",
        compression: str | None = None,
        megabytes: int = SHUFFLE_MEGABYTES,
        may_mix_splits: bool = False,
    ) -> None:
        self.name = patterns[0] + (f" and {len(patterns) - 1:,} more" if len(patterns) > 1 else "")
        self._shards = shards = find_shards(patterns, may_mix_splits)
        _require_compression(shards, compression)
        self._can_be_cut = [shard.can_be_cut for shard in shards]
        self._splits = splits = Splits.of([shard.size for shard in shards], self._can_be_cut, _SPLIT_BYTES)
        self._split_table = tf.constant(np.stack([splits.file, np.array(self._can_be_cut)[splits.file]], 1))
        self._locate = partial(locate, shards, splits)
        self._located: tf.Tensor | None = None
        self._file_table = ShardTensors.of(shards)

        sample = self._set_parser(wanted, on_error)
        self._require_no_better_fields(wanted.texts)
        tensors = specs_of(self._parser(tf.constant(sample[:1])))
        self.spec = spec.with_tensors(tensors, (field.key for field in wanted.kept))
        gains = np.array([_UNPACKED if shard.compression else 1 for shard in shards])
        super().__init__(
            (splits.end - splits.start) * gains[splits.file],
            sum(map(len, sample)) // len(sample) + FRAMING_BYTES,
            megabytes,
            Faults(on_error),
            _OPEN_ON_GCS if any(shard.is_on_gcs for shard in shards) else None,
        )
        self._in_python = ShardFaults(shards, splits, self._parser, self._skip)
        self._damage = Alarm(self._in_python.diagnose)
        self.alarms = [*self.alarms, self._damage]

    @property
    def seeks(self) -> bool:
        return all(self._can_be_cut)

    @cached_property
    def fingerprint(self) -> str:
        """Files may move, if their order stays."""
        read = {
            key: name for key, name in self._parser.names.items() if key == WEIGHT or key not in self.kept
        }
        content = content_digest(self._shards), self._can_be_cut, read, _SPLIT_BYTES, self._most_open
        digest = hashlib.sha256(repr(content).encode()).hexdigest()[:16]
        return f"{len(self._shards):,} files with digest {digest}, in pools of {self._megabytes:,} MB"

    def make_portable(self) -> None:
        """Workers run no Python, so every split is located now."""
        super().make_portable()
        if self._located is None and any(self._can_be_cut):
            files, found = self._splits.file, []
            with Progress(f"Indexing {self.name} for the service", len(files)) as progress:
                for split, file in enumerate(files):
                    found.append(self._locate(split) if self._can_be_cut[file] else np.zeros(2, np.int64))
                    progress.update(split)
            self._located = tf.constant(np.array(found))

    def pieces(self, hand: Card, open_files: int, epoch: Epoch, passed: tf.Tensor) -> tf.data.Dataset:
        cards, threads = tf.data.Dataset.from_tensor_slices(hand), default_threads()
        if all(self._can_be_cut):
            read = self._salvaged(cards.map(self._read_split, threads))
        else:
            read = cards.interleave(self._read_in_turns, open_files)
        if not epoch.shuffle:  # Then the records before a bad one are given.
            read = read.flat_map(_in_chunks)
        return epoch.skip(read, passed).interleave(
            lambda card, examples: self._parsed(card, examples, epoch.with_references), threads, 1, threads
        )

    def _file(self, card: Card) -> tuple[ShardTensors, tf.Tensor]:
        """The split's file, and 1 if that is cut."""
        row = tf.gather(self._split_table, card.split)
        return ShardTensors(*(tf.gather(column, row[0]) for column in self._file_table)), row[1]

    def _read_split(self, card: Card) -> tuple[Card, Examples]:
        if self._located is None:
            found = tf.ensure_shape(tf.numpy_function(self._locate, [card.split], tf.int64), [2])
        else:
            found = tf.gather(self._located, card.split)
        return card, read_split(self._file(card)[0].path, found[0], found[1])

    def _read_in_turns(self, card: Card) -> tf.data.Dataset:
        """Each open file unpacks a turn ahead, on a thread of its own."""
        (shard, is_cut), cards = self._file(card), tf.data.Dataset.from_tensors(card)
        read = tf.data.Dataset.zip(cards.repeat(), read_file(shard, card.turn))
        if any(self._can_be_cut):
            read = either(is_cut > 0, cards.map(self._read_split), read)
        return self._salvaged(read, ends_at_damage=True).prefetch(1)

    def _salvaged(self, read: tf.data.Dataset, ends_at_damage: bool = False) -> tf.data.Dataset:
        """TensorFlow cannot go on after damage, so Python reads the rest of such a split."""
        if self._faults.on_error == "fail":
            return read

        def or_else(card: Card, examples: Examples) -> tf.data.Dataset:
            rest = tf.data.Dataset.from_generator(
                self._in_python.salvage,
                args=(card.split, examples.rows_before, card.turn),
                output_signature=read.element_spec[1],
            )
            own = either(examples.is_whole, tf.data.Dataset.from_tensors(examples), rest)
            return tf.data.Dataset.zip(tf.data.Dataset.from_tensors(card).repeat(), own)

        if ends_at_damage:
            read = read.scan(True, lambda is_whole, it: (is_whole & it[1].is_whole, (is_whole, it)))
            read = read.take_while(lambda was_whole, _: was_whole).map(lambda _, it: it)
        return read.flat_map(or_else)

    def _parsed(self, card: Card, examples: Examples, with_references: bool) -> tf.data.Dataset:
        """One `Piece`. If parsing fails, the error is dropped, and the fault is looked into."""
        is_own = card.owns(examples.places[:, 0])
        size = tf.reduce_sum(tf.where(is_own, framed_sizes(examples.payloads), 0))

        def parse(is_wanted: tf.Tensor) -> Piece:
            payloads = select_rows({"": examples.payloads}, is_wanted)[""]
            bad = examples.bad + tf.math.count_nonzero(is_own & ~is_wanted)
            return Piece(self._parser(payloads, with_references), size, bad)

        def look_into(is_own: tf.Tensor) -> Piece:
            skips, message = self._faults.on_error == "skip", self._file(card)[0].path + _FAULT
            with tf.control_dependencies(
                [self._damage.unless(examples.is_whole & skips, message, card.split)]
            ):
                if not skips:
                    return Piece(no_records(tried.element_spec.records), tf.identity(size), size)
                arguments = [card.split, examples.payloads, examples.places, is_own]
                return parse(
                    tf.ensure_shape(tf.numpy_function(self._in_python.sift, arguments, tf.bool), [None])
                )

        own = tf.data.Dataset.from_tensors(is_own)
        tried = own.take(tf.cast(examples.is_whole, tf.int64)).map(parse).ignore_errors()
        return tried.concatenate(own.map(look_into)).take(1)

    def _set_parser(self, wanted: Wanted, on_error: str) -> list[bytes]:
        """Chooses the fields by the first records, and returns the good ones among them."""
        faults, sample, guesses = Faults(on_error), list[tuple[Shard, Found]](), dict[str, None]()
        first = ((shard, item) for shard in self._shards for item in shard.records())
        for shard, item in itertools.islice(first, _SAMPLED_RECORDS):
            if isinstance(item, DataError):
                faults.add([item])
            else:
                sample.append((shard, item))
        if not sample:
            raise (
                faults.errors[0]
                if faults.errors
                else DataError(self.name, "it has no records", "Check that it was written in full.")
            )
        path = sample[0][0].path
        try:
            self._parser = ExampleParser([found.payload for _, found in sample], wanted, guesses.setdefault)
        except BadRecordError as bad:
            raise DataError(path, bad.cause, bad.fix_for_all) from None
        errors = [check(self._parser, shard, found) for shard, found in sample]
        faults.add([error for error in errors if error])
        if all(errors):
            raise faults.errors[0]
        for guess in guesses:
            warnings.warn(f"{path}: {guess}.", DataWarning, stacklevel=4)
        return [found.payload for (_, found), error in zip(sample, errors, strict=True) if not error]

    def _require_no_better_fields(self, texts: Sequence[Field]) -> None:
        """Titles were chosen if the first records have nothing better, but those of other files may."""
        if not any(field.is_last_resort(self._parser.names.get(field.key, "")) for field in texts):
            return
        for shard in sampled_files(self._shards):
            for item in itertools.islice(shard.records(), _SAMPLED_RECORDS):
                if isinstance(item, DataError):  # Damage is reported when it is reached.
                    break
                try:
                    require_no_better(texts, self._parser.names, from_any_example(item.payload)[0])
                except BadRecordError as bad:
                    raise shard.error(bad.cause, bad.fix_for_all, item.number, item.byte) from None


def _require_compression(shards: Sequence[Shard], given: str | None) -> None:
    for shard in shards:
        if given is not None and shard.compression not in (None, given):
            cause = f"it is {shard.compression or 'plain'}, not {given or 'plain'}"
            raise DataError(shard.path, cause, "Leave compression out.")


def _in_chunks(card: Card, examples: Examples) -> tf.data.Dataset:
    def chunk(start: tf.Tensor) -> tuple[Card, Examples]:
        rows, bad = slice(start, start + CHUNK_RECORDS), tf.where(start == 0, examples.bad, 0)
        return card, examples._replace(
            payloads=examples.payloads[rows], places=examples.places[rows], bad=bad
        )

    return tf.data.Dataset.range(0, tf.maximum(tf.size(examples.payloads, tf.int64), 1), CHUNK_RECORDS).map(
        chunk
    )
