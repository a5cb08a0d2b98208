import keras
from keras import ops

from tfpipe.layers.backend import Tensor
from tfpipe.layers.conditional_encoder import ConditionalEncoder
from tfpipe.layers.word_by_word_attention import WordByWordAttention
from tfpipe.models.model import Batch
from tfpipe.models.reader import ChoiceReader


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
