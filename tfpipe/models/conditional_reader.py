import keras

from tfpipe.layers.conditional_encoder import ConditionalEncoder
from tfpipe.models.reader import ChoiceReader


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
