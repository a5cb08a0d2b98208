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
from typing import NamedTuple

import tensorflow as tf

from tfpipe.errors import ConfigError, DataWarning
from tfpipe.loader.windowing import Encoded
from tfpipe.sources.source import dataset_options

_PATIENCE_SECONDS = 20
_MAX_WAITING_WINDOWS = 128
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
        raise ConfigError(f"No dispatcher answers at {address}.\nStart one with `tfpipe service dispatcher`.")


def windows_through(
    address: str, encode: Callable[[tf.Tensor], Encoded], first: tf.Tensor, stop: int
) -> tf.data.Dataset:
    """`Dataset.range(first, stop).map(encode)`, with the work done elsewhere."""
    windows = tf.data.Dataset.range(first, stop).map(lambda number: (number, encode(number)))
    spec = windows.element_spec[1]
    is_up = tf.ensure_shape(tf.numpy_function(lambda: is_listening(address), [], tf.bool), [])

    def from_workers(_: tf.Tensor) -> tf.data.Dataset:
        service = tf.data.experimental.service
        packed = windows.map(lambda number, window: (number, _pack(window)))
        with _without_options_warning():
            return packed.apply(
                service.distribute(service.ShardingPolicy.DYNAMIC, address, max_outstanding_requests=4)
            )

    def stream(is_clock: tf.Tensor) -> tf.data.Dataset:
        workers = tf.data.Dataset.range(tf.cast(is_up & ~is_clock, tf.int64)).flat_map(from_workers)
        return workers.concatenate(_ticks().take(-tf.cast(is_clock, tf.int64)))

    def receive(lost: tf.Tensor, due: tuple[tf.Tensor, tf.Tensor]) -> tuple[tf.Tensor, Encoded]:
        number, packed = due
        window = tf.cond(packed == "", lambda: encode(number), lambda: _unpack(packed, spec))
        total = lost + tf.where(packed == "", window.batch_ends[-1], 0)
        is_last = number == stop - 1
        report = partial(tf.numpy_function, partial(_report, address), [total, is_last], tf.int32)
        return tf.cond(
            (total > 0) & ((lost == 0) | is_last), lambda: tf.reshape(report(), []), lambda: total
        ), window

    arrivals = tf.data.Dataset.from_tensor_slices([False, True]).interleave(
        stream, 2, 1, 2, deterministic=False
    )
    # Only deleting an iterator cancels a reader that waits for a dead worker, so the epoch gets its own.
    with _without_options_warning():
        iterator = iter(arrivals.with_options(dataset_options()))
    arrivals = tf.data.Dataset.counter().map(lambda _: iterator.get_next())
    silence = tf.where(is_up, 0, _PATIENCE_SECONDS)
    empty = _Queue(first, tf.zeros([0], tf.int64), tf.zeros([0], tf.string), silence)
    return (
        arrivals.scan(empty, lambda queue, arrival: _release(queue, arrival[0], arrival[1], stop))
        .flat_map(lambda *released: tf.data.Dataset.from_tensor_slices(released))
        .take(stop - first)
        .scan(0, receive)
    )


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


def _release(
    queue: _Queue, number: tf.Tensor, packed: tf.Tensor, stop: int
) -> tuple[_Queue, tuple[tf.Tensor, tf.Tensor]]:
    """Takes in a window or a tick, and lets out the windows that are due: as "" if they are given up."""
    is_wanted = tf.cast(number >= queue.next, tf.int32)
    numbers = tf.concat([queue.numbers, number[None][:is_wanted]], 0)
    waiting = tf.concat([queue.packed, packed[None][:is_wanted]], 0)
    waited = queue.seconds_waited + tf.cast(number == _TICK, tf.int32)

    # Giving up skips to the first window that has come, or if none has, to the end.
    gives_up = (waited > _PATIENCE_SECONDS) | (tf.size(numbers) > _MAX_WAITING_WINDOWS)
    start = tf.where(gives_up, tf.minimum(tf.reduce_min(numbers), stop), queue.next)
    end = start + tf.math.count_nonzero(tf.sort(numbers) == start + tf.range(tf.size(numbers, tf.int64)))
    waited = tf.where(end > queue.next, 0, waited)
    is_due = numbers < end
    released = tf.tensor_scatter_nd_update(
        tf.fill([end - queue.next], ""), numbers[is_due][:, None] - queue.next, waiting[is_due]
    )
    return _Queue(end, numbers[~is_due], waiting[~is_due], waited), (tf.range(queue.next, end), released)


def _pack(window: Encoded) -> tf.Tensor:
    return tf.io.serialize_tensor(tf.stack([*map(tf.io.serialize_tensor, tf.nest.flatten(window))]))


def _unpack(packed: tf.Tensor, spec: Encoded) -> Encoded:
    parts = tf.io.parse_tensor(packed, tf.string)
    tensors = [
        tf.ensure_shape(tf.io.parse_tensor(parts[index], part.dtype), part.shape)
        for index, part in enumerate(tf.nest.flatten(spec))
    ]
    return tf.nest.pack_sequence_as(spec, tensors)


def _report(address: str, records: int, is_final: bool) -> int:
    """Called at an epoch's first loss, and at its end."""
    when = "in this epoch" if is_final else "so far"
    message = (
        f"The service at {address} did not deliver {records:,} records {when}. They are encoded here, and "
        "none is lost. Check its dispatcher and its workers."
    )
    warnings.warn(message, DataWarning, stacklevel=1)
    return records
