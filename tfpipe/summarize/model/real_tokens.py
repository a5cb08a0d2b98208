from keras import ops

from tfpipe.training.layers.backend import ID_DTYPE, Tensor, needs_static_shapes


class RealTokens:
    """Picks the N real tokens out of a batch by its [B, T] mask, and puts their results back.

    Where shapes must be static, N is B·T: the padding is worked on too, and its results are dropped.
    """

    def __init__(self, mask: Tensor) -> None:
        is_picked = ops.reshape(ops.ones_like(mask) if needs_static_shapes() else mask, (-1,))  # [B·T]
        numbers = ops.cumsum(ops.cast(is_picked, ID_DTYPE))  # From 1.
        places = numbers - 1 if needs_static_shapes() else ops.cast(ops.nonzero(is_picked)[0], ID_DTYPE)
        num_rows, num_steps = (ops.cast(size, ID_DTYPE) for size in ops.shape(mask))
        self._rows = places // num_steps  # [N]
        self._in_steps = places % num_steps * num_rows + self._rows  # [N]: the same, in [T·B]
        self._numbers = ops.where(mask, ops.reshape(numbers, ops.shape(mask)), 0)  # [B, T]

    def from_rows(self, values: Tensor) -> Tensor:
        """[B, ...] → [N, ...]"""
        return ops.take(values, self._rows, 0)

    def from_steps(self, values: Tensor) -> Tensor:
        """[T, B, ...] → [N, ...]"""
        return ops.take(ops.reshape(values, (-1, *ops.shape(values)[2:])), self._in_steps, 0)

    def padded(self, values: Tensor) -> Tensor:
        """[N, ...] → [B, T, ...], with 0 on padding."""
        after_zeros = ops.pad(values, [[1, 0], *[[0, 0]] * (len(values.shape) - 1)])
        return ops.take(after_zeros, self._numbers, 0)
