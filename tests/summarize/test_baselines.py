"""`evaluate` shows what a model's score is worth."""

import json
from pathlib import Path

import pytest
from rouge_score.rouge_scorer import RougeScorer

from tests.support import scanned, write_jsonl
from tfpipe.summarize.baselines import Baselines
from tfpipe.summarize.scoring import scored

RUN = Path(__file__).parents[1] / "stored" / "v11" / "run"


def test_the_fixed_summary_is_the_abstract_that_scores_best_against_the_others(data):
    abstracts = [record["abstract"] for record in scanned(data / "scitldr/train.jsonl.gz")[:40]]
    scorer = RougeScorer(["rouge1"], use_stemmer=True)
    best = max(abstracts, key=lambda own: sum(scorer.score(it, own)["rouge1"].fmeasure for it in abstracts))
    assert Baselines.of_training(abstracts).fixed_summary.split() == best.split()


def test_without_training_data_no_record_is_given_its_own_reference():
    references = [["a b"], ["a b c"], ["c d"]]
    assert Baselines().summaries(["x"] * 3, references)["fixed"] == [["a b c"], ["a b"], ["a b c"]]
    assert Baselines().summaries(["x"], [["a"]])["fixed"] == [[]]


def test_a_model_that_ignores_the_article_does_not_beat_the_baselines():
    records = [{"article": f"Hello. It is {n}.", "abstract": f"they talk about {n}"} for n in range(30)]
    assert scored(records, ["they talk about things"] * 30, Baselines()).unbeaten == ["fixed"]
    assert scored(records, [record["abstract"] for record in records], Baselines()).unbeaten == []


def test_evaluate_shows_summaries_and_the_runs_own_baselines_and_spares_other_files(cli, tmp_path):
    stored = json.loads((RUN / "run.json").read_text())
    records = [{"article": "Xq beat Yy. In the final.", "abstract": stored["fixed_summary"]}] * 4
    command = "evaluate", RUN, "--data", write_jsonl(data := tmp_path / "a.jsonl", records), "--predictions"
    output = cli(*command, tmp_path / "p.jsonl")
    lines = [json.loads(line) for line in (tmp_path / "p.jsonl").read_text().splitlines()]
    assert [line["reference"] for line in lines] == [stored["fixed_summary"]] * 4
    assert f"Reference  {stored['fixed_summary']}\nSummary    {lines[0]['summary']}\n" in output.out
    assert next(line for line in output.out.splitlines() if line.startswith("fixed")).split()[1] == "100.00"
    assert "does not clearly beat" in output.err
    assert "holds no predictions" in cli(*command, data, status=2).err


@pytest.mark.slow
def test_the_predictions_score_as_evaluate_scored_them_with_several_references(cli, tmp_path):
    records = [
        {"article": "Xq beat Yy in the final.", "summary1": "no", "summary2": "Xq won."},
        {"article": "A b", "summary1": "b", "summary2": ""},
    ]
    run, data, written = RUN.parents[1] / "v3/run", write_jsonl(tmp_path / "a", records), tmp_path / "p"
    evaluated = json.loads(cli("evaluate", run, "--data", data, "--json", "--predictions", written).out)
    fields = "--reference-field", "reference", "--prediction-field", "summary"
    assert json.loads(cli("score", written, *fields, "--json").out)["rouge1"] == evaluated["rouge1"] > 30
