import json

import pytest

import tfpipe
from tests.support import gzipped, jack, write_jsonl


def test_every_real_file_loads_or_says_that_it_is_empty(data):
    for path in (data / "jack").rglob("*.json"):
        if instances := json.loads(path.read_bytes())["instances"]:
            questions = [instance["questions"] for instance in instances]
            assert len(tfpipe.read(path)) == sum(
                len(each) if isinstance(each, list) else 1 for each in questions
            )
        else:
            with pytest.raises(tfpipe.DataError, match=f"{path.name}: it has no instances"):
                tfpipe.read(path)


def test_loose_shapes_read_as_strict_ones(tmp_path):
    answer = {"text": "b", "span": [2, 3], "doc_idx": 0}
    strict = {"question": {"text": "q"}, "candidates": [{"text": "b"}], "answers": [answer]}
    loose = {"question": "q", "candidates": "b", "answers": {"span": [2, 3]}}
    instances = {"support": [{"text": "a b"}], "questions": [strict]}, {"support": "a b", "questions": loose}
    first, second = tfpipe.read(jack(tmp_path / "a", *instances, globals={"candidates": []}))
    expected = {
        "question": "q",
        "support": ["a b"],
        "candidates": ["b"],
        "classes": False,
        "answers": [answer],
    }
    assert (first, second) == (expected | {"instance": 1}, expected | {"instance": 2})
    assert tfpipe.read(jack(tmp_path / "a", *instances, globals={"candidates": ["b", "c"]}))[0][
        "candidates"
    ] == ["b", "c"]


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ({"candidates": ["a"], "answers": "b"}, "the answer 'b' is not among"),
        ({"answers": {"span": [2, 4]}}, "the span .* is outside"),
        ({"answers": {"span": [0, 1], "doc_idx": 1}}, "the span .* is outside"),
        ({"answers": {"span": [0, 1], "text": "c"}}, "the answer 'c' is not in the passage"),
        ({"answers": {"index": 1}, "candidates": "a"}, "the index 1 is outside"),
        ({"question": None}, "its field 'question' is null"),
    ],
)
def test_a_bad_instance_is_named_or_skipped(tmp_path, question, message):
    good = {"question": "q", "answers": "a"}
    path = jack(tmp_path / "a", *({"support": "a b", "questions": each} for each in (good, good | question)))
    with pytest.raises(tfpipe.DataError, match=f"a, instance 2: {message}"):
        tfpipe.read(path)
    with pytest.warns(tfpipe.DataWarning, match="Skipped 1"):
        assert len(tfpipe.read(path, on_error="skip")) == 1


def test_map_fields(tmp_path):
    question = {"question": "A b", "answers": {"span": [0, 1]}}
    source = tfpipe.read(jack(tmp_path / "a", {"support": ["C d", "E"], "questions": question}))
    split = source.map_fields(str.lower, ["support", "answers"]).map_fields(
        str.split, ["support", "question"]
    )
    (record,) = split.map_fields(lambda tokens: tokens[::-1], ["support"], sequences=True)
    assert (record["question"], record["support"]) == (["A", "b"], [["d", "c"], ["e"]])
    assert record["answers"] == [{"text": "c", "span": [0, 1], "doc_idx": 0}]
    with pytest.raises(tfpipe.ConfigError, match="Did you mean support"):
        source.map_fields(str.lower, ["supports"])

    mapped = tfpipe.read([("a b", "c")]).map_fields(str.upper, ["article"])
    loader = tfpipe.Loader(mapped, tfpipe.Summarize(tfpipe.Vocab.build(mapped)), batch_size=1, keep_text=True)
    assert next(iter(loader.dataset()))["original_articles"] == b"A B"


@pytest.mark.parametrize("meta", ["é" * 300_000, {"notes": ["a"] * 13_100}], ids=["text", "object"])
def test_a_long_meta_does_not_hide_the_format(tmp_path, meta):
    instance = {"support": "a b", "questions": {"question": "q", "candidates": "b", "answers": "b"}}
    (tmp_path / "a").write_text(json.dumps({"meta": meta, "instances": [instance]}))
    assert tfpipe.read(tmp_path / "a")[0]["question"] == "q"
    pair = {"article": "a " * 200_000 + "a", "abstract": "b"}
    (tmp_path / "b").write_text(2 * (json.dumps({"meta": [meta], **pair}) + "\n"))
    assert list(tfpipe.read(tmp_path / "b")) == 2 * [pair]


def as_snli(instance):
    (question,), (support,) = instance["questions"], instance["support"]
    return {
        "annotator_labels": ["neutral"],
        "gold_label": question["answers"][0]["text"],
        "pairID": instance["id"],
        "sentence1": support["text"],
        "sentence1_parse": "(ROOT)",
        "sentence2": question["question"],
    }


def test_snlis_own_lines_and_table_read_as_jacks_conversion_of_them(data, tmp_path):
    rows = list(
        map(as_snli, json.loads((converted := data / "jack/snli/dev.json").read_bytes())["instances"])
    )
    expected = list(tfpipe.read(converted))
    assert list(tfpipe.read(gzipped(write_jsonl(tmp_path / "dev.jsonl", rows)))) == expected
    lines = [list(rows[0]), *(map(str, row.values()) for row in rows)]
    (tmp_path / "dev.txt").write_text("".join("\t".join(line) + "\n" for line in lines), "utf-8")
    table = tfpipe.read(tmp_path / "dev.txt")
    assert [record | {"instance": record["instance"] - 1} for record in table] == expected


def test_a_pair_with_no_gold_label_is_counted_and_a_wrong_label_is_named(tmp_path):
    pair = {"genre": "fiction", "sentence1": "a", "sentence2": "b"}
    path = write_jsonl(tmp_path / "a", [pair | {"gold_label": label} for label in ("-", "neutral", "hidden")])
    source = tfpipe.read(path, format="jsonl", keep=["genre"])
    assert [(record["genre"], len(record["answers"])) for record in source] == [
        ("fiction", n) for n in (0, 1, 0)
    ]
    with pytest.warns(tfpipe.DataWarning, match="2 .* no answer"):
        assert tfpipe.Loader(source, tfpipe.MultipleChoice.from_data(source), batch_size=1).skipped == 2
    assert tfpipe.read(path, source_field="sentence1", target_field="sentence2")[0]["abstract"] == "b"
    write_jsonl(path, [pair | {"gold_label": "neutral"}, pair])
    with pytest.raises(tfpipe.DataError, match=r"line 2: it has no field 'gold_label'.*\nAdd the field"):
        tfpipe.read(path)
    write_jsonl(path, [pair | {"gold_label": label} for label in ("neutral", 2)])
    with pytest.raises(tfpipe.DataError, match="a, line 2: its gold_label, '2', is not"):
        tfpipe.read(path)
