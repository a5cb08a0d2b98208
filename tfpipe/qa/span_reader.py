import keras
from keras import ops

from tfpipe.core.ports import EXAMPLE_MASK, NUM_SPECIALS, Port, named
from tfpipe.qa.layers import AttentiveEncoder
from tfpipe.qa.ports import SPAN_PORTS, TEXT_PORTS
from tfpipe.qa.reader import Reader
from tfpipe.training.layers.attention import LOG_ZERO
from tfpipe.training.layers.backend import Tensor
from tfpipe.training.layers.common import dense
from tfpipe.training.layers.rows import at_least_one_column, gather_in_rows
from tfpipe.training.model import Batch


@keras.saving.register_keras_serializable("tfpipe")
class SpanReader(Reader):
    """The attentive encoder, question first, with start and end scores over the support.

    It takes the arguments of `ChoiceReader`, apart from `whole_vocab`, and raises what that does. Called on a
    batch, it returns a dict with `start_log_probs` and `end_log_probs`, each of shape [batch, support].

    Example:
        ```python
        model = tfpipe.models.SpanReader(len(task.vocab))
        model.compile("adam")
        model.fit(loader.dataset(), epochs=5, shuffle=False)
        ```
    """

    needs = (*TEXT_PORTS, *named(SPAN_PORTS, "answer_spans", "answer_mask"), EXAMPLE_MASK)
    gives = (
        Port("start_log_probs", "float32", ("support",), "The log probability that the answer starts here"),
        Port("end_log_probs", "float32", ("support",), "The log probability that it ends here"),
    )

    def make_layers(self) -> None:
        width, dtype = 2 * self.hidden_dim, self.dtype_policy
        self.encoder = AttentiveEncoder(self.emb_dim + 1, self.hidden_dim, dtype)
        self.combine = dense(3 * width, self.hidden_dim, "combine", dtype, activation="relu")
        self.ends = dense(self.hidden_dim, 2, "ends", dtype, use_bias=False)

    def call(self, batch: Batch, training: bool = False) -> dict[str, Tensor]:
        self.check_batch(batch, training=False)
        batch = self.with_checked_ids(batch)
        texts = (
            self._marked(batch, "question", "support", training),
            self._marked(batch, "support", "question", training),
        )
        question, support = self.encoder(*texts)
        asked = ops.broadcast_to(question.summary[:, None], ops.shape(support.states))
        features = self.combine(ops.concatenate([support.states, asked, support.states * asked], -1))
        scores = ops.cast(self.ends(self.dropout(features, training=training)), "float32")  # [B, S, 2]
        starts, ends = (ops.log_softmax(ops.where(texts[1][1], scores[..., end], LOG_ZERO)) for end in (0, 1))
        return {"start_log_probs": starts, "end_log_probs": ends}

    def terms(self, batch: Batch, outputs: Batch) -> tuple[dict[str, Tensor], Tensor]:
        spans, is_span = batch["answer_spans"], batch["answer_mask"] > 0
        ends = outputs["start_log_probs"], outputs["end_log_probs"]
        log_probs = sum(gather_in_rows(ends[end], spans[..., end]) for end in (0, 1))  # [B, A]
        likeliest = ops.stack([ops.argmax(scores, 1) for scores in ends], 1)  # [B, 2]
        is_right = ops.any(is_span & ops.all(ops.equal(spans, likeliest[:, None]), 2), 1)
        loss = -ops.logsumexp(ops.where(is_span, log_probs, LOG_ZERO), 1)
        return {"loss": loss, "accuracy": ops.cast(is_right, "float32")}, ops.cast(
            batch[EXAMPLE_MASK.name], "float32"
        )

    def _marked(self, batch: Batch, name: str, other: str, training: bool) -> tuple[Tensor, Tensor]:
        """Each embedding gains whether the other text has its word: the best clue to where to look."""
        embedded, live = self.embed(batch, name, training)
        is_shared = ops.any(batch[name][:, :, None] == batch[other][:, None], 2) & (
            batch[name] >= NUM_SPECIALS
        )
        marks = at_least_one_column(ops.cast(is_shared, embedded.dtype))
        return ops.concatenate([embedded, marks[..., None]], -1), live
