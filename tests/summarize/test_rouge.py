import gzip
import json

import pytest
from rouge_score.rouge_scorer import RougeScorer

from tfpipe.summarize.rouge import NAMES, rouge


def test_ascii_scores_are_the_librarys(data):
    with gzip.open(data / "see2017_outputs" / "test_output.jsonl.gz") as file:
        rows = [json.loads(next(file)) for _ in range(60)]
    texts = [(row["reference"], row["pointer-gen-cov"]) for row in rows]
    texts = [pair for pair in texts if "".join(pair).isascii()]
    assert len(texts) > 30
    for reference, prediction in texts:
        expected = RougeScorer(NAMES, use_stemmer=True).score(reference, prediction)
        actual = rouge([[reference.split("\n")]], [prediction.split("\n")])
        assert actual == pytest.approx({name: 100 * score.fmeasure for name, score in expected.items()})


@pytest.mark.parametrize(("reference", "prediction"), [("Привет, мир", "привет дом"), ("中文", "中国")])
def test_other_scripts_count(reference, prediction):
    assert rouge([[[reference]]], [[prediction]])["rouge1"] == 50


def test_an_empty_prediction_scores_nothing_and_the_best_reference_counts():
    assert rouge([[["a b"]], [["c"], ["a b"]]], [[], ["a b"]]) == dict.fromkeys(NAMES, 50)
