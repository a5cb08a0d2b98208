from pathlib import Path
from typing import TYPE_CHECKING, Any

import keras
import numpy as np
from keras import ops

from tfpipe.core.checks import Positive, checked
from tfpipe.training.layers.backend import ID_DTYPE, Tensor
from tfpipe.training.layers.common import dense

if TYPE_CHECKING:
    from tfpipe.core.storage import PathLike
    from tfpipe.text.vocab import Vocab


@keras.saving.register_keras_serializable("tfpipe")
class NeuralVocab(keras.layers.Layer):
    """An embedding with rows from a file of word vectors, and trainable rows for the other ids. Use `load`.

    Example:
        ```python
        embedding = tfpipe.layers.NeuralVocab.load("glove.6B.50d.txt", task.vocab, freeze=True)
        model = tfpipe.models.AttentiveReader(len(task.vocab), embedding=embedding)
        ```

    Attributes:
        covered: The number of words that the file had.
        output_dim: The width of what it gives.
    """

    def __init__(
        self,
        input_dim: int,
        width: int,
        covered: int,
        *,
        freeze: bool = False,
        project_to: int | None = None,
        unit_length: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"name": "embedding"} | kwargs)
        self.input_dim, self.covered, self.output_dim = input_dim, covered, project_to or width
        self._options = {
            "width": width,
            "freeze": freeze,
            "project_to": project_to,
            "unit_length": unit_length,
        }
        # Two tables, so that no optimizer can move a frozen row, not even by decay.
        self.vectors = self.add_weight((covered, width), "zeros", trainable=not freeze, name="vectors")
        self.others = self.add_weight((input_dim - covered, width), "uniform", name="others")
        self.rows = self.add_weight((input_dim,), "zeros", ID_DTYPE, trainable=False, name="rows")
        if self.output_dim != width:
            self.projection = dense(width, self.output_dim, "projection", self.dtype_policy, use_bias=False)
        self.built = True

    @classmethod
    @checked
    def load(
        cls,
        path: "PathLike",
        vocab: "Vocab",
        *,
        freeze: bool = False,
        project_to: Positive | None = None,
        unit_length: bool = False,
        **kwargs: Any,
    ) -> "NeuralVocab":
        """Reads a GloVe or word2vec text file, which may be gzipped.

        Args:
            path: The file.
            vocab: The vocabulary whose ids are to be embedded.
            freeze: Keeps the file's vectors as they are.
            project_to: Adds a trainable projection to this width.
            unit_length: Scales what it gives to length 1.
            **kwargs: Those of any Keras layer, such as `dtype`.

        Returns:
            The layer, for a model's `embedding` argument.

        Raises:
            DataError: If a line is malformed, or the file has none of the words.
        """
        from tfpipe.files.vectors import read_vectors  # The models alone need none of its packages.

        found = read_vectors(Path(path).expanduser(), set(vocab.words))
        vectors, ids = np.stack(list(found.values())), list(map(vocab.word2id, found))
        options: dict[str, Any] = {"freeze": freeze, "project_to": project_to, "unit_length": unit_length}
        layer = cls(len(vocab), vectors.shape[1], len(ids), **options | kwargs)
        layer.vectors.assign(vectors)
        layer.rows.assign(np.argsort([*ids, *np.setdiff1d(np.arange(len(vocab)), ids)]))
        return layer

    @property
    def embeddings(self) -> Tensor:
        """[V, output_dim]"""
        return self(ops.arange(self.input_dim))

    def call(self, ids: Tensor) -> Tensor:
        rows = ops.take(self.rows, ids, 0)
        embedded = ops.where(
            rows[..., None] < self.covered,
            ops.take(self.vectors, ops.minimum(rows, self.covered - 1), 0),
            ops.take(self.others, ops.maximum(rows - self.covered, 0), 0),
        )
        if self.output_dim != self._options["width"]:
            embedded = self.projection(embedded)
        if self._options["unit_length"]:
            embedded = ops.normalize(ops.cast(embedded, "float32"), epsilon=1e-6)
        return ops.cast(embedded, self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "input_dim": self.input_dim, "covered": self.covered, **self._options}
