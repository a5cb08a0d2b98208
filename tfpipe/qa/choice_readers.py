"""The readers that choose among candidates."""

import keras
from keras import ops

from tfpipe.qa.layers import AttentiveEncoder, ConditionalEncoder, WordByWordAttention
from tfpipe.qa.reader import ChoiceReader, masked_mean
from tfpipe.training.layers.backend import Tensor
from tfpipe.training.model import Batch


@keras.saving.register_keras_serializable("tfpipe")
class BagOfWordsReader(ChoiceReader):
    """The baseline: a text is the mean of its embeddings.

    It takes the arguments of `ChoiceReader`, and returns and raises what that does.

    Example:
        ```python
        model = tfpipe.models.BagOfWordsReader(len(task.vocab))
        model.compile("adam")
        model.fit(loader.dataset(), epochs=5, shuffle=False)
        ```
    """

    def make_encoder(self) -> int:
        return self.emb_dim

    def summarise(self, batch: Batch, training: bool) -> tuple[Tensor, Tensor]:
        support, question = (
            masked_mean(*self.embed(batch, name, training)) for name in ("support", "question")
        )
        return support, question


@keras.saving.register_keras_serializable("tfpipe")
class ConditionalReader(ChoiceReader):
    """A bidirectional LSTM reads the support, and its final states start a second over the question.

    It takes the arguments of `ChoiceReader`, and returns and raises what that does.

    Example:
        ```python
        model = tfpipe.models.ConditionalReader(len(task.vocab))
        model.compile("adam")
        model.fit(loader.dataset(), epochs=5, shuffle=False)
        ```
    """

    def make_encoder(self) -> int:
        self.encoder = ConditionalEncoder(self.emb_dim, self.hidden_dim, self.dtype_policy)
        return 2 * self.hidden_dim


@keras.saving.register_keras_serializable("tfpipe")
class AttentiveReader(ChoiceReader):
    """The conditional reader, with attention that picks out what matters in each text, given the other.

    It takes the arguments of `ChoiceReader`, and returns and raises what that does.

    Example:
        ```python
        model = tfpipe.models.AttentiveReader(len(task.vocab))
        model.compile("adam")
        model.fit(loader.dataset(), epochs=5, shuffle=False)
        ```
    """

    def make_encoder(self) -> int:
        self.encoder = AttentiveEncoder(self.emb_dim, self.hidden_dim, self.dtype_policy)
        return 2 * self.hidden_dim


@keras.saving.register_keras_serializable("tfpipe")
class WordByWordReader(ChoiceReader):
    """The conditional reader, which attends to the support anew for each word of the question.

    It takes the arguments of `ChoiceReader`, and returns and raises what that does.

    Example:
        ```python
        model = tfpipe.models.WordByWordReader(len(task.vocab))
        model.compile("adam")
        model.fit(loader.dataset(), epochs=5, shuffle=False)
        ```
    """

    def make_encoder(self) -> int:
        shape = None, None, 2 * self.hidden_dim
        self.encoder = ConditionalEncoder(self.emb_dim, self.hidden_dim, self.dtype_policy)
        self.attention = WordByWordAttention(name="attention", dtype=self.dtype_policy)
        self.attention.build(shape, shape)
        return 2 * self.hidden_dim

    def summarise(self, batch: Batch, training: bool) -> tuple[Tensor, Tensor]:
        texts = [self.embed(batch, name, training) for name in ("support", "question")]
        support, question = self.encoder(*texts)
        read = self.attention(support.states, question.states, *(live for _, live in texts))
        return ops.tanh(read), question.summary
