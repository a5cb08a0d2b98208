import keras
import tensorflow as tf

from tfpipe.layers.attention import LOG_ZERO
from tfpipe.layers.attentive_encoder import AttentiveEncoder
from tfpipe.layers.dense import dense
from tfpipe.models.model import Batch
from tfpipe.models.reader import Reader
from tfpipe.ports import EXAMPLE_MASK, Port, named
from tfpipe.tasks.multiple_choice import SPAN_PORTS, TEXT_PORTS
from tfpipe.text.vocab import NUM_SPECIALS


@keras.saving.register_keras_serializable("tfpipe")
class SpanReader(Reader):
    """The attentive encoder, question first, with start and end scores over the support.

    Example:
        model = tfpipe.models.SpanReader(len(task.vocab))
        model.compile("adam")
        model.fit(loader.dataset(), epochs=5)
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

    def call(self, batch: Batch, training: bool = False) -> dict[str, tf.Tensor]:
        self.check_batch(batch, training=False)
        texts = (
            self._marked(batch, "question", "support", training),
            self._marked(batch, "support", "question", training),
        )
        question, support = self.encoder(*texts)
        asked = tf.broadcast_to(question.summary[:, None], tf.shape(support.states))
        features = self.combine(tf.concat([support.states, asked, support.states * asked], -1))
        scores = tf.cast(self.ends(self.dropout(features, training=training)), tf.float32)  # [B, S, 2]
        starts, ends = (
            tf.nn.log_softmax(tf.where(texts[1][1], scores[..., end], LOG_ZERO)) for end in (0, 1)
        )
        return {"start_log_probs": starts, "end_log_probs": ends}

    def terms(self, batch: Batch, outputs: Batch) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        spans, is_span = batch["answer_spans"], batch["answer_mask"] > 0
        ends = outputs["start_log_probs"], outputs["end_log_probs"]
        log_probs = sum(tf.gather(ends[end], spans[..., end], batch_dims=1) for end in (0, 1))  # [B, A]
        likeliest = tf.stack([tf.argmax(scores, 1, tf.int32) for scores in ends], 1)  # [B, 2]
        is_right = tf.reduce_any(is_span & tf.reduce_all(spans == likeliest[:, None], 2), 1)
        loss = -tf.reduce_logsumexp(tf.where(is_span, log_probs, LOG_ZERO), 1)
        return {"loss": loss, "accuracy": tf.cast(is_right, tf.float32)}, tf.cast(
            batch[EXAMPLE_MASK.name], tf.float32
        )

    def _marked(self, batch: Batch, name: str, other: str, training: bool) -> tuple[tf.Tensor, tf.Tensor]:
        """Each embedding gains whether the other text has its word: the best clue to where to look."""
        embedded, live = self.embed(batch, name, training)
        is_shared = tf.reduce_any(batch[name][:, :, None] == batch[other][:, None], 2) & (
            batch[name] >= NUM_SPECIALS
        )
        marks = tf.pad(
            tf.cast(is_shared, embedded.dtype), [[0, 0], [0, tf.shape(live)[1] - tf.shape(is_shared)[1]]]
        )
        return tf.concat([embedded, marks[..., None]], -1), live
