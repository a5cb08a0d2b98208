"""Which fields are read: chosen once for all the input, and never dropped in silence."""

import json

import pandas
import pytest
import tensorflow as tf

import tfpipe
from tests.support import pairs, scanned, write_jsonl, write_tfrecord

TITLED = {"title": "t", "article": "a"}
WHOLE = TITLED | {"summary": "s"}
TWO = {"dialogue": "a b", "summary1": "x y", "summary2": "a b"}


@pytest.mark.parametrize("form", [list, iter, write_jsonl, write_tfrecord])
def test_a_first_record_without_a_summary_does_not_choose_the_title(tmp_path, form):
    def given():
        records = [TITLED, WHOLE, WHOLE]
        return form(records) if form in (list, iter) else form(tmp_path / "a", records)

    with pytest.raises(tfpipe.DataError, match="no field 'summary'") as caught:
        scanned(given())
    assert caught.value.record == 1
    with pytest.warns(tfpipe.DataWarning, match="Skipped 1 "):
        assert scanned(given(), on_error="skip") == pairs("as", "as")
    assert scanned(given(), target_field="title") == pairs("at") * 3


@pytest.mark.parametrize("other", [WHOLE, {"article": "a", "summary": "s"}])
@pytest.mark.parametrize("read", [scanned, tfpipe.stream])
def test_shards_cannot_choose_differently(tmp_path, read, other):
    write_tfrecord(tmp_path / "a", [TITLED] * 120)
    write_tfrecord(tmp_path / "b", [other])
    with pytest.raises(tfpipe.DataError, match="'summary'"):
        read(tmp_path)


def test_a_summary_that_comes_after_the_sample_stops_even_a_skipping_read(tmp_path):
    with pytest.raises(tfpipe.DataError, match=r"line 501: it has 'summary'.*'title' was chosen"):
        scanned(write_jsonl(tmp_path / "a", [TITLED] * 500 + [WHOLE]), on_error="skip")


def test_a_synonym_stands_in_only_if_no_file_has_both(tmp_path, cli):
    write_jsonl(tmp_path / "a", [{"article": "a", "Summary": "s"}] * 2)
    write_jsonl(tmp_path / "b", [{"text": "b", "highlights": "h"}])
    output = cli("cat", tmp_path)
    assert list(map(json.loads, output.out.splitlines())) == pairs("as", "as", "bh")
    assert "'Summary' as the abstract. Other usual names in it: 'highlights', 'text'" in output.err
    assert cli("cat", tmp_path / "a").err == ""
    write_jsonl(tmp_path / "c", [{"article": "a", "text": "b", "summary": "s"}])
    with pytest.raises(tfpipe.DataError, match=r"b, line 1: it has no field 'article'"):
        scanned(tmp_path)


def test_the_splits_share_one_choice(tmp_path, cli):
    train, val = write_jsonl(tmp_path / "a", [WHOLE]), write_jsonl(tmp_path / "b", [TITLED])
    error = cli("prepare", "--train", train, "--val", val, "--out", tmp_path / "out", status=2).err
    assert "took 'article' as the article and 'summary' as the abstract" in error
    assert "b, line 1: it has no field 'summary'" in error


def test_alpaca_keeps_its_instruction(tmp_path):
    from tfpipe.files.options import ReadOptions
    from tfpipe.pairs.articles import from_files

    records = [{"instruction": "Do", "input": text, "output": "A"} for text in ("", "it")]
    path = write_jsonl(tmp_path / "a", records)
    for found in (tfpipe.read(path), from_files(str(path), ReadOptions())):
        assert [record["article"] for record in found] == ["Do", "Do\n\nit"]


@pytest.mark.parametrize("form", ["csv", "parquet", "tfrecord"])
def test_several_target_fields_are_references(tmp_path, cli, form):
    path = tmp_path / "a"
    write_tfrecord(path, [TWO]) if form == "tfrecord" else getattr(pandas.DataFrame([TWO]), f"to_{form}")(
        path
    )
    expected = {"article": "a b", "abstract": "x y", "alternatives": ["a b"]}
    flags = "--target-field", "summary1", "--target-field", "summary2"
    assert json.loads(cli("cat", path, *flags).out) == expected
    assert list(tfpipe.read(path, target_field=["summary1", "summary2"])) == [expected]
    flags = "--reference-field", "summary1", "--reference-field", "summary2"
    assert (
        json.loads(cli("score", path, *flags, "--prediction-field", "dialogue", "--json").out)["rouge1"]
        == 100
    )


def test_no_flag_drops_a_repeat_in_silence(tmp_path, cli):
    path = write_jsonl(tmp_path / "a", [WHOLE])
    for command in (["cat", path], ["inspect", path], ["summarize", "run"], ["train", path, "--out", "run"]):
        assert (
            "--source-field is given 2 times"
            in cli(*command, "--source-field=a", "--source-field", "b", status=2).err
        )
    assert (
        "--target-field is given 2"
        in cli("train", path, "--out=r", "--target-field=a", "--target-field=b", status=2).err
    )
    assert (
        "--seed is given 2 times. The last, 2, is used"
        in cli("prepare", "--train", "none", "--out=o", "--seed=1", "--seed=2", status=2).err
    )
    with pytest.raises(tfpipe.ConfigError, match="one target field"):
        tfpipe.stream(tf.data.Dataset.from_tensors(WHOLE), target_field=["a", "b"])


@pytest.mark.parametrize("tag", "st")
@pytest.mark.slow_after_first
def test_sentence_tags_are_no_words(tmp_path, cli, tag):
    marked = f"<{tag}> a b . </{tag}> <{tag}> c d . </{tag}>"
    path = write_jsonl(tmp_path / "a", [{"text": "c d .\na b .", "summary": marked}])
    scores = json.loads(
        cli("score", path, "--reference-field=summary", "--prediction-field=text", "--json").out
    )
    assert scores["rouge1"] == scores["rougeLsum"] == 100
    vocab = tfpipe.Vocab.build(source := tfpipe.read(path))
    assert sorted(vocab.words) == list(".abcd")
    (batch,) = tfpipe.Loader(source, tfpipe.Summarize(vocab), batch_size=1)
    assert batch["dec_lens"].tolist() == [7]


@pytest.mark.parametrize("cell", ["['a b' 'c']", "['a',\n 'b']", '["a", "b"]', "[['a'], ['b']]"])
def test_a_list_printed_into_a_cell_is_pointed_out(tmp_path, cell):
    pandas.DataFrame({"text": ["[Photo] 'a' [1]"] * 2, "summary": ["b", cell]}).to_csv(tmp_path / "a")
    with pytest.warns(tfpipe.DataWarning, match="'summary' holds lists") as caught:
        assert scanned(tmp_path / "a")[1]["abstract"] == cell
    assert len(caught) == 1
