"""TFRecord files as a stream, on any file system that `tf.io.gfile` opens."""

import hashlib
import itertools
import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial

import numpy as np
import tensorflow as tf

from tfpipe.core.errors import DataError, DataWarning
from tfpipe.core.processes import default_threads
from tfpipe.core.progress import Progress
from tfpipe.data.alarms import Alarm
from tfpipe.data.deck import SPLIT_BYTES, UNPACKED, Card, Splits
from tfpipe.data.example_parser import ExampleParser
from tfpipe.data.pools import PIECES_TO_A_POOL, SHUFFLE_MEGABYTES, Piece, PooledStream
from tfpipe.data.python_calls import called_by_the_graph
from tfpipe.data.records import Records, either, no_records, select_rows, specs_of
from tfpipe.data.shard_faults import ShardFaults, check
from tfpipe.data.shard_files import Found, Shard, content_digest, find_shards
from tfpipe.data.shard_graph import (
    Examples,
    Places,
    ShardTensors,
    framed_sizes,
    read_file,
    read_splits,
    starts_as_before,
)
from tfpipe.data.shard_splits import locate
from tfpipe.data.spec import RecordSpec
from tfpipe.data.stream import CHUNK_RECORDS, Epoch
from tfpipe.files.example import from_any_example
from tfpipe.files.fields import BadRecordError, Field
from tfpipe.files.kept import WEIGHT
from tfpipe.files.paths import name_of
from tfpipe.files.remote.blob import in_parallel
from tfpipe.files.scan import Faults
from tfpipe.files.tfrecord import FRAMING_BYTES
from tfpipe.files.wanted import Wanted, require_no_better, sampled_files

_OPEN_REMOTELY = 8  # On GCS, TensorFlow holds 64 MiB of each.
_SAMPLED_RECORDS = 100
_FAULT = (
    ": it is damaged or cut short, was changed, or has a record with invalid UTF-8 or with other fields than "
    "the first records. Copy the file again, mend the record, or skip bad records with on_error. To find "
    "the record, run `tfpipe cat` on the file, or call fit within loader.explaining_errors()."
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
        self.name = name_of(patterns)
        self._shards = shards = find_shards(patterns, may_mix_splits)
        _require_compression(shards, compression)
        self._can_be_cut = [shard.can_be_cut for shard in shards]
        self._splits = splits = Splits.of([shard.size for shard in shards], self._can_be_cut, SPLIT_BYTES)
        self._file_numbers = tf.constant(splits.file)
        self._locate = partial(locate, shards, splits)
        self._located: tf.Tensor | None = None
        self._file_table, self._has_unseen = ShardTensors.of(shards), any(shard.blob for shard in shards)

        sample = self._set_parser(wanted, spec, on_error)
        self._require_no_better_fields(wanted.texts)
        self._first_records = self._parser(tf.constant(sample))
        self.spec = spec.with_tensors(specs_of(self._first_records), (field.key for field in wanted.kept))
        gains = np.array([UNPACKED if shard.compression else 1 for shard in shards])
        super().__init__(
            (splits.end - splits.start) * gains[splits.file],
            sum(map(len, sample)) // len(sample) + FRAMING_BYTES,
            megabytes,
            Faults(on_error),
            _OPEN_REMOTELY if self._has_unseen else None,
        )
        self._in_python = ShardFaults(shards, splits, self._parser, self.skip_or_raise)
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
        content = content_digest(self._shards), self._can_be_cut, read, SPLIT_BYTES, self._most_open
        digest = hashlib.sha256(repr(content).encode()).hexdigest()[:16]
        return f"{len(self._shards):,} files with digest {digest}, in pools of {self._megabytes:,} MB"

    def first_records(self) -> Records:
        return dict(self._first_records)

    def make_portable(self) -> None:
        """Workers run no Python, so every file is seen and every split is located now."""
        super().make_portable()
        if self._has_unseen:
            self._shards[:] = in_parallel(Shard.seen, self._shards)
            self._file_table, self._has_unseen = ShardTensors.of(self._shards), False
        if self._located is None and any(self._can_be_cut):
            found = np.zeros([len(self._splits.file), 2], np.int64)
            with Progress(f"Indexing {self.name} for the service", len(found)) as progress:
                for split in np.flatnonzero(np.array(self._can_be_cut)[self._splits.file]):
                    found[split] = self._locate([split])[0]
                    progress.update(int(split))
            self._located = tf.constant(found)

    def pieces(self, hand: Card, open_files: int, epoch: Epoch, passed: tf.Tensor) -> tf.data.Dataset:
        cards, threads = tf.data.Dataset.from_tensor_slices(hand), default_threads()
        if all(self._can_be_cut):
            cards = cards.batch(max(open_files // PIECES_TO_A_POOL, 1))
            read = self._salvaged(cards.interleave(self._read_splits, threads, 1, threads))
        else:
            read = cards.batch(1).interleave(self._read_in_turns, open_files)
        if not epoch.shuffle:  # Then the records before a bad one are given.
            read = read.flat_map(_in_chunks)
        return epoch.skip(read, passed).interleave(
            lambda cards, examples: self._parsed(cards, examples, epoch.with_references), threads, 1, threads
        )

    def _files(self, splits: tf.Tensor) -> ShardTensors:
        files = tf.gather(self._file_numbers, splits)
        return ShardTensors(*(tf.gather(column, files) for column in self._file_table))

    def _read_splits(self, cards: Card) -> tf.data.Dataset:
        if self._located is None:
            found = tf.ensure_shape(tf.numpy_function(self._locate, [cards.split], tf.int64), [None, 2])
        else:
            found = tf.gather(self._located, cards.split)
        return _beside(cards, read_splits(self._files(cards.split).path, found[:, 0], found[:, 1]))

    def _read_in_turns(self, cards: Card) -> tf.data.Dataset:
        """Each open file unpacks a turn ahead, on a thread of its own."""
        shard = self._files(cards.split[0])
        if self._has_unseen:
            looked = tf.numpy_function(self._look_at, [cards.split[0]], [tf.string, tf.int64, tf.bool])
            compression, gzip_size, is_same = (tf.ensure_shape(each, []) for each in looked)
            shard = shard._replace(compression=compression, gzip_size=gzip_size)
        else:
            is_same = starts_as_before(shard)
        read = _beside(cards, read_file(shard, is_same, cards.turn[0]))
        if any(self._can_be_cut):
            split = tf.data.Dataset.from_tensors(cards).flat_map(self._read_splits)
            read = either(shard.can_be_cut > 0, split, read)
        return self._salvaged(read, ends_at_damage=True).prefetch(1)

    @called_by_the_graph()
    def _look_at(self, split: int) -> tuple[bytes, np.int64, bool]:
        """Returns a file's compression and `gzip_size`, and whether it is as it was listed."""
        number = self._splits.file[split]
        with suppress(DataError):  # It is named when the fault is looked into.
            self._shards[number] = shard = self._shards[number].seen()
            if shard.blob:
                shard.blob.require_unchanged()
            is_same = bool(shard.blob) or shard.reopened() == shard
            return (shard.compression or "").encode(), np.int64(shard.gzip_size), is_same
        return b"", np.int64(0), False

    def _salvaged(self, read: tf.data.Dataset, ends_at_damage: bool = False) -> tf.data.Dataset:
        """TensorFlow cannot go on after damage, so Python reads the rest of such splits."""
        if self._faults.on_error == "fail":
            return read

        def or_else(cards: Card, examples: Examples) -> tf.data.Dataset:
            rest = tf.data.Dataset.from_generator(
                self._in_python.salvage,
                args=(cards.split, examples.rows_before, cards.turn[0]),
                output_signature=read.element_spec[1],
            )
            return _beside(cards, either(examples.is_whole, tf.data.Dataset.from_tensors(examples), rest))

        if ends_at_damage:
            read = read.scan(True, lambda is_whole, it: (is_whole & it[1].is_whole, (is_whole, it)))
            read = read.take_while(lambda was_whole, _: was_whole).map(lambda _, it: it)
        return read.flat_map(or_else)

    def _parsed(self, cards: Card, examples: Examples, with_references: bool) -> tf.data.Dataset:
        """One `Piece`. If parsing fails, the error is dropped, and the fault is looked into."""
        is_own = Card(*(tf.gather(each, examples.places.card) for each in cards)).owns(examples.places.row)
        size = tf.reduce_sum(tf.where(is_own, framed_sizes(examples.payloads), 0))

        def parse(is_wanted: tf.Tensor) -> Piece:
            payloads = select_rows({"": examples.payloads}, is_wanted)[""]
            bad = examples.bad + tf.math.count_nonzero(is_own & ~is_wanted)
            return Piece(self._parser(payloads, with_references), size, bad)

        def fail() -> Piece:
            with tf.control_dependencies([self._report(cards.split)]):
                return Piece(no_records(tried.element_spec.records), tf.identity(size), size)

        def sift() -> Piece:
            arguments = [cards.split, examples.payloads, is_own, *examples.places]
            return parse(tf.ensure_shape(tf.numpy_function(self._in_python.sift, arguments, tf.bool), [None]))

        def look_into(_: tf.Tensor) -> Piece:
            return tf.cond(examples.is_whole, sift, fail) if self._faults.on_error == "skip" else fail()

        own = tf.data.Dataset.from_tensors(is_own)
        tried = own.take(tf.cast(examples.is_whole, tf.int64)).map(parse).ignore_errors()
        return tried.concatenate(own.map(look_into)).take(1)

    def _report(self, splits: tf.Tensor) -> tf.Tensor:
        """Fails for a fault in one of these. A service's workers cannot ask Python which."""
        if all(self._can_be_cut) and self._located is None:
            splits = tf.ensure_shape(tf.numpy_function(self._in_python.suspects, [splits], tf.int64), [None])
        paths = tf.strings.reduce_join(tf.unique(self._files(splits).path).y, separator=" or ")
        return self._damage.unless(tf.size(splits) == 0, paths + _FAULT, splits[0])

    def _set_parser(self, wanted: Wanted, spec: RecordSpec, on_error: str) -> list[bytes]:
        """Chooses the fields by the first records, and returns the good ones among them."""
        faults, sample, guesses = Faults(on_error), list[tuple[Shard, Found]](), dict[str, None]()
        first = ((shard, item) for shard in map(Shard.seen, self._shards) for item in shard.records())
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
            payloads = [found.payload for _, found in sample]
            self._parser = ExampleParser(payloads, wanted, guesses.setdefault, spec.lists_beside)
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
        for shard in map(Shard.seen, sampled_files(self._shards)):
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


def _beside(cards: Card, read: tf.data.Dataset) -> tf.data.Dataset:
    return tf.data.Dataset.zip(tf.data.Dataset.from_tensors(cards).repeat(), read)


def _in_chunks(cards: Card, examples: Examples) -> tf.data.Dataset:
    def chunk(start: tf.Tensor) -> tuple[Card, Examples]:
        rows, bad = slice(start, start + CHUNK_RECORDS), tf.where(start == 0, examples.bad, 0)
        places = Places(*(column[rows] for column in examples.places))
        return cards, examples._replace(payloads=examples.payloads[rows], places=places, bad=bad)

    return tf.data.Dataset.range(0, tf.maximum(tf.size(examples.payloads, tf.int64), 1), CHUNK_RECORDS).map(
        chunk
    )
