"""Megatron's samplers: which samples of a dataset each rank takes in each step."""

import threading
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfpipe.data.seeds import key, permute
from tfpipe.data.source import Source
from tfpipe.loader.order import Numbering, Sampler, Window
from tfpipe.loader.settings import LoaderSettings
from tfpipe.megatron.table import stored_integers

_HELD_PERMUTATION = 2**16
_DRAWN_AT_ONCE = 2**16
_WIDE_PERMUTATION = (2**32 - 1) // 20  # From here on PyTorch draws 64 bits, and swaps backwards.
_permuting = threading.Lock()


@dataclass(frozen=True)
class MegatronSampler(Sampler):
    """A `Numbering` of `records`. A rank's rows of a step are its micro batches, one after another.

    Attributes:
        kind: "single" takes them in order. "cyclic" and "batch" shuffle each pass.
        micro_batch_size: By default a rank's whole step.
        data_sharding: With "cyclic", whether each rank shuffles a share of its own.
        cache: Where tables are kept, if not in the usual cache.
    """

    records: Source
    kind: str
    micro_batch_size: int | None
    data_sharding: bool
    cache: Path | None
    settings: LoaderSettings
    window_batches: int = 1

    @property
    def steps(self) -> int:
        size = self.settings.batch_size or 1
        if self.kind == "cyclic":  # Its passes may end within a step.
            return len(self.records) // size or int(self._cycle > 0)
        return len(self.records) // size if self.settings.drop_remainder else -(-len(self.records) // size)

    @property
    def num_windows(self) -> int:
        return -(-self.steps // self.window_batches)

    @property
    def fingerprint(self) -> dict[str, object]:
        """What decides the samples of a step, over all ranks."""
        cycle = {"pass": self._cycle, "of": self._shuffled}
        sizes = {"single": {}, "batch": {"pass": len(self.records)}, "cyclic": cycle}
        epochs = {"epochs": self.records.digest()} if self.records.holds == "tokens" else {}
        return {"Megatron's": self.kind, **epochs, **sizes[self.kind]}

    def numbering(self, window_batches: int) -> Numbering:
        return replace(self, window_batches=window_batches)

    def window(self, epoch: tf.Tensor, number: tf.Tensor) -> Window:
        settings, size = self.settings, len(self.records)
        ranks, batch_size, micro = settings.world_size, settings.batch_size or 1, self._micro
        first = number * self.window_batches
        steps = tf.range(first, tf.minimum(first + self.window_batches, self.steps))[:, None]
        rows = np.arange(batch_size // ranks)
        if self.kind == "single":
            in_step = rows // micro * micro * ranks + settings.rank * micro + rows % micro
        else:
            in_step = rows * ranks + settings.rank
        places = steps * batch_size + in_step  # [steps, rows]
        is_there = (places < size) | (self.kind == "cyclic")
        ends = tf.cumsum(tf.math.count_nonzero(is_there, 1, dtype=tf.int32))
        return Window(self._records_at(places[is_there], epoch), ends)

    @property
    def _micro(self) -> int:
        return self.micro_batch_size or (self.settings.batch_size or 1) // self.settings.world_size

    @property
    def _cycle(self) -> int:
        """The samples in a cyclic pass."""
        return len(self.records) - len(self.records) % (self._micro * self.settings.world_size)

    @property
    def _shuffled(self) -> int:
        """The samples that a cyclic pass is drawn from, over all ranks."""
        return self._cycle if self.data_sharding else len(self.records) // self._micro * self._micro

    def _records_at(self, places: tf.Tensor, epoch: tf.Tensor) -> tf.Tensor:
        settings, size, zeros = self.settings, len(self.records), tf.zeros_like(places)
        if self.kind == "single":  # Megatron has no second pass, so that one's order is ours.
            return tf.where(
                epoch == 0, places, permute(places, zeros + size, key(settings.seed, zeros + epoch))
            )
        if self.kind == "batch":
            return self._permuted(places, size, zeros + settings.seed + epoch)
        places += epoch * self.steps * (settings.batch_size or 1)
        passes, places, share = (
            places // self._cycle,
            places % self._cycle,
            self._cycle // settings.world_size,
        )
        if self.data_sharding:
            return settings.rank * share + self._permuted(places // settings.world_size, share, passes)
        return self._permuted(places, self._shuffled, passes)

    def _permuted(self, places: tf.Tensor, size: int, seeds: tf.Tensor) -> tf.Tensor:
        def look_up(places: np.ndarray, seeds: np.ndarray) -> np.ndarray:
            found = np.empty_like(places)
            with _permuting:
                for seed in np.unique(seeds).tolist():
                    found[seeds == seed] = _permutation(size, seed, cache)[places[seeds == seed]]
            return found

        cache = self.cache  # The graph keeps the function, which must not keep the data.
        return tf.ensure_shape(tf.numpy_function(look_up, [places, seeds], tf.int64), [None])


@lru_cache(maxsize=16)
def _permutation(size: int, seed: int, cache: Path | None) -> np.ndarray:
    if size <= _HELD_PERMUTATION:
        return randperm(size, seed)
    return np.memmap(
        stored_integers(("randperm", size, seed), lambda: [randperm(size, seed)], cache), "<i8", "r"
    )


def randperm(size: int, seed: int) -> np.ndarray:
    """What `torch.randperm` gives on a CPU: a Fisher-Yates shuffle, from a Mersenne Twister."""
    chance, order = np.random.RandomState(seed % 2**32), np.arange(size)
    values = order.data  # Far quicker than an array, one item at a time.
    for start in range(0, size, _DRAWN_AT_ONCE):
        places = np.arange(start, min(size, start + _DRAWN_AT_ONCE), dtype=np.uint64)
        if size < _WIDE_PERMUTATION:
            others = places + chance.randint(2**32, size=len(places), dtype=np.uint32) % (size - places)
        else:
            others = chance.randint(2**64, size=len(places), dtype=np.uint64) % (places + 1)
        for place, other in zip(places.tolist(), others.tolist(), strict=True):
            values[place], values[other] = values[other], values[place]
    return order
