"""`keep=` and `weight_field=`, from each format to the batch."""

import csv
import json

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest

import tfpipe
from tests.support import jack, make_vocab, scanned, write_bin, write_jsonl, write_tfrecord

FILE = [
    {
        "text": "a b" + " c" * n,
        "summary": "a",
        "id": 2**40 + n,
        "url": f"ü/{n}",
        "tags": [n] * (n + 1),
        "q": n / 10,
    }
    for n in range(5)
]
OPTIONS = {"keep": ["id", "url", "tags"], "weight_field": "q"}
RECORDS = [
    {
        "article": r["text"],
        "abstract": "a",
        **{key: r[key] for key in OPTIONS["keep"]},
        "sample_weight": r["q"],
    }
    for r in FILE
]
FLAGS = ["--keep", "id", "--keep", "url", "--keep", "tags", "--weight-field", "q"]


def write_parquet(path, records):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), path)
    return path


def check_batches(records, task, **options):
    """Each row's fields are those of its own article."""
    batches = list(tfpipe.Loader(records, task, **{"batch_size": 2} | options))
    seen = []
    for batch in batches:
        types = [batch[key].dtype for key in ("id", "tags", "sample_weight")]
        assert types == [np.int64, np.int64, np.float32]
        assert batch["tags"].shape[1] == max(batch["tags_lens"])
        for row in batch["example_mask"].nonzero()[0]:
            seen.append(n := batch["enc_lens"][row] - 2)
            assert (batch["id"][row], batch["url"][row].decode()) == (FILE[n]["id"], FILE[n]["url"])
            assert batch["tags"][row, : batch["tags_lens"][row]].tolist() == FILE[n]["tags"]
            assert batch["sample_weight"][row] == np.float32(n / 10)
    assert sorted(seen) == [*range(5)]


@pytest.mark.parametrize("write", [write_jsonl, write_tfrecord, write_bin, write_parquet])
def test_each_format(tmp_path, write):
    assert list(tfpipe.read(write(tmp_path / "a", FILE), **OPTIONS)) == RECORDS


@pytest.mark.parametrize(
    ("open_", "options"),
    [
        (tfpipe.read, {}),
        (tfpipe.stream, {"boundaries": [400]}),
        pytest.param(tfpipe.stream, {"batching": "bucket"}, marks=pytest.mark.slow),
        pytest.param(tfpipe.read, {"batch_size": None, "max_tokens": 600}, marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow_after_first
def test_the_batch(tmp_path, open_, options):
    write_tfrecord(tmp_path / "a1", FILE[:2])
    write_tfrecord(tmp_path / "a2", FILE[2:], "GZIP")
    check_batches(open_(tmp_path / "a*", **OPTIONS), tfpipe.Summarize(make_vocab(tmp_path, "ab")), **options)


def test_write_prepare_and_cat(tmp_path, cli):
    path = write_jsonl(tmp_path / "a", FILE)
    assert list(map(json.loads, cli("cat", path, *FLAGS).out.splitlines())) == RECORDS
    tfpipe.write(tfpipe.read(path, **OPTIONS), tmp_path / "b")
    assert list(tfpipe.stream(tmp_path / "b", keep=OPTIONS["keep"], weight_field="sample_weight")) == RECORDS
    cli("prepare", "--train", path, "--out", tmp_path / "out", *FLAGS)
    corpus = tfpipe.load(tmp_path / "out", **OPTIONS)
    assert set(corpus.vocab.words) == {*"abc"} == set(tfpipe.Vocab.build(corpus["train"]).words)
    check_batches(corpus["train"], tfpipe.Summarize(corpus.vocab))
    assert set(tfpipe.load(tmp_path / "out", keep=["id"])["train"].kept) == {"id", "sample_weight"}
    with pytest.raises(tfpipe.DataError, match="--keep lang"):
        tfpipe.load(tmp_path / "out", keep=["lang"])


def test_a_type_is_the_narrowest_that_holds_every_value(tmp_path):
    pair = {"article": "a", "abstract": "b"}
    write_jsonl(tmp_path / "a", [pair | {"score": 1, "id": 7, "ok": True, "tags": []}])
    write_tfrecord(tmp_path / "b", [pair | {"score": 0.5, "id": "007", "ok": 0, "tags": "x"}])
    source = tfpipe.read(tmp_path, keep=["score", "id", "ok", "tags"])
    records = source.gather(np.arange(2))
    assert [records[key].numpy().tolist() for key in ("score", "id", "ok")] == [
        [1, 0.5],
        [b"7", b"007"],
        [1, 0],
    ]
    assert records["tags"].to_list() == [[], [b"x"]]


def test_a_table_keeps_its_text(tmp_path):
    with (tmp_path / "a.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["ID", "article", "title", "Quality"], ["007", "a b", "a", "0.5"]])
    expected = {"article": "a b", "abstract": "a", "id": "007", "title": "a", "sample_weight": 0.5}
    assert scanned(tmp_path / "a.csv", keep=["id", "title"], weight_field="quality") == [expected]


@pytest.mark.parametrize("weight", [-1, "heavy", None, [1, 2], float("nan")])
def test_a_bad_weight_is_a_bad_record(tmp_path, weight):
    with pytest.raises(tfpipe.DataError, match=r"line 2: .*'q'"):
        scanned(write_jsonl(tmp_path / "a", [FILE[0], FILE[1] | {"q": weight}]), weight_field="q")


def test_a_name_in_use_is_refused(tmp_path):
    path = write_jsonl(tmp_path / "a", [FILE[0] | {"enc_lens": 3}])
    with pytest.raises(tfpipe.ConfigError, match="'article' cannot be kept"):
        tfpipe.read(path, keep=["article"])
    with pytest.raises(tfpipe.ConfigError, match="'enc_lens' cannot be kept"):
        tfpipe.Loader(
            tfpipe.read(path, keep=["enc_lens"]), tfpipe.Summarize(make_vocab(tmp_path, "a")), batch_size=1
        )


def test_weights_count_in_a_fingerprint_and_kept_fields_do_not(tmp_path):
    path = write_tfrecord(tmp_path / "a", FILE)
    for open_ in (tfpipe.read, tfpipe.stream):
        assert (
            open_(path).fingerprint
            == open_(path, keep="id").fingerprint
            != open_(path, **OPTIONS).fingerprint
        )


def test_as_supervised_folds_the_weight_into_the_mask(tmp_path):
    records, task = tfpipe.read(FILE, weight_field="q"), tfpipe.Summarize(make_vocab(tmp_path, "ab"))
    x, _, weights = next(
        iter(tfpipe.Loader(records, task, batch_size=5, shuffle=False).dataset(as_supervised=True))
    )
    assert "sample_weight" not in x
    np.testing.assert_allclose(weights, [[n / 10] * 2 for n in range(5)])


@pytest.mark.filterwarnings("ignore:.*skipped")
@pytest.mark.slow
def test_the_other_tasks_keep_fields_beside_their_own_rows(tmp_path):
    records = [{"input": "p", "output": "o" * n, "id": n} for n in range(4)]
    (batch,) = tfpipe.Loader(tfpipe.read(records, keep=["id"]), tfpipe.Instruct("bytes", 8), batch_size=4)
    assert sorted(batch["id"]) == [1, 2, 3]
    assert (batch["loss_mask"].sum(1) == batch["id"] + 1).all()
    with pytest.raises(tfpipe.ConfigError, match="share a row"):
        tfpipe.Loader(tfpipe.read(records, keep=["id"]), tfpipe.Instruct("bytes", 8, pack=True), batch_size=4)

    questions = [{"question": "w " * n, "id": n, "answers": ["yes"] * (n != 2)} for n in range(1, 5)]
    source = tfpipe.read(
        jack(tmp_path / "a", {"support": "s", "q": 2, "questions": questions}), keep="id", weight_field="q"
    )
    (batch,) = tfpipe.Loader(source, tfpipe.MultipleChoice.from_data(source), batch_size=4)
    assert sorted(batch["id"]) == [1, 3, 4]
    assert (batch["question_lens"] == batch["id"]).all()
    assert (batch["sample_weight"] == 2).all()
