"""Windows encoded by the workers of a tf.data service, in the order that they have without it.

The service gives windows as they come, loses those that a dying worker holds, and then waits for ever. So its
stream is merged with a clock's ticks and put back in order here, and what does not come is encoded locally.
"""

import re
import socket
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import tensorflow as tf

from tfpipe.core.errors import ConfigError, DataWarning
from tfpipe.data.stream import dataset_options
from tfpipe.loader.order import Encoded

_PATIENCE_SECONDS = 20
_MAX_WAITING_WINDOWS = 128
_MOST_WINDOWS = 2**40
_TICK = -1


class _Queue(NamedTuple):
    next: tf.Tensor  # The number of the window that is due.
    numbers: tf.Tensor  # [waiting]: those that came early,
    packed: tf.Tensor  # [waiting]: and their content.
    seconds_waited: tf.Tensor  # For the one that is due.


def host_and_port(address: str) -> tuple[str, int]:
    match = re.fullmatch(r"(?:grpc://)?\[?([^/\s\]]+)\]?:(\d{1,5})", str(address))
    if not match or int(match[2]) > 65_535:
        raise ConfigError(f"A service's address is HOST:PORT, not {address!r}.")
    return match[1], int(match[2])


def is_listening(address: str) -> bool:
    """TensorFlow would wait for a dispatcher without end, and cannot be interrupted."""
    try:
        socket.create_connection(host_and_port(address), timeout=5).close()
    except OSError:
        return False
    return True


def require_dispatcher(address: str) -> None:
    if not is_listening(address):
        fix = "On a private network, start one with `tfpipe service dispatcher --open-to-network`."
        raise ConfigError(f"No dispatcher answers at {address}.\n{fix}")


def map_on_workers(
    address: str, encode: Callable[[Any], Encoded], raw_windows: tf.data.Dataset
) -> tf.data.Dataset:
    """`raw_windows.map(encode)`, with the work done elsewhere.

    The service deals out the windows' numbers. Each worker goes through all of them, and encodes those
    that it is dealt. They are gone through here too, to know their end, and to encode what is lost.
    """
    spec = raw_windows.map(encode).element_spec
    is_up = tf.ensure_shape(tf.numpy_function(lambda: is_listening(address), [], tf.bool), [])

    def from_workers(_: tf.Tensor) -> tf.data.Dataset:
        service = tf.data.experimental.service
        packed = _dealt(raw_windows).map(lambda number, raw: (number, _pack(encode(raw))))
        with _without_options_warning():
            return packed.apply(
                service.distribute(service.ShardingPolicy.DYNAMIC, address, max_outstanding_requests=4)
            )

    def stream(is_clock: tf.Tensor) -> tf.data.Dataset:
        workers = tf.data.Dataset.range(tf.cast(is_up & ~is_clock, tf.int64)).flat_map(from_workers)
        return workers.concatenate(_ticks().take(-tf.cast(is_clock, tf.int64)))

    def receive(has_warned: tf.Tensor, raw: Any) -> tuple[tf.Tensor, Encoded]:
        packed = in_order.get_next()
        is_lost = packed == ""
        warn = partial(tf.numpy_function, partial(_warn, address), [], tf.bool)
        has_warned = tf.cond(is_lost & ~has_warned, lambda: tf.reshape(warn(), []), lambda: has_warned)
        return has_warned, tf.cond(is_lost, lambda: _as_tensors(encode(raw)), lambda: _unpack(packed, spec))

    arrivals = tf.data.Dataset.from_tensor_slices([False, True]).interleave(
        stream, 2, 1, 2, deterministic=False
    )
    silence = tf.where(is_up, 0, _PATIENCE_SECONDS)
    empty = _Queue(tf.zeros([], tf.int64), tf.zeros([0], tf.int64), tf.zeros([0], tf.string), silence)
    released = arrivals.scan(empty, lambda queue, arrival: _release(queue, *arrival)).unbatch()
    # Only deleting an iterator cancels a reader that waits for a dead worker, so these get their own.
    with _without_options_warning():
        in_order = iter(released.with_options(dataset_options()))
    return raw_windows.scan(False, receive)


def _dealt(raw_windows: tf.data.Dataset) -> tf.data.Dataset:
    """On a worker: the raw windows that it is dealt, with their numbers."""
    numbers = tf.data.Dataset.range(_MOST_WINDOWS)
    gaps = numbers.scan(tf.constant(-1, tf.int64), lambda last, number: (number, number - last))
    is_dealt = gaps.flat_map(lambda gap: tf.data.Dataset.from_tensor_slices(tf.range(gap) == gap - 1))
    # The service deals out every outermost dataset. Any element of this one will do, to start the windows.
    everything = tf.data.Dataset.range(_MOST_WINDOWS).take(1).flat_map(lambda _: raw_windows.enumerate())
    dealt = tf.data.Dataset.zip(is_dealt, everything).filter(lambda is_dealt, _: is_dealt)
    return dealt.map(lambda _, numbered: numbered)


@contextmanager
def _without_options_warning() -> Iterator[None]:
    """TensorFlow warns that Python cannot read a dataset's options inside a graph. Nothing here needs to."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "To make it possible to preserve")
        yield


def _ticks() -> tf.data.Dataset:
    ticks = tf.data.Dataset.from_tensors((tf.constant(_TICK, tf.int64), "")).repeat()
    slowed = tf.raw_ops.SleepDataset(
        input_dataset=tf.data.experimental.to_variant(ticks),
        sleep_microseconds=1_000_000,
        output_types=[tf.int64, tf.string],
        output_shapes=[[], []],
    )
    return tf.data.experimental.from_variant(slowed, ticks.element_spec)


def _release(queue: _Queue, number: tf.Tensor, packed: tf.Tensor) -> tuple[_Queue, tf.Tensor]:
    """Takes in a window or a tick, and lets out the windows that are due: as "" if they are given up."""
    is_wanted = tf.cast(number >= queue.next, tf.int32)
    numbers = tf.concat([queue.numbers, number[None][:is_wanted]], 0)
    waiting = tf.concat([queue.packed, packed[None][:is_wanted]], 0)
    waited = queue.seconds_waited + tf.cast(number == _TICK, tf.int32)

    # Giving up skips to the first window that has come, or if none has, a long way.
    gives_up = (waited > _PATIENCE_SECONDS) | (tf.size(numbers) > _MAX_WAITING_WINDOWS)
    start = tf.where(
        gives_up, tf.minimum(tf.reduce_min(numbers), queue.next + _MAX_WAITING_WINDOWS), queue.next
    )
    end = start + tf.math.count_nonzero(tf.sort(numbers) == start + tf.range(tf.size(numbers, tf.int64)))
    is_due = numbers < end
    waited = tf.where(tf.reduce_any(is_due), 0, waited)
    released = tf.tensor_scatter_nd_update(
        tf.fill([end - queue.next], ""), numbers[is_due][:, None] - queue.next, waiting[is_due]
    )
    return _Queue(end, numbers[~is_due], waiting[~is_due], waited), released


def _as_tensors(window: Encoded) -> Encoded:
    return tf.nest.map_structure(tf.convert_to_tensor, window)


def _pack(window: Encoded) -> tf.Tensor:
    return tf.io.serialize_tensor(tf.stack([*map(tf.io.serialize_tensor, tf.nest.flatten(window))]))


def _unpack(packed: tf.Tensor, spec: Encoded) -> Encoded:
    parts = tf.io.parse_tensor(packed, tf.string)
    tensors = [
        tf.ensure_shape(tf.io.parse_tensor(parts[index], part.dtype), part.shape)
        for index, part in enumerate(tf.nest.flatten(spec))
    ]
    return tf.nest.pack_sequence_as(spec, tensors)


def _warn(address: str) -> bool:
    message = (
        f"The service at {address} did not deliver some records. They are encoded here, and none is lost. "
        "Check its dispatcher and its workers."
    )
    warnings.warn(message, DataWarning, stacklevel=1)
    return True
