import keras
import numpy as np
import pytest
from keras import ops

import tfpipe
from tests.support import WRONG_IDS, make_vocab
from tfpipe.layers import NeuralVocab
from tfpipe.metrics.answers import choice_scores, span_scores
from tfpipe.models import AttentiveReader, BagOfWordsReader, ConditionalReader, SpanReader


def reader(kind, path, **options):
    keras.utils.set_random_seed(0)
    task = tfpipe.MultipleChoice.from_data(source := tfpipe.read(path))
    model = kind(len(task.vocab), emb_dim=8, hidden_dim=8, **options)
    model.set_weights([weights * 4 for weights in model.get_weights()])
    return model, task, source


@pytest.mark.parametrize("kind", [BagOfWordsReader, ConditionalReader, AttentiveReader, SpanReader])
def test_padding_order_and_saving_change_no_prediction(data, tmp_path, kind):
    model, task, source = reader(
        kind, data / f"jack/{'SQuAD' if kind is SpanReader else 'MCTest'}.snippet.jtr.json"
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
