"""The pointer-generator as it is usually written, on our model's weights, so that results compare."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import tensorflow as tf

import tfpipe
from tfpipe.models import PointerGenerator
from tfpipe.summarize.model.cues import word_cues

Batch = Mapping[str, tf.Tensor]
State = tuple[tf.Tensor, tf.Tensor, tf.Tensor]  # Hidden, cell, context.


def encode(model: PointerGenerator, batch: Batch) -> tuple[tuple[tf.Tensor, ...], State]:
    encoder, mask = model.encoder, batch["enc_padding_mask"]
    words = model.embedding(batch["enc_batch"])
    if model.cues:
        cues = word_cues(batch["enc_batch_extend_vocab"], batch["enc_shapes"], tf.float32)
        words = tf.concat([words, cues], 2)
    states, forward_h, forward_c, backward_h, backward_c = encoder.lstm(words, mask=mask > 0)
    hidden = encoder.reduce_hidden(tf.concat([forward_h, backward_h], 1))
    cell = encoder.reduce_cell(tf.concat([forward_c, backward_c], 1))
    unknown = tf.reduce_max(batch["art_oov_counts"])
    article = states, model.decoder.attention.key(states), mask, batch["enc_batch_extend_vocab"], unknown
    return (*article, *model.head.kernel_and_bias(model.embedding)), (
        hidden,
        cell,
        tf.zeros_like(states[:, 0]),
    )


def decode(
    model: PointerGenerator, article: tuple[tf.Tensor, ...], ids: tf.Tensor, state: State
) -> tuple[tf.Tensor, State]:
    """One step from the extended ids of the last words, with its whole extended distribution."""
    (states, keys, mask, extended, unknown, kernel, bias), (hidden, cell, context) = article, state
    decoder, head = model.decoder, model.head
    word = model.embedding(tf.where(ids < model.vocab_size, ids, model.unk_id))
    if model.cues:
        holds = tf.cast(extended == ids[:, None], tf.float32) * mask
        shares = tf.math.divide_no_nan(holds, tf.reduce_sum(holds, 1, keepdims=True))
        word += model.echo(tf.matmul(shares[:, None], states)[:, 0])
    x = decoder.merge(tf.concat([word, context], 1))
    _, (hidden, cell) = decoder.lstm(x, [hidden, cell])
    features = tf.tanh(keys + decoder.attention.query(tf.concat([cell, hidden], 1))[:, None])
    scores = tf.tensordot(features, tf.convert_to_tensor(decoder.attention.score_weights), 1)
    attention = tf.nn.softmax(scores + (mask - 1) * 1e9)
    context = tf.matmul(attention[:, None], states)[:, 0]
    p_gen = tf.sigmoid(head.switch(tf.concat([context, cell, hidden, x], 1)))
    vocab = tf.nn.softmax(tf.nn.bias_add(head.readout(tf.concat([hidden, context], 1)) @ kernel, bias))
    rows = tf.broadcast_to(tf.range(tf.shape(ids)[0])[:, None], tf.shape(attention))
    places = tf.stack([rows, tf.broadcast_to(extended, tf.shape(attention))], -1)
    probs = tf.tensor_scatter_nd_add(
        tf.pad(p_gen * vocab, [[0, 0], [0, unknown]]), places, (1 - p_gen) * attention
    )
    return probs, (hidden, cell, context)


def train_step(model: PointerGenerator, batch: Batch) -> tf.Tensor:
    with tf.GradientTape() as tape:
        article, first = encode(model, batch)

        def advance(step: tf.Tensor, state: State, total: tf.Tensor) -> tuple[tf.Tensor, State, tf.Tensor]:
            probs, state = decode(model, article, batch["dec_batch"][:, step], state)
            gold = tf.gather(probs, batch["target_batch"][:, step], batch_dims=1)
            return (
                step + 1,
                state,
                total - tf.reduce_sum(tf.math.log(gold + 1e-20) * batch["dec_padding_mask"][:, step]),
            )

        steps = tf.shape(batch["dec_batch"])[1]
        loss = tf.while_loop(lambda step, *_: step < steps, advance, (0, first, 0.0))[2]
        loss /= tf.reduce_sum(batch["dec_padding_mask"])
    model.optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
    return loss


class _Hypothesis(NamedTuple):
    ids: list[int]
    score: float
    row: int  # Of its state.


def one_at_a_time(
    model: PointerGenerator, task: tfpipe.Summarize, beams: int, min_length: int, ngram: int
) -> Callable[[str], str]:
    """The classic search: one article, with its hypotheses in Python, and a graph call for each step."""
    vocab = task.vocab

    @tf.function(input_signature=[tf.TensorSpec([1], tf.string)], autograph=False)
    def begin(text: tf.Tensor) -> tuple[tuple[tf.Tensor, ...], State, tf.Tensor]:
        batch = task.encode({"article": text, "abstract": tf.constant([""])})
        return *encode(model, batch), batch["art_oovs"][0]

    article_spec, state_spec, _ = tf.nest.map_structure(
        lambda tensor: tf.TensorSpec([None, *tensor.shape[1:]] if tensor.shape.rank else [], tensor.dtype),
        begin.get_concrete_function().structured_outputs,
    )

    @tf.function(
        input_signature=[article_spec, state_spec, *[tf.TensorSpec([None], tf.int32)] * 2], autograph=False
    )
    def step(
        article: tuple[tf.Tensor, ...], state: State, rows: tf.Tensor, ids: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor, State]:
        state = tf.nest.map_structure(lambda tensor: tf.gather(tensor, rows), state)
        probs, state = decode(model, article, ids, state)
        # Enough to outlast what is forbidden.
        best = tf.math.top_k(probs, min(2 * beams + task.max_dec_steps + 3, len(vocab)))
        return tf.math.log(best.values), best.indices, state

    def forbidden(ids: list[int]) -> set[int]:
        tail = ids[len(ids) - ngram + 1 :]
        repeats = (
            {ids[at + ngram - 1] for at in range(len(ids) - ngram + 1) if ids[at : at + ngram - 1] == tail}
            if ngram
            else set()
        )
        return repeats | {
            vocab.pad_id,
            vocab.unk_id,
            vocab.start_id,
            *[vocab.stop_id] * (len(ids) < min_length),
        }

    def summarize(text: str) -> str:
        article, state, unknown = begin([text])
        alive, finished = [_Hypothesis([], 0, 0)], list[_Hypothesis]()
        for length in range(1, task.max_dec_steps + 1):
            last = np.array([[h.row, h.ids[-1] if h.ids else vocab.start_id] for h in alive], np.int32)
            scores, words, state = step(article, state, last[:, 0], last[:, 1])
            candidates = []
            for row, (old, row_scores, row_words) in enumerate(
                zip(alive, scores.numpy().tolist(), words.numpy().tolist(), strict=True)
            ):
                banned = forbidden(old.ids)
                allowed = [
                    (score, word)
                    for score, word in zip(row_scores, row_words, strict=True)
                    if word not in banned
                ]
                candidates += [
                    _Hypothesis([*old.ids, word], old.score + score, row)
                    for score, word in allowed[: 2 * beams]
                ]
            alive = []
            for candidate in sorted(candidates, key=lambda h: -h.score):
                (finished if candidate.ids[-1] == vocab.stop_id else alive).append(candidate)
                if len(alive) == beams:
                    break
            if (
                len(finished) >= beams
                and max(h.score / len(h.ids) for h in finished) >= alive[0].score / length
            ):
                break
        best = max(finished or alive, key=lambda h: h.score / len(h.ids))
        words = [word.decode() for word in unknown.numpy()]
        return " ".join(
            vocab.id2word(n) if n < len(vocab) else words[n - len(vocab)]
            for n in best.ids
            if n != vocab.stop_id
        )

    return summarize
