import keras
import numpy as np
import pytest
from keras import ops

import tfpipe
from tests.support import WRONG_IDS, make_vocab
from tfpipe.layers import Highway, NeuralVocab, WordByWordAttention
from tfpipe.models import AttentiveReader, BagOfWordsReader, ConditionalReader, SpanReader, WordByWordReader
from tfpipe.qa.scores import choice_scores, span_scores

pytestmark = pytest.mark.any_backend


def reader(kind, path, **options):
    keras.utils.set_random_seed(0)
    task = tfpipe.MultipleChoice.from_data(source := tfpipe.read(path))
    model = kind(len(task.vocab), emb_dim=8, hidden_dim=8, **options)
    model.set_weights([weights * 4 for weights in model.get_weights()])
    return model, task, source


@pytest.mark.parametrize(
    "kind", [BagOfWordsReader, ConditionalReader, AttentiveReader, SpanReader, WordByWordReader]
)
@pytest.mark.slow_after_first
def test_padding_order_and_saving_change_no_prediction(data, tmp_path, kind):
    model, task, source = reader(
        kind,
        data / f"jack/{'SQuAD' if kind is SpanReader else 'MCTest'}.snippet.jtr.json",
        highway=2 * (kind is WordByWordReader),
    )
    questions = [*source][::3]
    questions[0] |= {"support": ["a few words"]}
    together = list(tfpipe.Predictor(model, task).n_best(questions, 3))
    model.save(tmp_path / "a.keras")
    alone = tfpipe.Predictor(keras.saving.load_model(tmp_path / "a.keras"), task, batch_size=1)
    turned = [question | {"candidates": question["candidates"][::-1]} for question in questions]
    for first, second in zip(together, alone.n_best(turned, 3), strict=True):
        assert dict(first) == pytest.approx(dict(second), rel=1e-4)
        assert first[0].text == second[0].text


def test_a_mismatch_names_the_port_before_and_in_fit(data):
    model, task, source = reader(SpanReader, data / "jack/MCTest.snippet.jtr.json")
    message = r"SpanReader needs answer_spans, int32 \[batch, answer, end\].*On offer is only .*candidates"
    with pytest.raises(tfpipe.ConfigError, match=message) as early:
        tfpipe.check_ports(task, model)
    model.compile("adam")
    with pytest.raises(tfpipe.ConfigError) as late:
        model.fit(tfpipe.Loader(source, task, batch_size=4).dataset(), shuffle=False, verbose=0)
    assert str(early.value) in str(late.value)


def test_frozen_rows_do_not_move(data, tmp_path):
    _, task, source = reader(BagOfWordsReader, data / "jack/MCTest.snippet.jtr.json")
    glove = data / "jack/glove.500.50d.txt"
    vectors = {word: values for word, *values in map(str.split, glove.read_text("utf-8").splitlines())}
    layer = NeuralVocab.load(glove, task.vocab, freeze=True)
    model, before = BagOfWordsReader(len(task.vocab), embedding=layer), ops.convert_to_numpy(layer.embeddings)
    model.compile(keras.optimizers.Adam(0.1, weight_decay=0.1))
    model.fit(tfpipe.Loader(source, task, batch_size=4).dataset(), shuffle=False, verbose=0)
    model.save(tmp_path / "a.keras")
    after = ops.convert_to_numpy(keras.saving.load_model(tmp_path / "a.keras").embedding.embeddings)
    is_given = np.array([task.vocab.id2word(id) in vectors for id in range(len(task.vocab))])
    assert np.array_equal((after == before).all(1), is_given)
    assert layer.covered == is_given.sum() > 50
    assert np.array_equal(after[task.vocab.word2id("the")], np.float32(vectors["the"]))


def test_files_of_vectors(tmp_path):
    vocab, path = make_vocab(tmp_path, ["a", "b"]), tmp_path / "vectors"
    path.write_text("3 2\nnew york 1 1\na 3 4 \n. . . 2 2\n")
    layer = NeuralVocab.load(path, vocab, unit_length=True)
    assert (layer.covered, ops.convert_to_numpy(layer.embeddings)[4].tolist()) == (
        1,
        pytest.approx([0.6, 0.8]),
    )
    assert NeuralVocab.load(path, vocab, project_to=5).embeddings.shape == (6, 5)
    for line in ("b 1", "b 1 2 3"):
        path.write_text(f"a 3 4\n{line}\n")
        with pytest.raises(tfpipe.DataError, match="vectors, line 2"):
            NeuralVocab.load(path, vocab)


def test_scores():
    assert choice_scores([["a"], ["a"], ["b", "c"], ["b"]], ["a", "b", "c", "b"]) == pytest.approx(
        {"accuracy": 75, "macro_f1": 100 * (2 / 3 + 2 / 3 + 1) / 3}
    )
    assert span_scores([["x", "The cat."], ["red hen"]], ["cat", "a hen"]) == pytest.approx(
        {"exact_match": 50, "f1": 100 * (1 + 2 / 3) / 2}
    )


@pytest.mark.parametrize("kind", [BagOfWordsReader, AttentiveReader])
@pytest.mark.slow_after_first
def test_too_small_a_vocabulary_is_named_in_fit(data, kind):
    _, task, source = reader(kind, data / "jack/MCTest.snippet.jtr.json")
    model = kind(10, emb_dim=4, hidden_dim=4)
    model.compile("adam")
    with pytest.raises(WRONG_IDS, match=r"vocabulary of 10. Pass len\(vocab\)"):
        model.fit(tfpipe.Loader(source, task, batch_size=4).dataset(), shuffle=False, verbose=0)


@pytest.mark.parametrize(("kind", "name"), [(BagOfWordsReader, "MCTest"), (SpanReader, "SQuAD")])
def test_a_question_with_weight_0_cannot_change_the_loss(data, kind, name):
    model, task, source = reader(kind, data / f"jack/{name}.snippet.jtr.json")
    batch = keras.tree.map_structure(
        ops.convert_to_tensor, next(iter(tfpipe.Loader(source, task, batch_size=4)))
    )
    first = {key: value[:1] for key, value in batch.items()}
    weighted = model.compute_loss(batch | {"sample_weight": ops.array([3.0, 0, 0, 0])}, y_pred=model(batch))
    assert float(weighted) == pytest.approx(float(model.compute_loss(first, y_pred=model(first))), rel=1e-5)


def test_highway_layers_follow_their_equation():
    layer, x = Highway(2), np.random.default_rng(0).normal(size=(2, 3, 4)).astype("float32")
    found = ops.convert_to_numpy(layer(x))
    for transform, gate in zip(layer.transforms, layer.gates, strict=True):
        (w, b), (w_t, b_t) = transform.get_weights(), gate.get_weights()
        t = 1 / (1 + np.exp(-(x @ w_t + b_t)))
        x = t * np.maximum(x @ w + b, 0) + (1 - t) * x
    np.testing.assert_allclose(found, x, atol=1e-5)


def test_word_by_word_attention_follows_its_equations_and_sees_no_padding():
    chance, layer, lengths = np.random.default_rng(0), WordByWordAttention(), [(5, 2), (3, 4)]
    states, queries = (chance.normal(size=shape).astype("float32") for shape in ((2, 5, 3), (2, 4, 6)))
    live = [np.arange(width) < np.array(lengths)[:, [at]] for at, width in enumerate((5, 4))]
    found = ops.convert_to_numpy(layer(states, queries, *live))
    w_y, w_h, bias, feedback, w = layer.get_weights()
    for row, (length, words) in enumerate(lengths):
        y, r = states[row, :length], np.zeros(3)
        for h in queries[row, :words]:
            scores = np.exp(np.tanh(y @ w_y + h @ w_h + bias + r @ feedback[:, :3]) @ w)[:, 0]
            r = scores / scores.sum() @ y + np.tanh(r @ feedback[:, 3:])
        np.testing.assert_allclose(found[row], r, atol=1e-5)


def test_the_whole_vocabulary_as_candidates(data, tmp_path):
    keras.utils.set_random_seed(0)
    source = tfpipe.read(data / "jack/CBT.snippet.jtr.json")
    answers = [record["answers"][0]["text"].lower() for record in source]
    task = tfpipe.MultipleChoice.from_data(source, whole_vocab=True, min_count=30)
    (batch,) = tfpipe.Loader(source, task, batch_size=len(source), shuffle=False)
    assert [task.vocab.id2word(id) for (id,) in batch["answer_ids"]] == answers
    with pytest.raises(tfpipe.ConfigError, match="same whole_vocab"):
        tfpipe.check_ports(task, BagOfWordsReader(len(task.vocab)))
    model = BagOfWordsReader(len(task.vocab), whole_vocab=True)
    model.compile(keras.optimizers.Adam(0.02))
    for _ in range(40):
        model.train_on_batch(batch)
    model.save(tmp_path / "a.keras")
    predictor = tfpipe.Predictor(keras.saving.load_model(tmp_path / "a.keras"), task)
    assert predictor(source) == answers
    (top,) = predictor.n_best([{"question": "who?"}], 10**6)
    assert sorted(text for text, _ in top) == sorted(task.vocab.words)
    chances = [chance for _, chance in top]
    assert (chances, sum(chances)) == (sorted(chances, reverse=True), pytest.approx(1, abs=1e-4))
    with pytest.raises(tfpipe.ConfigError, match="among all its words"):
        predictor([{"question": "who?", "candidates": ["a"]}])


def test_any_keras_model_that_declares_its_ports_can_answer(data):
    class Longest(keras.Model):
        needs, gives = BagOfWordsReader.needs, BagOfWordsReader.gives

        def call(self, batch):
            return {"candidate_log_probs": ops.log_softmax(ops.cast(batch["candidate_lens"], "float32"))}

    _, task, _ = reader(BagOfWordsReader, data / "jack/MCTest.snippet.jtr.json")
    question = {"question": "q", "candidates": ["a", "a b c", "a b"]}
    assert tfpipe.Predictor(Longest(), task)([question]) == ["a b c"]
