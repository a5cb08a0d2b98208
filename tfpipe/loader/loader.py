"""The public face of `pipeline.py`."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any, NoReturn

import numpy as np
import tensorflow as tf

import tfpipe
from tfpipe.core.checks import Natural, check, checked, whole
from tfpipe.core.errors import ConfigError, DataError, DataWarning
from tfpipe.core.processes import rank_and_world_size, require_one_reader
from tfpipe.data.alarms import explained
from tfpipe.data.blend import described, parts_of
from tfpipe.data.selection import unusable_in
from tfpipe.data.source import BLOCK_SIZE
from tfpipe.data.stream import Stream, dataset_options, without_autograph
from tfpipe.data.task import as_task
from tfpipe.loader import arrays, pipeline
from tfpipe.loader.arrays import Arrays
from tfpipe.loader.cursor import Cursor
from tfpipe.loader.order import ORDER_VERSION, STREAM_ORDER_VERSION, Sampler, Start
from tfpipe.loader.plans.buckets import Unbatcher
from tfpipe.loader.plans.plan import FOREVER, choose_plan
from tfpipe.loader.service import require_dispatcher
from tfpipe.loader.settings import LoaderSettings
from tfpipe.loader.state import Place, load_state, state_of


class Loader(LoaderSettings):
    """Orders, encodes, batches and prefetches. Batch k depends only on the data, the settings and k.

    Example:
        ```python
        loader = tfpipe.Loader(tfpipe.read("data/train_*.bin"), task, batch_size=16)
        model.fit(loader.dataset(), epochs=3)
        for batch in loader: ...  # The same batches, as NumPy arrays.
        ```

    Args:
        source: The records: a `Stream`, a `Source`, or a Dataset that `tfpipe.stream` takes.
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
        rank: Which of `world_size` equal slices of each batch to give. It must be given if there are several.
        world_size: The number of processes that share each batch. It must be given under a launcher that
            starts several, such as torchrun.
        sharding: With "batch", every rank gets its slice of one global batch. With "files", each
            reads only its own part of the data, which is faster but ties the order to `world_size`.
        service: The HOST:PORT of a tf.data service's dispatcher, whose workers then do the encoding.
        keep_text: Adds the task's string ports, which XLA and `MirroredStrategy` cannot take.
        parallel_calls: The windows that are encoded at once. By default one for each core, up to 8.

    Raises:
        ConfigError: If a setting is impossible, or does not fit another, the task or the data.
        DataError: If the data has no record that the task can use.
    """

    source: Any
    first_batch = 0  # Where a configuration starts the run,
    train_iters: int | None = None  # and where it ends it.

    @without_autograph
    def __init__(
        self,
        source: Any,
        task: Any,
        *,
        batch_size: int | None = None,
        max_tokens: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        epochs: int | None = 1,
        batching: str = "window",
        boundaries: Sequence[int] | None = None,
        drop_remainder: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        sharding: str = "batch",
        service: str | None = None,
        keep_text: bool = False,
        parallel_calls: int | None = None,
    ) -> None:
        require_one_reader()
        rank, world_size = rank_and_world_size(rank, world_size)
        if isinstance(source, tf.data.Dataset):
            source = tfpipe.stream(source)  # Only the public function knows which fields to look for.
        if not isinstance(source, Stream):
            raise ConfigError(
                'source must be tfpipe.stream(paths), tfpipe.read(paths), corpus["train"] or a Dataset, '
                f"not {source!r:.60}."
            )
        self.source, self.task, self._task = source, task, as_task(task)
        settings = LoaderSettings(
            batch_size=batch_size,
            max_tokens=max_tokens,
            shuffle=shuffle,
            seed=seed,
            epochs=epochs,
            batching=batching,
            boundaries=boundaries,
            drop_remainder=drop_remainder,
            rank=rank,
            world_size=world_size,
            sharding=sharding,
            service=service,
            keep_text=keep_text,
            parallel_calls=parallel_calls,
        )
        if world_size > 1:
            self.source.require_repeatable("ranks")
        if service is not None:
            self.source.require_repeatable("a service")
            self.source.make_portable()
        if keep_text and not any(port.dtype == "string" for port in task.ports):
            warnings.warn(f"{type(task).__name__} has no text for keep_text.", DataWarning, stacklevel=3)
        self._plan = choose_plan(self.source, self._task, settings, self._sampler_for(settings))
        if service is not None:
            for part in self._plan.parts:  # The task may have added Python of its own.
                part.make_portable()
            require_dispatcher(service)
        super().__init__(**vars(self._plan.settings))  # The plan has settled what the task decides.
        self._cursor = Cursor()

    @property
    def steps_per_epoch(self) -> int | None:
        """The number of batches in an epoch. None for a stream."""
        return self._plan.order.steps

    @property
    def window_batches(self) -> int:
        """The number of batches that are encoded together."""
        return self._plan.order.window_batches

    @property
    def usable(self) -> list[Any]:
        """What the task has selected to make its rows of, for each source of a blend."""
        return list(self._plan.parts)

    @property
    def skipped(self) -> int:
        """The number of records that the task cannot use; of a stream, those met so far in one pass.

        Bad ones are in `source.skipped`.
        """
        if self._plan.order.steps is None:
            return sum(map(unusable_in, self.usable))
        if self._plan.layout.is_fixed:  # Its rows are not the source's records.
            return sum(part.skipped for part in self.usable)
        return len(self.source) - sum(map(len, self.usable))

    @property
    def order_start(self) -> int:
        """The number of the batch that starts its first pass. It is 0 until `start_new_order` moves it."""
        return self._plan.order_start

    @checked
    def start_new_order(self, batch: Annotated[int, whole(0, FOREVER)]) -> None:
        """Makes a batch the first of a new pass over the data, in a new order. `Resume` calls it for you.

        Args:
            batch: Its number. Earlier batches can no longer be asked for.
        """
        self._plan.start_new_order(batch)
        self._cursor = Cursor()

    @checked
    def state_dict(self, batches: Natural | None = None) -> dict[str, Any]:
        """Gives the place after the latest batch of a loop over the loader.

        Example:
            ```python
            for batch in loader:
                train_on(batch)
                state = loader.state_dict()
            ```

        Args:
            batches: Gives the place after this many instead, counted from the run's start. Use it if the
                batches come from `dataset()`, or are fetched ahead of training.

        Returns:
            JSON values, with none of the data's text.

        Raises:
            ConfigError: If the batches came from `dataset()`, and `batches` is None or too low.
        """
        return state_of(self.place(self._first(self._cursor.trained(batches))), self.fingerprint)

    def load_state_dict(self, state: Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> None:
        """Makes loops and datasets go on from a place, until one of them has been read to its end.

        Args:
            state: What `state_dict` gave. With `sharding="files"` it is this rank's own, or the list of all
                ranks', which another `world_size` needs.

        Raises:
            ConfigError: If it is of other data or settings, or of another rank.
        """
        self._cursor = Cursor(load_state(state, self._plan, self.fingerprint))

    def place(self, batches: int) -> Place:
        """The part of `state_dict` that a checkpoint holds, since that compares fingerprints itself."""
        return Place.after(batches, self._plan)

    def restore(self, place: Place) -> None:
        """Lets `start_batch` seek that place."""
        place.restore(self._plan)
        self._cursor = Cursor()

    def share_bookmarks(self, other: "Loader") -> None:
        """For two loaders of one stream whose tasks take the same records into each batch."""
        self._plan.share_bookmarks(other._plan)

    def warn_of_skipped(self) -> None:
        """Counts the records that a stream has left out so far. A loop does so at its end."""
        for part in self._plan.parts:
            part.warn_of_skipped()

    @cached_property
    def fingerprint(self) -> dict[str, Any]:
        """All that decides the global batches, by name, as JSON values."""
        self.source.require_repeatable("a resumed run")
        parts, schedule = parts_of(self.source)
        remarks: set[str] = set()
        with suppress(DataError):  # Damaged text is reported if it is read: stored ids do without it.
            remarks = {self._task.remark(part) for part in parts}
        names = ["batch_size", "max_tokens", "shuffle", "seed", "batching", "drop_remainder", "sharding"]
        is_scattered = self._plan.layout.is_fixed and self._plan.order.steps  # Then windows do not count.
        sizes = {} if is_scattered else {"block": BLOCK_SIZE, "window": self.window_batches}
        return {
            "data": described(parts) + "".join(sorted(remarks)),
            "weights": schedule.shares,
            **self.task.fingerprint,
            **{name: np.asarray(getattr(self, name)).tolist() for name in (*names, "boundaries")},
            "world_size": self.world_size if self.sharding == "files" else None,
            "order": {"version": ORDER_VERSION if self._plan.order.steps else STREAM_ORDER_VERSION} | sizes,
        }

    @without_autograph
    def dataset(self, start_batch: int | None = None, as_supervised: bool = False) -> tf.data.Dataset:
        """Gives the batches to `model.fit`. Each iteration of the same dataset moves on to the next epochs.

        Args:
            start_batch: Makes every iteration start at this batch instead, counted across epochs.
            as_supervised: Gives `(x, y, sample_weight)`: the other keys, the target, and its mask times
                the records' weights.

        Returns:
            A `tf.data.Dataset` of flat dicts, with a tensor for each of the task's ports and each kept field.
        """
        is_a_rest = start_batch is None and bool(self._cursor.loaded)
        advances = start_batch is None and not (is_a_rest or self.first_batch)
        first_epoch = self._advancing_epoch() if advances else tf.data.Dataset.range(1)
        start = self._seek(first := self._first(start_batch))
        self._cursor.start(first, is_counted=False)
        batches = pipeline.batches(self._plan, first_epoch, start, as_supervised)
        if self.epochs is None or self.source.is_endless:
            batches = batches.apply(tf.data.experimental.assert_cardinality(tf.data.INFINITE_CARDINALITY))
        elif is_a_rest:
            batches = self._cursor.only_once(batches)
        elif self.steps_per_epoch:
            batches = batches.apply(tf.data.experimental.assert_cardinality(self._count_from(start)))
        return batches.with_options(dataset_options())

    @without_autograph
    def batches(self, start_batch: int | None = None) -> Iterator[Arrays]:
        """Gives the batches of a new `dataset(start_batch)` to a loop of your own.

        `for batch in loader` is the same without a start.

        Args:
            start_batch: The batch to start at, counted across epochs.

        Returns:
            An iterator of dicts of NumPy arrays.

        Raises:
            DataError: When it reaches a damaged record.
        """
        first = self._first(start_batch)
        return self._reporting(arrays.batches(self._plan, self._seek(first)), first)

    def __iter__(self) -> Iterator[Arrays]:
        """`batches()`. A loop starts at the first epoch or a loaded state, so for more give `epochs`."""
        return self.batches()

    def __len__(self) -> int:
        """The number of batches in a whole loop. A loaded state does not lower it, as trainers expect.

        Raises:
            TypeError: If the loader is endless, or is of a stream.
        """
        if self.epochs is None or self.source.is_endless:
            raise TypeError(
                "This loader never ends, so it has no length. Tell the trainer a number of steps."
            )
        if not self.steps_per_epoch:
            raise TypeError(
                "A loader of a stream has no length, since its records are not counted beforehand. "
                "Tell the trainer a number of steps, or use tfpipe.read."
            )
        return self._count_from(self._plan.seek(max(self.order_start, self.first_batch)))

    def __bool__(self) -> bool:
        """Or Python would ask for its length."""
        return True

    def __str__(self) -> str:
        """Keras quotes this when `fit` is given the loader itself."""
        return f"<a tfpipe.Loader of {self.source.name}. For Keras's fit, pass loader.dataset()>"

    def __reduce__(self) -> NoReturn:
        raise ConfigError(
            "A loader cannot be sent to another process.\n"
            "Make one in each process. It has its own threads, so give a DataLoader num_workers=0."
        )

    @without_autograph
    def examples(self) -> tf.data.Dataset:
        """Gives the encoded records one by one, in the loader's order, for steps of your own.

        Returns:
            A `tf.data.Dataset` for `bucket_and_pad`, which has its own batch settings.

        Raises:
            ConfigError: If `world_size` is above 1.
        """
        if self.world_size > 1:
            raise ConfigError(
                "Ranks take slices of batches, so examples() needs world_size=1. Use dataset()."
            )
        plan, settings = self._plan, replace(self._plan.settings, boundaries=None, drop_remainder=False)
        if self.drop_remainder and self.steps_per_epoch is None:  # A stream's order would drop it unread.
            plan = choose_plan(self.source, self._task, replace(plan.settings, drop_remainder=False))
        require_one_reader()
        start = plan.seek(plan.bookmarks.origin.batch if plan.bookmarks else plan.order_start)
        plan = replace(plan, settings=settings, batcher=Unbatcher(plan.layout))
        examples = pipeline.batches(plan, self._advancing_epoch(), start, as_supervised=False)
        return examples.with_options(dataset_options())

    def explaining_errors(self) -> AbstractContextManager[None]:
        """Turns TensorFlow's error for a damaged file into a `DataError` that names the record.

        Example:
            ```python
            with loader.explaining_errors():
                model.fit(loader.dataset(), shuffle=False)
            ```

        Returns:
            A context manager.
        """
        return explained(self._plan.order.alarms)

    def _sampler_for(self, settings: LoaderSettings) -> Sampler | None:
        """A subclass can put another order in the place of ours."""
        return None

    def _first(self, start_batch: int | None) -> int:
        """Returns the batch at which a new reader starts."""
        require_one_reader()
        bookmarks = self._plan.bookmarks
        least = bookmarks.origin.batch if bookmarks else self.order_start
        if start_batch is None:
            loaded = self._cursor.loaded
            return max(least, self.first_batch) if loaded is None else loaded
        return check("start_batch", start_batch, Annotated[int, whole(least, FOREVER)])

    def _seek(self, batch: int) -> Start:
        if batch > self.order_start:
            self.source.require_repeatable("a resumed run")
        return self._plan.seek(batch)

    def _count_from(self, start: Start) -> int:
        in_epochs = (self._plan.end_epoch - start.epoch) * (self.steps_per_epoch or 0)
        return max(0, in_epochs - start.unread - start.dropped)

    def _advancing_epoch(self) -> tf.data.Dataset:
        # An iterator, unlike a variable, counts atomically and is not mirrored by a strategy.
        iterations = iter(tf.data.Dataset.counter().with_options(dataset_options()))
        return tf.data.Dataset.range(1).map(lambda _: iterations.get_next() * (self.epochs or 1))

    def _reporting(self, batches: Iterator[Arrays], first: int) -> Iterator[Arrays]:
        self._cursor.start(first, is_counted=True)  # Some trainers make an iterator that they never read.
        with self.explaining_errors():
            for given, batch in enumerate(batches, first + 1):
                self._cursor.advance(given)
                yield batch
        self._cursor.end()
        self.warn_of_skipped()
