import json

import pytest

import tfpipe
from tests.support import pairs, write_jsonl, write_tfrecord

RECORDS = pairs(("a b c d", "a b"), ("e f g h", "x y"), ("i j", "i j"))


def first_two_words(articles):
    assert len(articles) <= 2
    return (" ".join(article.split()[:2]) for article in articles)


def test_any_function_is_scored():
    scores = tfpipe.metrics.evaluate(first_two_words, tfpipe.read(RECORDS), batch_size=2)
    assert scores["rouge1"] == scores["rouge2"] == pytest.approx(200 / 3)
    logs = {}
    tfpipe.callbacks.Evaluate(first_two_words, tfpipe.read(RECORDS), batch_size=2).on_epoch_end(0, logs)
    assert logs["val_rouge"] == logs["val_rougeL"] == pytest.approx(200 / 3)


@pytest.mark.parametrize("result", ["abc", ["a"], None, [1, 2, 3]])
def test_it_must_give_a_text_for_each_article(result):
    with pytest.raises(tfpipe.ConfigError, match="a str for each of 3 articles"):
        tfpipe.metrics.evaluate(lambda articles: result, RECORDS)


def test_score_and_evaluate_find_the_same_sentences(cli, tmp_path):
    record = {"article": "x", "abstract": "it rained. we left.", "summary": "we left. it rained."}
    path = write_jsonl(tmp_path / "a", [record])
    scored = cli("score", path, "--reference-field=abstract", "--prediction-field=summary", "--json")
    evaluated = tfpipe.metrics.evaluate(lambda articles: [record["summary"]], [record])
    assert json.loads(scored.out)["rougeLsum"] == evaluated["rougeLsum"] == 100


def test_a_stream_has_all_its_references(tmp_path):
    path = write_tfrecord(tmp_path / "a", [{"article": "a b c", "references": ["x y", "a b"]}])
    with pytest.warns(tfpipe.DataWarning, match="taken as references"):
        records = tfpipe.stream(path).filter(lambda records: records["article"] != "")
    assert tfpipe.metrics.evaluate(first_two_words, records)["rouge1"] == 100
