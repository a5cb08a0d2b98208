"""From a source and a task to a `tf.data.Dataset` of batches."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np
import tensorflow as tf

from tfpipe.errors import ConfigError, check_choice, check_integer
from tfpipe.loader import bucketing, padding, windowing
from tfpipe.loader.order import Order, Window
from tfpipe.sources.source import Source, without_autograph
from tfpipe.tasks.task import Task, Tensors

_MIN_WINDOW_RECORDS = 1024
_MIN_WINDOW_BATCHES = 8
_MAX_PARALLEL_WINDOWS = 8  # Each holds megabytes of text.
_FOREVER = 2**62


@dataclass(frozen=True, eq=False)
class Loader:
    """Orders, encodes, batches and prefetches. Batch k depends only on the data, the settings and k.

    Example:
        loader = tfpipe.Loader(tfpipe.read("data/train_*.bin"), task, batch_size=16)
        model.fit(loader.dataset(), epochs=3)

    Attributes:
        source: The records, from `tfpipe.read` or a prepared corpus.
        task: What to make of them.
        batch_size: The rows in a batch, over all ranks.
        shuffle: If off, records keep file order exactly, with no sorting by length.
        seed: Decides the order.
        epochs: The passes over the data in one iteration of a dataset. None never ends.
        batching: "window" sorts and cuts many batches at once; "bucket" is `bucket_by_sequence_length`.
        boundaries: Pads sources up to one of these lengths, targets to their limit and rows to
            `batch_size`, so that XLA sees few shapes.
        drop_remainder: Leaves out each epoch's short batch (with "bucket", each bucket's).
        rank: Which of `world_size` equal slices of each batch to give.
        world_size: The number of processes that share each batch.
        keep_text: Adds the task's string ports, which XLA and `MirroredStrategy` cannot take.
    """

    source: Source
    task: Task
    _: KW_ONLY
    batch_size: int = None  # type: ignore[assignment]  # Required, and checked for a clear error.
    shuffle: bool = True
    seed: int = 0
    epochs: int | None = 1
    batching: str = "window"
    boundaries: Sequence[int] | None = None
    drop_remainder: bool = False
    rank: int = 0
    world_size: int = 1
    keep_text: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.source, Source):
            raise ConfigError(
                f'source must be tfpipe.read(paths) or corpus["train"], not {self.source!r:.60}.'
            )
        if not hasattr(self.task, "ports"):
            raise ConfigError(f"task must be one such as tfpipe.Summarize(vocab), not {self.task!r:.60}.")
        check_integer("batch_size", self.batch_size, 1)
        check_integer("seed", self.seed, 0, 2**63 - 1)
        check_choice("batching", self.batching, ("window", "bucket"))
        check_integer("world_size", self.world_size, 1)
        check_integer("rank", self.rank, 0, self.world_size - 1)
        if self.epochs is not None:
            check_integer("epochs", self.epochs, 1)
        if self.batch_size % self.world_size:
            raise ConfigError(f"world_size ({self.world_size}) must divide batch_size ({self.batch_size}).")
        if self.boundaries is not None:
            object.__setattr__(self, "boundaries", padding.check_boundaries(self.boundaries, self.task))
        if self.steps_per_epoch == 0:
            raise ConfigError(
                f"{len(self._records):,} records fill no batch of {self.batch_size:,}"
                f"{' within a bucket' * (self.batching == 'bucket')}.\n"
                "Lower batch_size, or turn drop_remainder off."
            )

    @cached_property
    @without_autograph
    def steps_per_epoch(self) -> int:
        """The number of batches in an epoch."""
        groups = [len(self._records)]
        if self.batching == "bucket" and self.shuffle:
            lengths = self._records.windows().map(
                lambda raw: self.task.encode(raw)[self.task.axes[0].lengths]
            )
            groups = bucketing.bucket_sizes(np.concatenate(list(lengths.as_numpy_iterator())), self._buckets)
        round_up = 0 if self.drop_remainder else self.batch_size - 1
        return sum(int((size + round_up) // self.batch_size) for size in groups)

    @property
    def skipped(self) -> int:
        """The number of records that the task cannot use. Bad ones are in `source.skipped`."""
        return self._records.skipped

    @without_autograph
    def dataset(self, start_batch: int | None = None, as_supervised: bool = False) -> tf.data.Dataset:
        """Batches, as flat dicts. Each iteration of the same dataset moves on to the next epochs.

        Args:
            start_batch: Makes every iteration start at this batch instead, counted across epochs.
            as_supervised: Gives `(x, y, sample_weight)`: the other keys, the target, and its mask.
        """
        if start_batch is not None:
            check_integer("start_batch", start_batch, 0, _FOREVER)
        first_epoch, first_batch = divmod(start_batch or 0, self.steps_per_epoch)
        epochs = self._advancing_epochs() if start_batch is None else self._epochs_from(0).skip(first_epoch)

        if self.batching == "window":
            first_window, skip = divmod(first_batch, self._order.window_size // self.batch_size)
            windows = epochs.enumerate().flat_map(
                lambda nth, epoch: self._order.windows(epoch, tf.cast(nth == 0, tf.int64) * first_window)
            )
            batches = self._window_batches(windows).skip(skip)
        else:
            batches = epochs.flat_map(self._bucket_batches).skip(first_batch)

        if self.boundaries is not None or self.world_size > 1:
            batches = batches.map(self._fix_shapes, name="fix_shapes")
        elif self.drop_remainder:
            batches = batches.map(lambda batch: padding.declare_rows(batch, self.batch_size))
        if as_supervised:
            batches = batches.map(self._as_supervised, name="as_supervised")
        length = tf.data.INFINITE_CARDINALITY
        if self.epochs is not None:
            length = max(0, self.epochs * self.steps_per_epoch - (start_batch or 0))
        batches = batches.apply(tf.data.experimental.assert_cardinality(length))
        return batches.prefetch(tf.data.AUTOTUNE, name="prefetch").with_options(_options())

    @without_autograph
    def examples(self) -> tf.data.Dataset:
        """Encoded records in the loader's order, for `bucket_and_pad`, which has its own batch settings."""
        if self.world_size > 1:
            raise ConfigError(
                "Ranks take slices of batches, so examples() needs world_size=1. Use dataset()."
            )
        examples = self._examples(self._advancing_epochs().flat_map(self._order.windows))
        return examples.with_options(_options())

    @cached_property
    def _records(self) -> Source:
        return self.task.select([self.source], self.keep_text)[0]

    @cached_property
    def _order(self) -> Order:
        batches = max(_MIN_WINDOW_BATCHES, -(-_MIN_WINDOW_RECORDS // self.batch_size))
        return Order(len(self._records), batches * self.batch_size, self.shuffle, self.seed)

    @property
    def _buckets(self) -> Sequence[int]:
        return self.boundaries or bucketing.default_buckets(self.task)

    def _epochs_from(self, first: tf.Tensor | int) -> tf.data.Dataset:
        return tf.data.Dataset.range(first, first + (self.epochs or _FOREVER))

    def _advancing_epochs(self) -> tf.data.Dataset:
        # An iterator, unlike a variable, counts atomically and is not mirrored by a strategy.
        iterations = iter(tf.data.Dataset.counter())
        once = tf.data.Dataset.range(1)
        return once.flat_map(lambda _: self._epochs_from(iterations.get_next() * (self.epochs or 1)))

    def _encode(self, window: Window) -> Tensors:
        tensors = self.task.encode(self._records.gather(window.records))
        return {name: value for name, value in tensors.items() if self.keep_text or value.dtype != tf.string}

    def _window_batches(self, windows: tf.data.Dataset) -> tf.data.Dataset:
        def encode_and_sort(window: Window) -> Tensors:
            tensors, rows = self._encode(window), window.rows
            if self.shuffle:
                with tf.name_scope("sort"):
                    batch_order = self._order.batch_order(window, tf.size(rows) // self.batch_size)
                    rows = windowing.group_by_length(rows, tensors, self.task, self.batch_size, batch_order)
                    tensors = windowing.take_rows(tensors, rows)
            return padding.with_example_mask(tensors, self.task)

        return windows.map(encode_and_sort, _parallel_windows(), name="encode").flat_map(
            lambda window: windowing.into_batches(window, self.task, self.batch_size, self.drop_remainder),
            name="batch",
        )

    def _examples(self, windows: tf.data.Dataset) -> tf.data.Dataset:
        def encode(window: Window) -> Tensors:
            return windowing.take_rows(self._encode(window), window.rows)

        return windows.map(encode, _parallel_windows(), name="encode").flat_map(
            lambda window: windowing.into_examples(window, self.task), name="unbatch"
        )

    def _bucket_batches(self, epoch: tf.Tensor) -> tf.data.Dataset:
        examples = self._examples(self._order.windows(epoch))
        if self.shuffle:
            return bucketing.bucketed(
                examples, self.task, self.batch_size, self._buckets, self.drop_remainder
            )
        return bucketing.padded(examples, self.task, self.batch_size, self.drop_remainder)

    def _fix_shapes(self, batch: Tensors) -> Tensors:
        if self.boundaries is not None:
            batch = padding.pad_to_boundaries(batch, self.task, self.boundaries)
        share = self.batch_size // self.world_size
        rows = slice(self.rank * share, (self.rank + 1) * share)
        return {
            name: value[rows] for name, value in padding.fill_rows(batch, self.task, self.batch_size).items()
        }

    def _as_supervised(self, batch: Tensors) -> tuple[Tensors, tf.Tensor, tf.Tensor]:
        target, weights = self.task.supervision
        inputs = {name: value for name, value in batch.items() if name not in (target, weights)}
        return inputs, batch[target], batch[weights]


def _parallel_windows() -> int:
    return min(os.cpu_count() or 1, _MAX_PARALLEL_WINDOWS)


def _options() -> tf.data.Options:
    options = tf.data.Options()
    options.deterministic = True
    # Keras makes iterators that it never reads. Started early, each would use up an epoch.
    options.experimental_warm_start = False
    return options
