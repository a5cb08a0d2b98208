import functools
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import ops

import tfpipe
from tests.support import (
    BACKEND,
    WRONG_IDS,
    arrays,
    encode,
    loss_and_gradients,
    make_vocab,
    on_tensorflow,
    pairs,
    write_bin,
)
from tfpipe.models import PointerGenerator
from tfpipe.summarize.model.mixture import Mixture
from tfpipe.training.layers.backend import ID_DTYPE
from tfpipe.training.layers.kernels import softmax
from tfpipe.training.layers.rows import number_words
from tfpipe.training.layers.softmax import Softmax

pytestmark = pytest.mark.any_backend
TEXTS = [("a X b X y c a", "X c z y"), ("b", "b a"), ("7 7 a 7 7 7", "7")]
SIZE = 8
SMALL = {"cues": True, "salience": True}


@pytest.fixture(autouse=True)
def several_blocks(monkeypatch):
    monkeypatch.setattr(softmax, "_CPU_COLUMNS", 3)


@pytest.fixture
def task(tmp_path):
    return tfpipe.Summarize(make_vocab(tmp_path, "abcd"), max_enc_steps=12, max_dec_steps=6, word_shapes=True)


@pytest.fixture
def loader(tmp_path, task):
    source = tfpipe.read(write_bin(tmp_path / "a", pairs(*TEXTS)))
    return lambda **options: tfpipe.Loader(source, task, **{"batch_size": 3, "shuffle": False} | options)


def tiny(**options):
    """With large weights everywhere, so that no term can go missing unnoticed."""
    model = PointerGenerator(SIZE, emb_dim=5, hidden_dim=6, **options)
    chance = np.random.default_rng(0)
    for weight in model.trainable_weights:
        weight.assign(chance.normal(0, 0.5, weight.shape))
    return model


@functools.cache
def _copies(model):
    return {id(weight): tf.Variable(weight.numpy()) for weight in model.trainable_weights}


def naive_lstm(w, cell, x, hidden, memory):
    i, f, g, o = tf.split(x @ w(cell.kernel) + hidden @ w(cell.recurrent_kernel) + w(cell.bias), 4, -1)
    memory = tf.sigmoid(f) * memory + tf.sigmoid(i) * tf.tanh(g)
    return tf.sigmoid(o) * tf.tanh(memory), memory


def naive_tokens(model, batch, row):
    """The paper's equations on one unpadded article, with the whole distribution: (loss, hit) pairs.

    They are in plain TensorFlow, on copies of the weights, whichever backend the model is on.
    """

    def w(weight):
        return _copies(model)[id(weight)]

    def linear(layer, *inputs):
        return tf.concat(inputs, -1) @ w(layer.kernel) + (w(layer.bias) if layer.use_bias else 0)

    def run(cell, places):
        states = [(tf.zeros([1, 6]), tf.zeros([1, 6]))]
        for at in places:
            x = embeddings[source[at]]
            if model.cues:
                uses = min(words.count(words[at]), 4) - 1 + 4 * (words.index(words[at]) == at)
                x = tf.concat([x, tf.one_hot(batch["enc_shapes"][row, at], 8), tf.one_hot(uses, 8)], 0)
            states.append(naive_lstm(w, cell, x[None], *states[-1]))
        return states[1:]

    embeddings, encoder, decoder = w(model.embedding.embeddings), model.encoder, model.decoder
    source = batch["enc_batch"][row, : batch["enc_lens"][row]]
    words = batch["enc_batch_extend_vocab"][row, : len(source)].numpy().tolist()
    if not model.pointer_gen:  # It cannot know that two unknown words are the same.
        words = [word if word < SIZE else 100 + at for at, word in enumerate(words)]
    targets = batch["target_batch"][row, : batch["dec_lens"][row]].numpy().tolist()
    forward = run(encoder.lstm.forward_layer.cell, range(len(source)))
    backward = run(encoder.lstm.backward_layer.cell, reversed(range(len(source))))
    states = tf.concat([tf.concat([f[0], b[0]], 1) for f, b in zip(forward, backward[::-1], strict=True)], 0)
    h = tf.nn.relu(linear(encoder.reduce_hidden, forward[-1][0], backward[-1][0]))
    c = tf.nn.relu(linear(encoder.reduce_cell, forward[-1][1], backward[-1][1]))
    context, coverage = tf.zeros([1, 12]), tf.zeros([len(source)])
    for step, gold in enumerate(targets):
        x = embeddings[batch["dec_batch"][row, step]][None]
        if model.cues and step and (places := np.equal(words, targets[step - 1])).any():
            x += linear(model.echo, tf.reduce_mean(states[places], 0, keepdims=True))
        x = linear(decoder.merge, x, context)
        h, c = naive_lstm(w, decoder.lstm, x, h, c)
        features = linear(decoder.attention.key, states) + linear(decoder.attention.query, c, h)
        if model.coverage:
            features += coverage[:, None] * w(decoder.attention.coverage_weights)
        attention = tf.nn.softmax(tf.reduce_sum(tf.tanh(features) * w(decoder.attention.score_weights), 1))
        context = attention[None] @ states
        readout = linear(model.head.readout, h, context)
        if model.tie_embeddings:
            probs = tf.nn.softmax(readout @ tf.transpose(embeddings) + w(model.head.bias))
        else:
            probs = tf.nn.softmax(linear(model.head.projection, readout))
        spread = model.label_smoothing * tf.reduce_mean(tf.math.log(probs))
        if model.pointer_gen:
            p_gen = tf.sigmoid(linear(model.head.switch, context, c, h, x))
            copies = attention[None] @ tf.one_hot(words, SIZE + 9)
            probs = p_gen * tf.pad(probs, [[0, 0], [0, 9]]) + (1 - p_gen) * copies
        elif gold >= SIZE:
            gold = 1
        overlap = tf.reduce_sum(tf.minimum(attention, coverage)) if model.coverage else 0
        loss = overlap - spread - (1 - model.label_smoothing) * tf.math.log(probs[0, gold])
        if model.salience:
            chances = tf.sigmoid(linear(model.highlight, states))[:, 0]
            right = tf.where(np.isin(words, targets), chances, 1 - chances)
            loss -= 0.3 * tf.reduce_sum(tf.math.log(right)) / len(targets)
        yield loss, int(tf.argmax(probs[0])) == gold
        coverage += attention


def loss_of(model, batch):
    batch = keras.tree.map_structure(ops.convert_to_tensor, arrays(batch))
    return ops.convert_to_numpy(model.compute_loss(batch, None, model(batch, training=True)))


def log_probs(model, batch):
    return arrays(model(batch))["log_prob"]


@pytest.mark.parametrize(
    "options",
    [
        {"coverage": True},
        {"tie_embeddings": True, "label_smoothing": 0.2, **SMALL},
        *(
            pytest.param(options, marks=pytest.mark.slow)
            for options in ({}, {"pointer_gen": False, **SMALL}, {"pointer_gen": False, "coverage": True})
        ),
    ],
)
@pytest.mark.slow_after_first
def test_loss_and_gradients_equal_the_naive_ones(task, options):
    model, batch = tiny(**options), encode(task, *TEXTS)
    with tf.GradientTape() as tape:
        naive = tf.reduce_mean([loss for row in range(3) for loss, _ in naive_tokens(model, batch, row)])
    naive_gradients = map(tf.convert_to_tensor, tape.gradient(naive, list(_copies(model).values())))
    loss, gradients = loss_and_gradients(model, arrays(batch))
    np.testing.assert_allclose(loss, naive, rtol=1e-5)
    for weight, actual, expected in zip(model.trainable_weights, gradients, naive_gradients, strict=True):
        assert np.abs(expected).max() > 1e-5, weight.path
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=2e-6, err_msg=weight.path)


def test_the_mode_is_that_of_the_whole_distribution():
    chance = np.random.default_rng(0)
    generate = chance.uniform(size=500).astype("float32")
    vocab, attention = (chance.dirichlet(np.ones(size), 500).astype("float32") for size in (6, 9))
    source = chance.integers(0, 9, (500, 9), dtype="int32")
    whole = np.pad(generate[:, None] * vocab, [(0, 0), (0, 3)])
    np.add.at(whole, (np.arange(500)[:, None], source), (1 - generate[:, None]) * attention)
    logs = (ops.log(p) for p in (generate, (1 - generate[:, None]) * attention))
    mixture = Mixture(*logs, ops.convert_to_tensor(source.astype(ID_DTYPE)))
    np.testing.assert_allclose(mixture.dense(ops.convert_to_tensor(vocab), 3), whole, atol=1e-6)
    over_vocab = Softmax(ops.log(vocab), ops.eye(6), ops.zeros((6,)))
    mode = mixture.mode(over_vocab, number_words(mixture.source_ids)[0])
    np.testing.assert_array_equal(mode, whole.argmax(1))


def test_padding_and_fillers_do_not_change_the_loss(loader):
    model = tiny(coverage=True, **SMALL)
    tight, wide = (
        next(iter(loader(**options).dataset())) for options in ({}, {"boundaries": [20], "batch_size": 5})
    )
    assert wide["enc_batch"].shape == (5, 20)
    np.testing.assert_allclose(loss_of(model, wide), loss_of(model, tight), rtol=1e-6)


@pytest.mark.slow
def test_metrics_are_weighted_by_tokens(loader, task):
    model = tiny()
    model.compile("adam")
    losses, hits = zip(
        *(t for row in range(3) for t in naive_tokens(model, encode(task, *TEXTS), row)), strict=True
    )
    assert 0 < np.mean(hits) < 1
    for options in (
        {"batch_size": 1},
        {"batch_size": 2, "keep_text": True},
        {"batch_size": 6, "rank": 0, "world_size": 2},
    ):
        result = model.evaluate(loader(**options).dataset(), return_dict=True, verbose=0)
        assert result == pytest.approx({"loss": np.mean(losses), "accuracy": np.mean(hits)}, rel=1e-5)


@pytest.mark.slow
def test_extreme_weights_and_a_batch_of_fillers_stay_finite(loader):
    model = tiny(coverage=True, **SMALL)
    for weight in model.trainable_weights:
        weight.assign(weight * 100)
    for options in ({}, {"batch_size": 8, "world_size": 2, "rank": 1}):
        loss, gradients = loss_and_gradients(model, next(iter(loader(**options))))
        assert np.isfinite([loss, *map(np.linalg.norm, gradients)]).all()


def test_the_papers_weight_counts():
    options = [{"pointer_gen": False}, {}, {"coverage": True}]
    counts = [PointerGenerator(50_000, **chosen).count_params() for chosen in options]
    assert counts == [21_499_600, 21_499_600 + 1153, 21_499_600 + 1153 + 512]


def in_memory(dataset):
    """Each pass over a loader's dataset optimises its graph again, which takes longer than a tiny epoch."""
    batches = list(dataset)
    return tf.data.Dataset.from_generator(lambda: batches, output_signature=dataset.element_spec).apply(
        tf.data.experimental.assert_cardinality(len(batches))
    )


@pytest.mark.filterwarnings("error:.*mask")
@pytest.mark.slow
def test_fit_save_and_load(tmp_path, loader):
    model, dataset = tiny(coverage=True, dropout=0.1, **SMALL), loader().dataset()
    model.compile(keras.optimizers.Adam(0.05))
    losses = model.fit(in_memory(dataset), epochs=20, shuffle=False, verbose=0).history["loss"]
    assert losses[-1] < 0.7 * losses[0]
    model.save(tmp_path / "model.keras")

    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded.get_config() == model.get_config()
    assert loaded.evaluate(dataset, verbose=0) == model.evaluate(dataset, verbose=0)
    loaded.fit(dataset, shuffle=False, verbose=0)
    assert int(loaded.optimizer.iterations) == 21
    script = "import keras, tfpipe; keras.saving.load_model('model.keras').summary()"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True)


def test_a_model_with_cues_refuses_a_batch_without_shapes(task):
    with pytest.raises(tfpipe.ConfigError, match=r"(?s)needs enc_shapes.*word_shapes=True"):
        tiny(cues=True)(encode(tfpipe.Summarize(task.vocab), ("a x b", "x")))


def test_mismatches_are_explained(task):
    plain = encode(tfpipe.Summarize(task.vocab, pointer_gen=False), *TEXTS)
    with pytest.raises(tfpipe.ConfigError, match="needs enc_batch_extend_vocab"):
        tiny()(plain)
    for size in (SIZE - 2, SIZE + 1):
        with pytest.raises(WRONG_IDS, match=r"Pass len\(vocab\)"):
            PointerGenerator(size, emb_dim=2, hidden_dim=2)(encode(task, *TEXTS))
    with pytest.raises(tfpipe.ConfigError, match="own loss"):
        tiny().compile("adam", loss="mse")
    with pytest.raises(tfpipe.ConfigError, match="dropout"):
        tiny(dropout=1)


@pytest.mark.slow
@on_tensorflow
def test_xla_gives_the_same_loss(loader):
    dataset = loader(batch_size=2, boundaries=[12], epochs=3).dataset(start_batch=0)
    losses = []
    for xla in (False, True):
        (model := tiny(coverage=True, **SMALL)).compile("sgd", jit_compile=xla)
        assert model.jit_compile == xla
        losses.append(model.fit(dataset, shuffle=False, verbose=0).history["loss"])
    assert losses[1] == pytest.approx(losses[0], rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_stays_finite_with_a_float32_loss(loader, task, policy):
    options = {"coverage": True, "tie_embeddings": True, "label_smoothing": 0.1, **SMALL}
    model, dataset = tiny(dtype=policy, **options), loader(boundaries=[12], batch_size=4).dataset()
    exact, mixed = (log_probs(each, next(iter(dataset))) for each in (tiny(**options), model))
    assert (mixed.dtype, mixed) == (np.float32, pytest.approx(exact, abs=0.2))
    model.compile(keras.optimizers.Adam(0.01))
    losses = model.fit(in_memory(dataset), epochs=20, shuffle=False, verbose=0).history["loss"]
    assert 0 < losses[-1] < losses[0]
    assert all(tfpipe.Predictor(model, task)(["a x", "q"]))


@on_tensorflow
def test_beside_a_gpu_the_stock_lstm_gives_the_same_and_suits_cudnn(loader, monkeypatch):
    model, batch = tiny(), next(iter(loader().dataset()))
    fused = model(batch)["log_prob"]
    monkeypatch.setattr("tfpipe.training.layers.kernels.lstm.is_plain_cpu", lambda: False)
    np.testing.assert_allclose(model(batch)["log_prob"], fused, atol=1e-5)
    config = model.encoder.lstm.forward_layer.get_config()
    needed = {
        "activation": "tanh",
        "recurrent_activation": "sigmoid",
        "recurrent_dropout": 0,
        "unroll": False,
    }
    assert needed.items() <= config.items()


def test_word_dropout_makes_words_unknown_and_copyable(task):
    batch = keras.tree.map_structure(ops.convert_to_tensor, arrays(encode(task, ("a b a", "b c"))))
    hidden = arrays(tiny(word_dropout=0.999999)._with_hidden_words(batch))
    assert (hidden["enc_batch"].tolist(), hidden["dec_batch"].tolist()) == ([[1, 1, 1]], [[2, 1, 6]])
    assert hidden["target_batch"][0, 0] == hidden["enc_batch_extend_vocab"][0, 1] > SIZE


def test_a_record_counts_as_often_as_its_weight_says(task):
    def after_a_step(texts, weights=None, beside=False):
        model = tiny(coverage=True, **SMALL)
        model.compile(keras.optimizers.SGD(0.1), run_eagerly=BACKEND != "jax")
        batch = arrays(encode(task, *texts))
        if weights and not beside:
            batch["sample_weight"] = np.float32(weights)
        logs = model.train_on_batch(batch, None, np.array(weights) if beside else None, return_dict=True)
        return [*logs.values(), *model.get_weights()]

    repeated = after_a_step([TEXTS[0], TEXTS[0], TEXTS[2]])
    for weighted in (
        after_a_step(TEXTS, [2, 0, 1]),
        after_a_step([TEXTS[0], ("c c", "d"), TEXTS[2]], [2, 0, 1], True),
    ):
        for ours, expected in zip(weighted, repeated, strict=True):
            np.testing.assert_allclose(ours, expected, atol=1e-5)


def test_an_empty_article_from_another_pipeline(task):
    model = tiny(coverage=True, **SMALL)
    alone, mixed = (log_probs(model, encode(task, *texts)) for texts in ([("", "a")], [("", "a"), TEXTS[0]]))
    assert np.isfinite(mixed).all()
    np.testing.assert_allclose(alone[0], mixed[0, :2], atol=1e-5)


@pytest.mark.slow
def test_coverage_starts_after_coverage_from_batches(loader):
    (model := tiny(coverage=True, coverage_from=2)).compile(keras.optimizers.SGD(0.0))
    losses = model.fit(loader().dataset(), epochs=3, shuffle=False, verbose=0).history["loss"]
    covered, batch = tiny(coverage=True), next(iter(loader()))
    assert losses[2] == pytest.approx(loss_of(covered, batch), rel=1e-5)
    covered.decoder.attention.coverage_weights.assign(np.zeros(12))
    uncovered = -log_probs(covered, batch).sum() / batch["dec_lens"].sum()
    assert losses[:2] == pytest.approx([uncovered] * 2, rel=1e-5)


@pytest.mark.skipif(BACKEND != "jax", reason="only JAX compiles by default")
def test_a_new_shape_in_each_batch_is_warned_of(task, monkeypatch):
    monkeypatch.setattr("tfpipe.training.steps.on_jax._MANY_SHAPES", 2)
    (model := tiny()).compile("sgd")
    loader = tfpipe.Loader(tfpipe.read(pairs(*TEXTS[:2])), task, batch_size=1)
    with pytest.warns(UserWarning, match="Give the loader a few boundaries"):
        model.evaluate(loader.dataset(), verbose=0)


def test_the_first_use_of_each_word_is_found_in_long_rows():
    ids = np.random.default_rng(0).integers(0, 5, (3, 500)).astype(ID_DTYPE)
    is_first = ops.convert_to_numpy(number_words(ops.convert_to_tensor(ids))[1])
    assert is_first.tolist() == [[id not in row[:at] for at, id in enumerate(row)] for row in ids.tolist()]


@pytest.mark.slow
def test_wrong_ids_leave_the_model_whole(loader):
    (model := PointerGenerator(SIZE - 2, emb_dim=2, hidden_dim=2)).compile("sgd")
    before = model.get_weights()
    for method in (model.fit, model.evaluate, model.predict):
        with pytest.raises(WRONG_IDS, match=r"Pass len\(vocab\)"):
            method(loader().dataset(), verbose=0)
        np.testing.assert_equal(model.get_weights(), before)


@pytest.mark.slow
def test_a_generator_with_text_and_several_steps_in_an_execution_train_alike(loader):
    batches, weights = loader(batch_size=1, boundaries=[12], keep_text=True), []
    for steps, data in ((1, batches.dataset()), (2, batches.dataset()), (1, ((it,) for it in batches))):
        (model := tiny(coverage=True, coverage_from=1)).compile("sgd", steps_per_execution=steps)
        if BACKEND != "tensorflow" or isinstance(data, tf.data.Dataset):  # Keras's generators take no text.
            model.fit(data, shuffle=False, verbose=0)
            weights.append(np.concatenate([it.ravel() for it in model.get_weights()]))
    for other in weights[1:]:
        np.testing.assert_allclose(other, weights[0], atol=1e-5)


@pytest.mark.skipif(BACKEND != "torch", reason="it is about PyTorch's DataLoader")
def test_a_dataloader_of_batches_with_text(loader):
    from torch.utils.data import DataLoader

    (model := tiny()).compile("sgd")
    batches = DataLoader(list(loader(keep_text=True)), batch_size=None)
    expected = model.evaluate(loader().dataset(), verbose=0)[0]
    assert model.fit(batches, shuffle=False, verbose=0).history["loss"] == [pytest.approx(expected)]


@pytest.mark.parametrize("kind", ["regulariser", "add_loss"])
@pytest.mark.slow_after_first
def test_penalties_count(loader, kind):
    class Penalised(PointerGenerator):
        def call(self, batch, training=False):
            if kind == "add_loss":
                self.add_loss(0.5 * ops.sum(ops.square(self.trainable_weights[0])))
            return super().call(batch, training=training)

    batch, plain, model = next(iter(loader())), tiny(), Penalised(SIZE, emb_dim=5, hidden_dim=6)
    model.set_weights(weights := plain.get_weights())
    if kind == "regulariser":
        model.trainable_weights[0].regularizer = keras.regularizers.L2(0.5)
    (loss, gradients), (base, base_gradients) = (loss_and_gradients(each, batch) for each in (model, plain))
    assert loss == pytest.approx(base + 0.5 * np.square(weights[0]).sum(), rel=1e-5)
    np.testing.assert_allclose(gradients[0], base_gradients[0] + weights[0], atol=1e-5)
    model.reset_metrics()
    assert model.test_on_batch(batch, return_dict=True)["loss"] == pytest.approx(loss, rel=1e-5)
