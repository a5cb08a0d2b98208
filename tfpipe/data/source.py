"""Streams that can count their records and fetch them by number, and the ways to combine them."""

import hashlib
import itertools
import operator
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tfpipe.core.cache import cached_by_content
from tfpipe.core.errors import ConfigError, DataError
from tfpipe.core.progress import Progress
from tfpipe.data.alarms import explained
from tfpipe.data.example_files import ExampleFiles, own_files
from tfpipe.data.mapping import FieldMapping
from tfpipe.data.records import Records, as_dicts
from tfpipe.data.seeds import key, permute
from tfpipe.data.spec import RecordSpec
from tfpipe.data.stream import CHUNK_RECORDS, Chunk, Epoch, Stream
from tfpipe.data.transform import Transform
from tfpipe.files.fields import Field, Texts
from tfpipe.files.kept import WEIGHT
from tfpipe.files.options import ReadOptions
from tfpipe.files.scan import Scan
from tfpipe.files.tfrecord import to_tfrecord
from tfpipe.files.wanted import Wanted

BLOCK_SIZE = 16  # Records that stay together in a shuffle, so that reading is mostly sequential.

_BLOCKS_AT_ONCE = 64


class Source(Stream):
    """A stream that can also count its records and fetch them by number.

    `tfpipe.read` and `tfpipe.load` make one. For a format of your own, subclass it, and give it a `name`,
    `holds`, `__len__` and `gather`.

    Example:
        ```python
        source = tfpipe.read("mail.csv")
        len(source), source[0]
        ```
    """

    length_ports: tuple[str, ...] = ()  # The ports that `lengths` gives, in a source that a task has made.
    skipped: int = 0
    errors: Sequence[DataError] = ()

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def gather(self, numbers: tf.Tensor) -> Records:
        """Reads many records in the graph, in any order. Runs of consecutive numbers are fastest.

        Args:
            numbers: The records' numbers, as [n] int64.

        Returns:
            A dict of fields, each with the record axis first.
        """

    def record(self, number: int) -> Texts:
        """Reads one record in Python, as `source[number]` does. By default it comes from `gather`.

        Args:
            number: The record's number, from 0.

        Returns:
            A dict of its fields, with any alternative references.
        """
        with explained(self.alarms):
            return next(as_dicts(self.gather(tf.constant([number], tf.int64))))

    def draw(self, numbers: tf.Tensor, keys: tf.Tensor) -> Records:
        """`gather`, in a shuffled pass. Each record has the int64 key of its pass, to seed random choices."""
        return self.gather(numbers)

    def lengths(self, numbers: tf.Tensor) -> Records:
        """Returns the `length_ports` of some records, so that they can be sorted before they are read."""
        raise NotImplementedError

    @property
    def weight(self) -> int:
        """Its size, for a blend that is given no weights."""
        return len(self)

    def map_fields(
        self, function: Callable[[Any], Any], fields: Iterable[str], *, sequences: bool = False
    ) -> "Source":
        """Applies a Python function to each value under some keys, however deep.

        Example:
            ```python
            source.map_fields(str.lower, ["question"])
            ```

        Args:
            function: Takes one value, and returns its replacement.
            fields: The keys.
            sequences: Gives it each innermost list whole, such as a list of tokens.

        Returns:
            A `Source` of the changed records.

        Raises:
            ConfigError: If the records have no such field, or are token ids.
        """
        return self._with_mapping(FieldMapping(function, fields, sequences))

    def chunks(self, epoch: Epoch) -> tf.data.Dataset:
        share = share_of(range(len(self)), epoch.shard, epoch.shards)
        count = -(-len(share) // BLOCK_SIZE)

        def read(number: tf.Tensor) -> Chunk:
            blocks = tf.range(number * _BLOCKS_AT_ONCE, tf.minimum((number + 1) * _BLOCKS_AT_ONCE, count))
            if epoch.shuffle:
                blocks = permute(blocks, tf.zeros_like(blocks) + count, key(epoch.key)[None])
            starts = share.start + blocks * BLOCK_SIZE
            numbers = tf.ragged.range(starts, tf.minimum(starts + BLOCK_SIZE, share.stop)).values
            return Chunk(tf.stack([0, 0, number]), self.gather(numbers))

        chunks = tf.data.Dataset.range(epoch.start[2], -(-count // _BLOCKS_AT_ONCE))
        return chunks.map(read, num_parallel_calls=2, name="read")

    def first_records(self) -> Records:
        with explained(self.alarms):
            return self.gather(tf.range(min(len(self), CHUNK_RECORDS), dtype=tf.int64))

    def measure(self, function: Callable[[Records], tf.Tensor], label: str) -> npt.NDArray[np.int64]:
        """One value for each record, with progress shown under `label`."""
        parts, done = [], 0
        with Progress(f"{label} {self.name}", len(self)) as progress:
            for part in self.scanned(function):
                parts.append(part.numpy())
                progress.update(done := done + len(part))
        return np.concatenate(parts)

    def __getitem__(self, number: int) -> Texts:
        return self.record(range(len(self))[operator.index(number)])

    def __iter__(self) -> Iterator[Texts]:
        return map(self.record, range(len(self)))

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the records in their order, whatever files hold them.

        Kept fields do not count, so a run can be resumed with others. A source that names its own kind of
        record says in `digest` what stands for them.
        """
        if not self.spec.is_plain:
            return hashlib.sha256("".join(part.digest() for part in leaves(self)).encode()).hexdigest()[:32]

        chunks = self.scanned(lambda records: record_hashes(records, self.kept))
        return fingerprint_of(chunk.numpy() for chunk in chunks)

    def digest(self) -> str:
        """Hashes the records as Python has them, apart from their kept fields."""
        digest, left_out = hashlib.sha256(), set(self.kept) - {WEIGHT}
        for record in self:
            counted = {name: record[name] for name in record if name not in left_out} if left_out else record
            digest.update(repr(counted).encode())
        return digest.hexdigest()

    def cache_key(self) -> object:
        """Returns a value whose `repr` changes with the `digest`. Subclasses read no records for it."""
        return self.digest()

    def __repr__(self) -> str:
        return f"<Source of {len(self):,} records: {self.name}>"

    def _follow(self, parent: Stream) -> None:
        super()._follow(parent)
        self.skipped, self.errors = parent.skipped, parent.errors

    def _transformed(self, method: str, function: Callable[..., Any]) -> Stream:
        if method == "random_map":  # Its records differ from epoch to epoch, so they have no numbers.
            return super()._transformed(method, function)
        transform = self._trace(method, function)
        if method == "map":
            return _Mapped(self, transform)
        if not len(numbers := np.flatnonzero(self.measure(transform.graph, "Filtering"))):
            raise ConfigError(f"The filter leaves none of the {len(self):,} records of {self.name}.")
        return Subset(self, numbers)

    def _with_mapping(self, mapping: FieldMapping) -> "Source":
        mapping.check(self.name, self, self.kept)
        return _MappedInPython(self, mapping)


class Concatenated(Source):
    """Several sources, end to end."""

    def __init__(self, parts: Sequence[Source]) -> None:
        self._follow(parts[0])
        self.parts, self.skipped, self.errors = parts, 0, ()
        self.alarms = [alarm for part in parts for alarm in part.alarms]
        if all(part.length_ports for part in parts):
            self.length_ports = parts[0].length_ports
        self.starts = np.cumsum([0, *map(len, parts)], dtype=np.int64)

    def __len__(self) -> int:
        return int(self.starts[-1])

    @property
    def weight(self) -> int:
        return sum(part.weight for part in self.parts)

    @property
    def ranges(self) -> list[range]:
        return [range(start, stop) for start, stop in itertools.pairwise(self.starts.tolist())]

    def record(self, number: int) -> Texts:
        part = int(np.searchsorted(self.starts, number, side="right")) - 1
        return self.parts[part].record(number - self.starts[part])

    def gather(self, numbers: tf.Tensor) -> Records:
        return self._from_each(lambda part: part.gather, numbers)

    def draw(self, numbers: tf.Tensor, keys: tf.Tensor) -> Records:
        return self._from_each(lambda part: part.draw, numbers, keys)

    def cache_key(self) -> object:
        return [part.cache_key() for part in self.parts]

    def lengths(self, numbers: tf.Tensor) -> Records:
        return self._from_each(lambda part: part.lengths, numbers)

    def _with_mapping(self, mapping: FieldMapping) -> Source:
        return Concatenated([part._with_mapping(mapping) for part in self.parts])

    def _from_each(
        self, reader: Callable[[Source], Callable[..., Records]], numbers: tf.Tensor, *rest: tf.Tensor
    ) -> Records:
        if len(self.parts) == 1:
            return reader(self.parts[0])(numbers, *rest)
        part_ids = tf.searchsorted(self.starts[1:], numbers, side="right")  # [n]
        places = tf.dynamic_partition(tf.range(tf.size(numbers)), part_ids, len(self.parts))
        pieces = [
            reader(part)(tf.gather(numbers, at) - start, *(tf.gather(values, at) for values in rest))
            for part, at, start in zip(self.parts, places, self.starts, strict=False)
        ]

        def stitch(values: list[tf.Tensor]) -> tf.Tensor:
            if isinstance(values[0], tf.RaggedTensor):
                return tf.gather(tf.concat(values, 0), tf.math.invert_permutation(tf.concat(places, 0)))
            if values[0].shape.rank == 2 and values[0].shape[1] is None:  # Each is padded to its own longest.
                width = tf.reduce_max([tf.shape(rows)[1] for rows in values])
                values = [tf.pad(rows, [[0, 0], [0, width - tf.shape(rows)[1]]]) for rows in values]
            return tf.dynamic_stitch(places, values)

        return {name: stitch([piece[name] for piece in pieces]) for name in pieces[0]}


class Subset(Source):
    """Some of a source's records. `numbers` are distinct, and in rising order."""

    def __init__(self, source: Source, numbers: npt.NDArray[np.int64]) -> None:
        self._follow(source)
        self._source, self._numbers = source, numbers

    def __len__(self) -> int:
        return len(self._numbers)

    def record(self, number: int) -> Texts:
        return self._source.record(self._numbers[number])

    def gather(self, numbers: tf.Tensor) -> Records:
        is_whole = len(self) == len(self._source)
        return self._source.gather(numbers if is_whole else tf.gather(self._numbers, numbers))


class _Mapped(Source):
    def __init__(self, source: Source, transform: Transform) -> None:
        self._follow(source)
        self._source, self._transform, self.spec = source, transform, transform.spec

    def __len__(self) -> int:
        return len(self._source)

    def __iter__(self) -> Iterator[Texts]:
        return map(self._completed, Stream.__iter__(self), self._source)

    def record(self, number: int) -> Texts:
        return self._completed(super().record(number), self._source.record(number))

    def _completed(self, mapped: Texts, original: Texts) -> Texts:
        return mapped | self.spec.carried(original, self._transform.changed)

    def gather(self, numbers: tf.Tensor) -> Records:
        return self._transform(self._source.gather(numbers))


class _MappedInPython(Source):
    """The function runs when a record is read in Python. The graph reads a copy of its results."""

    def __init__(self, source: Source, mapping: FieldMapping) -> None:
        self._follow(source)
        self._source, self._mapping = source, mapping
        if self.spec.has_texts and not self.kept:  # The copy is all that is read.
            self.spec = self.spec.with_tensors(
                {key: self.spec.tensors[key] for key in self.spec.text_keys}, ()
            )

    def __len__(self) -> int:
        return len(self._source)

    def record(self, number: int) -> Texts:
        return self.spec.map_fields(self._mapping, self._source.record(number))

    def gather(self, numbers: tf.Tensor) -> Records:
        if self.is_opaque:
            return self._source.gather(numbers)
        texts = self._copy.gather(numbers)
        return texts if texts.keys() == set(self.fields) else self._source.gather(numbers) | texts

    @cached_property
    def _copy(self) -> ExampleFiles:
        texts = self.spec.texts
        if not self.spec.has_texts:
            one_text, tensors = tf.TensorSpec([None], tf.string), self.spec.tensors
            texts = tuple(
                Field(name, "") for name in tensors if tensors[name] == one_text and name not in self.kept
            )
        with tf.init_scope():  # The first use may be inside a traced function.
            spec = RecordSpec(texts=texts).stored({})
            scan = Scan(iter(self), ReadOptions(), Wanted(tuple(replace(it, name=it.key) for it in texts)))
            return own_files([cached_by_content(map(to_tfrecord, scan.texts()))], spec)


def record_hashes(records: Records, kept: Collection[str]) -> tf.Tensor:
    """[n, 8 · fields] uint8, of all but the kept fields. Weights count."""
    names = sorted(name for name in records if name == WEIGHT or name not in kept)
    return tf.concat([tf.fingerprint(records[name]) for name in names], 1)


def fingerprint_of(hashes: Iterable[npt.NDArray[np.uint8]]) -> str:
    digest = hashlib.sha256()
    for chunk in hashes:
        digest.update(chunk.tobytes())
    return digest.hexdigest()[:32]


def leaves(source: Source) -> list[Source]:
    """The sources that it joins end to end, or else itself."""
    if isinstance(source, Concatenated):
        return [leaf for part in source.parts for leaf in leaves(part)]
    return [source]


def joined(parts: Sequence[Source]) -> Source:
    return parts[0] if len(parts) == 1 else Concatenated(parts)


def share_of(records: range, rank: int, shards: int) -> range:
    """Returns one rank's stretch of `records`, of `shards` stretches of nearly equal length."""
    if shards > 1 and len(records) < shards:
        raise ConfigError(
            f'{len(records)} records cannot be shared among {shards} ranks. Use sharding="batch".'
        )
    return records[len(records) * rank // shards : len(records) * (rank + 1) // shards]


def require_source(records: Stream, user: str, reason: str) -> Source:
    if not isinstance(records, Source):
        raise ConfigError(
            f"{user} cannot work on a stream, because it {reason}.\n"
            "Give it tfpipe.read(...) or a prepared folder, without random_map."
        )
    return records
