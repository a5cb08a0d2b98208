"""The softmax over the vocabulary, for training, which needs only a few of its values."""

from keras import ops

from tfpipe.training.layers.backend import Tensor, has_tensorflow_kernel
from tfpipe.training.layers.rows import gather_in_rows


@has_tensorflow_kernel
class Softmax:
    """The softmax over the vocabulary, from [N, H] features, a [H, V] kernel and a bias.

    Attributes:
        favourites: The [N] likeliest ids.
    """

    def __init__(self, features: Tensor, kernel: Tensor, bias: Tensor) -> None:
        self._logits = ops.cast(features @ kernel + bias, "float32")  # [N, V]
        self._log_sum = ops.logsumexp(self._logits, 1)
        self.favourites = ops.argmax(self._logits, 1)

    def probs_at(self, ids: Tensor) -> Tensor:
        """[N, k] → [N, k], with no gradient. An id beyond the vocabulary has 0."""
        is_known = ids < self._logits.shape[1]
        logits = gather_in_rows(self._logits, ops.where(is_known, ids, 0))
        return ops.stop_gradient(ops.where(is_known, ops.exp(logits - self._log_sum[:, None]), 0.0))

    def logits_at(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        """The [N] logits of `ids`, and what to subtract from any logit for its log probability."""
        return gather_in_rows(self._logits, ids[:, None])[:, 0], self._log_sum
