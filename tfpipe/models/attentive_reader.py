import keras

from tfpipe.layers.attentive_encoder import AttentiveEncoder
from tfpipe.models.reader import ChoiceReader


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
