import keras

from tfpipe.layers.backend import Tensor
from tfpipe.models.model import Batch
from tfpipe.models.reader import ChoiceReader, masked_mean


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
