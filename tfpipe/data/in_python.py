"""Python that works on a stream's chunks as they pass."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfpipe.core.errors import ConfigError, Error
from tfpipe.data.alarms import PythonAlarm
from tfpipe.data.python_calls import called_by_the_graph
from tfpipe.data.records import Records, Specs, column_specs, columns_of, from_columns, to_columns
from tfpipe.data.stream import Epoch, Stream

Values = Mapping[str, Sequence[Any]]  # Each field of some records. Texts are bytes.


class PythonStream(Stream):
    """Makes other records of those of `parent`. `user` is what messages call it."""

    def __init__(self, parent: Stream, user: str, further_places: int = 0) -> None:
        self._follow(parent)
        self._parent, self._user, self._fault = parent, user, PythonAlarm()
        self.alarms, self.place_size = [*self.alarms, self._fault], parent.place_size + further_places

    @property
    def fingerprint(self) -> str:
        return self._parent.fingerprint

    def earliest(self, places: Sequence[Sequence[int]]) -> Sequence[int]:
        own = self._parent.earliest([place[: self._parent.place_size] for place in places])
        return *own, *[0] * (self.place_size - len(own))

    def make_portable(self) -> None:
        raise ConfigError(
            f"{self._user} tokenises this stream in Python, which a service's workers do not run.\n"
            "Leave the service out, and scale with ranks. Or give it tfpipe.read(...)."
        )

    def _start(self, epoch: Epoch) -> tuple[Epoch, tf.Tensor]:
        """Parts the place of the first chunk into the parent's epoch, and the numbers that are its own."""
        start = tf.cast(epoch.start, tf.int64)
        start = tf.pad(start, [[0, self.place_size - start.shape[0]]])
        return epoch._replace(start=start[: self._parent.place_size]), start[self._parent.place_size :]

    def _call(self, function: Callable[[Values], Values], records: Records, specs: Specs) -> Records:
        """Calls `function` from the graph. An error of ours reaches the user as it is."""
        is_list = {name: isinstance(records[name], tf.RaggedTensor) for name in sorted(records)}

        @called_by_the_graph()
        def call(*columns: Any) -> list[Any]:
            each, values = (column.tolist() for column in columns), {}
            for name in is_list:
                values[name] = items = next(each)
                if is_list[name]:
                    edges = itertools.pairwise(itertools.accumulate(next(each), initial=0))
                    values[name] = [items[start:end] for start, end in edges]
            try:
                return [b"", *to_columns(function(values), specs)]
            except Error as error:
                return [self._fault.note(error).encode(), *to_columns(dict.fromkeys(specs, ()), specs)]

        given = [tf.TensorSpec([], tf.string), *column_specs(specs)]
        results = tf.numpy_function(call, columns_of(records), [spec.dtype for spec in given])
        fault, *columns = (tf.ensure_shape(it, spec.shape) for it, spec in zip(results, given, strict=True))
        with tf.control_dependencies([self._fault.check(fault)]):
            return from_columns(list(map(tf.identity, columns)), specs)
