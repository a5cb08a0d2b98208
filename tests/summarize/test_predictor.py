import itertools
import random

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfpipe
from tests.support import BACKEND, arrays, encode, make_vocab, write_tfrecord
from tfpipe.models import PointerGenerator

pytestmark = pytest.mark.any_backend
_chance = random.Random(0)
ARTICLES = [
    " ".join(_chance.choices([*"abcd", "zoë", "Xq", "42"], k=_chance.randint(1, 14))) for _ in range(12)
]


@pytest.fixture(scope="module", params=["default", "see2017"])
def task(request, tmp_path_factory):
    vocab = make_vocab(tmp_path_factory.mktemp("vocab"), "abcd", convention=request.param)
    return tfpipe.Summarize(vocab, max_dec_steps=6)


@pytest.fixture(scope="module")
def model(task):
    keras.utils.set_random_seed(0)
    is_papers = task.vocab.convention == "see2017"
    model = PointerGenerator(8, emb_dim=6, hidden_dim=6, coverage=True, cues=not is_papers, salience=True)
    for weight in model.trainable_weights:
        weight.assign(np.random.normal(0, 0.7, weight.shape))
    return model


@pytest.fixture(scope="module")
def one_beam(model, task):
    return tfpipe.Predictor(model, task, beams=1, batch_size=5)


def greedy(model, task, articles):
    """Scores every possible next word through the training path, for all the articles at once."""
    choices, roomy = [*"abcd", "zoë", "Xq", "42", ""], tfpipe.Summarize(task.vocab, word_shapes=True)
    summaries, is_open = [[] for _ in articles], [True] * len(articles)
    for step in range(task.max_dec_steps):
        rows = [
            (it, " ".join([*words, word]))
            for it, words in zip(articles, summaries, strict=True)
            for word in choices
        ]
        scores = arrays(model(encode(roomy, *rows)))["log_prob"][:, step].reshape(len(articles), -1)
        for at in np.flatnonzero(is_open):
            allowed = {*"abcd", *articles[at].split(), *([""] if step else [])}
            _, word = max(pair for pair in zip(scores[at], choices, strict=True) if pair[1] in allowed)
            summaries[at], is_open[at] = summaries[at] + word.split(), bool(word)
        if not any(is_open):
            break
    return list(map(" ".join, summaries))


@pytest.mark.slow_after_first
def test_one_beam_is_greedy_decoding(model, task, one_beam):
    summaries = one_beam(ARTICLES[:5])
    assert summaries == greedy(model, task, ARTICLES[:5])
    assert {"zoë", "Xq", "42"} & set(" ".join(summaries).split())


@pytest.mark.slow_after_first
def test_a_summary_does_not_depend_on_its_batch(model, task):
    predictor = tfpipe.Predictor(model, task, batch_size=5)
    articles = [*ARTICLES[:6], "", " ", *ARTICLES[6:]]
    together = predictor(articles)
    assert together == [predictor([article])[0] for article in articles]
    assert together[6:8] == ["", ""]
    assert len(set(together)) > 3
    assert predictor([]) == []


@pytest.mark.parametrize("pointer_gen", [True, False])
@pytest.mark.slow_after_first
def test_special_tokens_are_never_given(task, pointer_gen):
    model = PointerGenerator(8, emb_dim=4, hidden_dim=4, pointer_gen=pointer_gen)
    model.head.projection.bias.assign([500, 500, 500, 0, 0, 0, 0, 0])
    summaries = tfpipe.Predictor(model, task, min_length=3, max_length=3)(["[UNK] [UNK]", "zoë"])
    assert [len(summary.split()) for summary in summaries] == [3, 3]
    assert "[" not in "".join(summaries)


@pytest.mark.slow
def test_a_task_may_be_of_a_subclass(task):
    class Headlines(tfpipe.Summarize):
        def __init__(self, vocab):
            super().__init__(vocab, max_dec_steps=6)

    model = PointerGenerator(8, emb_dim=6, hidden_dim=6)
    assert tfpipe.Predictor(model, Headlines(task.vocab))(ARTICLES) == tfpipe.Predictor(model, task)(ARTICLES)


def test_mistakes_are_explained(model, task):
    with pytest.raises(tfpipe.ConfigError, match="max_size"):
        tfpipe.Predictor(PointerGenerator(9, emb_dim=2, hidden_dim=2), task)
    with pytest.raises(tfpipe.ConfigError, match="min_length"):
        tfpipe.Predictor(model, task, min_length=7)
    for articles in ("one article", [None], ["\ud800"]):
        with pytest.raises(tfpipe.ConfigError):
            tfpipe.Predictor(model, task)(articles)


@pytest.mark.slow_after_first
def test_n_best_scores_are_the_models_own_and_explanations_add_up(model, task):
    predictor, roomy = (
        tfpipe.Predictor(model, task, length_penalty=0),
        tfpipe.Summarize(task.vocab, word_shapes=True),
    )
    for article, best, why in zip(
        ARTICLES, predictor.n_best(ARTICLES[:4], 3), predictor.explain(ARTICLES[:4]), strict=False
    ):
        log_probs = arrays(model(encode(roomy, *((article, text) for text, _ in best))))["log_prob"]
        assert [score for _, score in best] == pytest.approx(sorted(log_probs[:, :6].sum(1))[::-1], abs=1e-4)
        assert (why.summary, why.article) == (best[0].summary, article.split())
        assert why.attention.sum(1) == pytest.approx(1, abs=1e-5)
        assert why.copied[why.is_unknown] == pytest.approx(1, abs=1e-4)


@pytest.mark.slow_after_first
def test_salience_counts_each_of_a_summarys_words_once(model, task):
    def scores(logit):
        model.highlight.bias.assign([logit])
        return dict(next(predictor.n_best(["a b c d"])))

    predictor = tfpipe.Predictor(model, task, consensus=True, min_length=3, max_length=3)
    bias = model.highlight.bias.numpy()
    never, always = scores(-99), scores(99)
    model.highlight.bias.assign(bias)  # Other tests share the model.
    gains = {summary: 0.8 * 0.75 * len(set(summary.split())) / 3 for summary in never}
    assert {summary: always[summary] - never[summary] for summary in never} == pytest.approx(gains, abs=1e-5)


@pytest.mark.slow_after_first
def test_a_stream_reads_only_a_little_ahead(one_beam):
    endless = itertools.cycle(ARTICLES)
    assert next(one_beam.stream(endless))


@pytest.mark.slow
def test_it_takes_what_a_loader_takes_and_a_kept_id_stays_with_its_summary(tmp_path):
    task = tfpipe.Summarize(make_vocab(tmp_path, "abcd"), max_dec_steps=6)
    keras.utils.set_random_seed(0)
    predictor = tfpipe.Predictor(
        PointerGenerator(8, emb_dim=6, hidden_dim=6), task, batch_size=5, min_length=4
    )
    articles = [f"only{n} " * (1 + n * 5 % 7) for n in range(12)]
    expected = [
        {"id": n, "summary": predictor([article])[0], "truncated": False}
        for n, article in enumerate(articles)
    ]
    assert len({record["summary"] for record in expected}) == 12

    records = [{"text": article, "id": n} for n, article in enumerate(articles)]
    columns = {"article": articles, "id": list(range(12))}
    dataset = tf.data.Dataset.from_tensor_slices(columns)
    source = tfpipe.read([record | {"summary": "a"} for record in records], keep=["id"])
    loader = tfpipe.Loader(source, task, batch_size=16, shuffle=False, boundaries=[400], keep_text=True)
    shards = tfpipe.stream(write_tfrecord(tmp_path / "a", records), keep=["id"])
    for given in (records, columns, dataset, dataset.batch(5), source, shards, loader, next(iter(loader))):
        assert list(predictor.records(given)) == expected
    serialised = tf.data.TFRecordDataset(tmp_path / "a")
    for given in (
        [*map(str.encode, articles)],
        tf.constant(articles),
        dataset.map(lambda r: r["article"]),
        serialised,
        serialised.batch(5),
        dataset.map(lambda r: r | {"article": tf.strings.split(r["article"])}),
    ):
        assert predictor(given) == [record["summary"] for record in expected]
    with pytest.raises(tfpipe.ConfigError, match="keep_text"):
        predictor(next(iter(tfpipe.Loader(source, task, batch_size=4))))


@pytest.mark.skipif(BACKEND == "tensorflow", reason="it is about the other backends")
def test_what_needs_tensorflow_says_so(model, task, tmp_path):
    for attempt in (tfpipe.Predictor(model, task).export, tfpipe.callbacks.Profile):
        with pytest.raises(tfpipe.ConfigError, match=f"is TensorFlow's, and Keras is .*on {BACKEND}"):
            attempt(tmp_path / "out")
