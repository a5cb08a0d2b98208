"""From a source and a task to a `tf.data.Dataset` of batches."""

import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import tensorflow as tf

from tfpipe.errors import ConfigError, DataWarning, check_choice, check_integer
from tfpipe.loader import bucketing, padding, service, windowing
from tfpipe.loader.order import BLOCK_SIZE, ORDER_VERSION, BlockOrder, Order, rows_of_rank
from tfpipe.loader.token_budget import Lengths, TokenBudgetOrder, check_budget
from tfpipe.loader.windowing import Encoded
from tfpipe.sources.blend import parts_of
from tfpipe.sources.selection import measure
from tfpipe.sources.source import Concatenated, Source, dataset_options, without_autograph
from tfpipe.tasks.task import Task, Tensors
from tfpipe.text.counting import default_threads

_SCATTERED_WINDOW_BYTES = 2**24  # Rows of one shape need no sorting, so their windows go by size.
_MAX_SCATTERED_BATCHES = 128
_PREFETCHED_BATCHES = 16
_FOREVER = 2**40
_BUCKETED_TOGETHER = 8  # Rows to a batch, when windows only feed `bucket_by_sequence_length`.


@dataclass(frozen=True, eq=False)
class Loader:
    """Orders, encodes, batches and prefetches. Batch k depends only on the data, the settings and k.

    Example:
        loader = tfpipe.Loader(tfpipe.read("data/train_*.bin"), task, batch_size=16)
        model.fit(loader.dataset(), epochs=3)

    Attributes:
        source: The records, from `tfpipe.read`, `tfpipe.blend` or a prepared corpus.
        task: What to make of them.
        batch_size: The rows in a batch, over all ranks.
        max_tokens: Instead, the most positions in a batch: its rows times its longest source and target.
        shuffle: If off, records keep file order exactly, with no sorting by length.
        seed: Decides the order.
        epochs: The passes over the data in one iteration of a dataset. None never ends.
        batching: "window" sorts and cuts many batches at once; "bucket" is `bucket_by_sequence_length`.
        boundaries: Pads sources up to one of these lengths, targets to their limit and rows to a full
            batch, so that XLA sees few shapes.
        drop_remainder: Leaves out each epoch's short batch (with "bucket", each bucket's).
        rank: Which of `world_size` equal slices of each batch to give.
        world_size: The number of processes that share each batch.
        sharding: With "batch", every rank makes the whole batch and keeps its slice. With "files", each
            reads only its own stretch of the files, which is faster but ties the order to `world_size`.
        service: The HOST:PORT of a tf.data service's dispatcher, whose workers then do the encoding.
        keep_text: Adds the task's string ports, which XLA and `MirroredStrategy` cannot take.
        parallel_calls: The windows that are encoded at once. By default one for each core, up to 8.
    """

    source: Source
    task: Task
    _: KW_ONLY
    batch_size: int | None = None
    max_tokens: int | None = None
    shuffle: bool = True
    seed: int = 0
    epochs: int | None = 1
    batching: str = "window"
    boundaries: Sequence[int] | None = None
    drop_remainder: bool = False
    rank: int = 0
    world_size: int = 1
    sharding: str = "batch"
    service: str | None = None
    keep_text: bool = False
    parallel_calls: int | None = None

    def __post_init__(self) -> None:
        self._check_each_setting()
        if not self.task.axes:
            self._settle_fixed_shapes()
        self._check_combinations()
        if self.keep_text and not any(port.dtype == "string" for port in self.task.ports):
            warnings.warn(f"{type(self.task).__name__} has no text for keep_text.", DataWarning, stacklevel=3)
        if self.boundaries is not None:
            object.__setattr__(self, "boundaries", padding.check_boundaries(self.boundaries, self.task))
        _ = self._order  # Its tensors must not be made inside a traced function.
        if self._steps == 0:
            raise ConfigError(
                f"{len(self._records):,} records fill no batch of {self.batch_size:,}"
                f"{' within a bucket' * self._uses_buckets}.\nLower batch_size, or turn drop_remainder off."
            )

    @property
    def steps_per_epoch(self) -> int:
        """The number of batches in an epoch."""
        return self._steps

    @cached_property
    def _steps(self) -> int:
        return self._buckets.steps(self._lengths[:, 0]) if self._uses_buckets else self._order.steps

    @property
    def window_batches(self) -> int:
        return self._order.window_batches

    @property
    def skipped(self) -> int:
        """The number of records that the task cannot use. Bad ones are in `source.skipped`."""
        if not self.task.axes:  # Its rows are not the source's records.
            return sum(part.skipped for part in self._records.parts)
        return len(self.source) - len(self._records)

    @cached_property
    def fingerprint(self) -> dict[str, Any]:
        """All that decides the global batches, by name, as JSON values."""
        parts, schedule = parts_of(self.source)
        names = ["batch_size", "max_tokens", "shuffle", "seed", "batching", "drop_remainder", "sharding"]
        sizes = {"block": BLOCK_SIZE, "window": self._order.window_batches}  # They matter only with axes.
        return {
            "data": ", ".join(f"{len(part):,} records with digest {part.fingerprint[:16]}" for part in parts),
            "weights": schedule.shares,
            **self.task.fingerprint,
            **{name: np.asarray(getattr(self, name)).tolist() for name in (*names, "boundaries")},
            "world_size": int(self.world_size) if self.sharding == "files" else None,
            "order": {"version": ORDER_VERSION} | (sizes if self.task.axes else {}),
        }

    @without_autograph
    def dataset(self, start_batch: int | None = None, as_supervised: bool = False) -> tf.data.Dataset:
        """Batches, as flat dicts. Each iteration of the same dataset moves on to the next epochs.

        Args:
            start_batch: Makes every iteration start at this batch instead, counted across epochs.
            as_supervised: Gives `(x, y, sample_weight)`: the other keys, the target, and its mask.
        """
        if start_batch is not None:
            check_integer("start_batch", start_batch, 0, _FOREVER)
        first_epoch, first_batch = divmod(start_batch or 0, self._steps)
        epochs = self._advancing_epochs() if start_batch is None else self._epochs(0, first_epoch)

        if self._uses_buckets or (self.batching == "bucket" and self.batch_size and self.sharding == "batch"):
            batches = epochs.flat_map(self._bucket_batches).skip(first_batch)
        else:
            first_window = min(first_batch // self._order.window_batches, self._order.num_windows - 1)
            windows = self._windows(epochs, first_epoch, first_window)
            batches = windows.flat_map(lambda window: windowing.into_batches(window, self.task), name="batch")
            batches = batches.skip(first_batch - first_window * self._order.window_batches)

        if self.boundaries is not None or self.world_size > 1:
            batches = batches.map(self._fix_shapes, name="fix_shapes")
        elif self.drop_remainder:
            batches = batches.map(lambda batch: padding.declare_rows(batch, self.batch_size))
        if as_supervised:
            batches = batches.map(self._as_supervised, name="as_supervised")
        length = tf.data.INFINITE_CARDINALITY
        if self.epochs is not None:
            length = max(0, self.epochs * self._steps - (start_batch or 0))
        batches = batches.apply(tf.data.experimental.assert_cardinality(length))
        return batches.prefetch(_PREFETCHED_BATCHES, name="prefetch").with_options(dataset_options())

    @without_autograph
    def examples(self) -> tf.data.Dataset:
        """Encoded records in the loader's order, for `bucket_and_pad`, which has its own batch settings."""
        if self.world_size > 1:
            raise ConfigError(
                "Ranks take slices of batches, so examples() needs world_size=1. Use dataset()."
            )
        return self._examples(self._advancing_epochs()).with_options(dataset_options())

    @without_autograph
    def _encoded_windows(self) -> tf.data.Dataset:
        """The `Encoded` windows that the batches are cut from."""
        return self._windows(self._advancing_epochs()).prefetch(1).with_options(dataset_options())

    def _check_each_setting(self) -> None:
        if not isinstance(self.source, Source):
            raise ConfigError(
                f'source must be tfpipe.read(paths) or corpus["train"], not {self.source!r:.60}.'
            )
        if not hasattr(self.task, "ports"):
            raise ConfigError(f"task must be one such as tfpipe.Summarize(vocab), not {self.task!r:.60}.")
        if (self.batch_size is None) == (self.max_tokens is None):
            raise ConfigError("Give either batch_size or max_tokens.")
        for name in ("batch_size", "max_tokens", "epochs", "parallel_calls"):
            if getattr(self, name) is not None:
                check_integer(name, getattr(self, name), 1)
        check_integer("seed", self.seed, 0, 2**63 - 1)
        check_choice("batching", self.batching, ("window", "bucket"))
        check_choice("sharding", self.sharding, ("batch", "files"))
        check_integer("world_size", self.world_size, 1)
        check_integer("rank", self.rank, 0, self.world_size - 1)
        if self.service is not None:
            service.require_dispatcher(self.service)

    def _settle_fixed_shapes(self) -> None:
        """Where all rows have one length there is one bucket, and a budget of tokens is a number of rows."""
        object.__setattr__(self, "batching", "window")
        if self.max_tokens:
            length = self._first_row[self.task.supervision[0]].shape[-1]
            check_budget(self.max_tokens, length * self.world_size)
            rows = self.max_tokens // (length * self.world_size) * self.world_size
            vars(self).update(batch_size=rows, max_tokens=None)

    def _check_combinations(self) -> None:
        if self.batch_size and self.batch_size % self.world_size:
            raise ConfigError(f"world_size ({self.world_size}) must divide batch_size ({self.batch_size}).")
        if self.max_tokens and self.drop_remainder:
            raise ConfigError("With max_tokens no batch is a remainder. Turn drop_remainder off.")
        if self.max_tokens or self._uses_buckets:  # Their number of batches depends on the records drawn.
            fix = 'needs a batch_size and batching="window", to take as many steps in each epoch and rank.'
            if len(parts_of(self.source)[0]) > 1:
                raise ConfigError(f"A blend {fix}")
            if self.sharding == "files":
                raise ConfigError(f'sharding="files" {fix}')

    @property
    def _uses_buckets(self) -> bool:
        return self.batching == "bucket" and self.shuffle

    @cached_property
    def _records(self) -> Concatenated:
        """Those that the task can use, with a blend's sources end to end."""
        parts = self.task.select(parts_of(self.source)[0], self.keep_text)
        scattered = self.max_tokens and self.shuffle and not self._uses_buckets
        return Concatenated([part.for_scattered_reads() if scattered else part for part in parts])

    @cached_property
    def _first_row(self) -> Tensors:
        first = tf.zeros([1], tf.int64)
        return self.task.encode(
            self._records.draw(first, first) if self.shuffle else self._records.gather(first)
        )

    @property
    def _reads_own_rows(self) -> bool:
        return self.sharding == "files" or not self.task.axes

    @cached_property
    def _lengths(self) -> Lengths:
        def lengths(records: Tensors) -> tf.Tensor:
            encoded = self.task.encode(records)
            return tf.stack([encoded[axis.lengths] for axis in self.task.axes if axis.limit], 1)

        return measure(self._records, lengths, "Measuring").astype(np.int64)

    @cached_property
    def _buckets(self) -> bucketing.Buckets:
        return bucketing.Buckets.plan(
            self.task, self.boundaries, self.batch_size, self.max_tokens, self.drop_remainder
        )

    @cached_property
    def _order(self) -> Order:
        seed = int(self.seed) if self.shuffle else None
        if self.max_tokens and not self._uses_buckets:
            lengths = padding.padded_lengths(self._lengths, self.task, self.boundaries)
            return TokenBudgetOrder(lengths, self.max_tokens, seed)
        rank, shards = (self.rank, self.world_size) if self.sharding == "files" else (0, 1)
        ranges = [_share(span, rank, shards) for span in self._records.ranges]
        total, rows = len(self._records), self.batch_size or 0
        if self._uses_buckets:
            rows = _BUCKETED_TOGETHER
        steps = total // rows if self.drop_remainder and not self._uses_buckets else -(-total // rows)
        draws = len(_share(range(total), rank, shards))
        scattered = None
        if not self.task.axes:
            batch_bytes = rows * sum(tensor.numpy().nbytes for tensor in self._first_row.values())
            scattered = int(np.clip(_SCATTERED_WINDOW_BYTES // batch_bytes, 1, _MAX_SCATTERED_BATCHES))
        return BlockOrder(ranges, parts_of(self.source)[1], draws, rows // shards, steps, seed, scattered)

    def _epochs(self, first: tf.Tensor | int, skipped: int = 0) -> tf.data.Dataset:
        return tf.data.Dataset.range(first + skipped, first + (self.epochs or 2 * _FOREVER))

    def _advancing_epochs(self) -> tf.data.Dataset:
        # An iterator, unlike a variable, counts atomically and is not mirrored by a strategy.
        iterations = iter(tf.data.Dataset.counter().with_options(dataset_options()))
        once = tf.data.Dataset.range(1)
        return once.flat_map(lambda _: self._epochs(iterations.get_next() * (self.epochs or 1)))

    def _windows(
        self, epochs: tf.data.Dataset, first_epoch: int = 0, first_window: int = 0, sort: bool = True
    ) -> tf.data.Dataset:
        def first(epoch: tf.Tensor) -> tf.Tensor:
            return tf.cast(epoch == first_epoch, tf.int64) * first_window

        encode, stop = partial(self._encode, sort=sort), self._order.num_windows
        if (address := self.service) is not None:
            return epochs.flat_map(
                lambda epoch: service.windows_through(address, partial(encode, epoch), first(epoch), stop)
            )
        places = epochs.flat_map(
            lambda epoch: tf.data.Dataset.range(epoch * stop + first(epoch), (epoch + 1) * stop)
        )
        threads = self.parallel_calls or default_threads()
        return places.map(lambda place: encode(place // stop, place % stop), threads, name="encode")

    def _encode(self, epoch: tf.Tensor, number: tf.Tensor, sort: bool) -> Encoded:
        with tf.name_scope("order"):
            window = self._order.window(epoch, number)
            if not self.task.axes and self.sharding == "batch" and self.world_size > 1:
                window = rows_of_rank(window, self.batch_size or 0, self.rank, self.world_size)
        if window.passes is None:
            encoded = self.task.encode(self._records.gather(window.records))
        else:
            encoded = self.task.encode(self._records.draw(window.records, window.passes))
        tensors = {
            name: value for name, value in encoded.items() if self.keep_text or value.dtype != tf.string
        }
        if window.lanes is not None:
            with tf.name_scope("sort"):
                if sort and self.batch_size:
                    size = self.batch_size // (self.world_size if self.sharding == "files" else 1)
                    rows = windowing.sorted_rows(window, tensors, self.task, size)
                else:
                    rows = windowing.shuffled_rows(window)
                tensors = windowing.take_rows(tensors, rows)
        return Encoded(padding.with_example_mask(tensors, self.task) if sort else tensors, window.batch_ends)

    def _examples(self, epochs: tf.data.Dataset) -> tf.data.Dataset:
        return self._windows(epochs, sort=False).flat_map(
            lambda window: windowing.into_examples(window, self.task), name="unbatch"
        )

    def _bucket_batches(self, epoch: tf.Tensor) -> tf.data.Dataset:
        examples = self._examples(tf.data.Dataset.from_tensors(epoch))
        if self.shuffle:
            return self._buckets.batches(examples)
        return bucketing.padded(examples, self.task, self._buckets.rows[0], self.drop_remainder)

    def _fix_shapes(self, batch: Tensors) -> Tensors:
        if self.boundaries is not None:
            batch = padding.pad_to_boundaries(batch, self.task, self.boundaries)
        if self.batch_size:
            share = self.batch_size // self.world_size
        else:
            share = -(
                -padding.rows_in_budget(batch, self.task, self.max_tokens if self.boundaries else None)
                // self.world_size
            )
        if self._reads_own_rows:
            return padding.fill_rows(batch, self.task, share)
        whole = padding.fill_rows(batch, self.task, share * self.world_size)
        return {name: value[self.rank * share : (self.rank + 1) * share] for name, value in whole.items()}

    def _as_supervised(self, batch: Tensors) -> tuple[Tensors, tf.Tensor, tf.Tensor]:
        target, weights = self.task.supervision
        inputs = {name: value for name, value in batch.items() if name not in (target, weights)}
        return inputs, batch[target], batch[weights]


def _share(records: range, rank: int, shards: int) -> range:
    if len(records) < shards:
        raise ConfigError(
            f'{len(records)} records cannot be shared among {shards} ranks. Use sharding="batch".'
        )
    return records[len(records) * rank // shards : len(records) * (rank + 1) // shards]
