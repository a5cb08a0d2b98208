"""Files that would lose records, or give wrong ones, if they were taken at face value."""

import json

import pytest

import tfpipe
from tests.support import pairs, read_indexed, scanned, write_jsonl, write_tfrecord
from tfpipe.files.paths import require_training_apart

RECORDS = pairs(("a b", "c"), ("d e", "f"))


@pytest.mark.parametrize(
    "names",
    [
        ("train_0", "val_0"),
        ("x-Training.csv", "x-Test.csv"),
        ("trainData", "testData"),
        ("cnnTrain", "cnnTest"),
        ("train", "heldout"),
        ("train", "val_from_train"),
        ("train_test_train", "train_test_test"),
        ("train/a", "dev/a"),
        ("split=train/a", "split=test/a"),
    ],
)
def test_names_that_mix_splits(names):
    with pytest.raises(tfpipe.DataError, match="mixes training files"):
        require_training_apart("data", [f"data/{name}" for name in names])


@pytest.mark.parametrize(
    "names",
    [
        ("train_0", "train_1"),
        ("val", "test"),
        ("trains", "values", "latest"),
        ("train", "TESTAMENT"),
        ("train_a", "train_dev_tools"),
    ],
)
def test_names_that_do_not(names):
    assert require_training_apart("data", [f"test/train/{name}" for name in names]) is None


@pytest.mark.parametrize("opened", [scanned, tfpipe.stream])
def test_a_missing_shard(tmp_path, opened):
    for number in (0, 2):
        write_tfrecord(tmp_path / f"a-{number:05}-of-00003", RECORDS)
    for pattern in (tmp_path, tmp_path / "a-*"):
        with pytest.raises(tfpipe.DataError, match="a-00001-of-00003: this shard is missing"):
            opened(pattern)
    assert len(list(opened(tmp_path / "a-0000[02]*"))) == 4


@pytest.mark.parametrize("opened", [tfpipe.read, tfpipe.stream])
def test_a_folder_of_tensorflow_datasets_and_its_counts(tmp_path, opened):
    def promise(count):
        info = {"name": "news", "splits": [{"name": "train", "shardLengths": [str(count)]}]}
        (tmp_path / "dataset_info.json").write_text(json.dumps(info))

    write_tfrecord(tmp_path / "news-train.tfrecord-00000-of-00001", RECORDS)
    (tmp_path / "features.json").write_text("{}")
    promise(2)
    assert list(opened(tmp_path)) == RECORDS
    promise(30)
    with pytest.raises(tfpipe.DataError, match=r"2 records, but dataset_info\.json says 30"):
        list(opened(tmp_path))


def test_a_file_is_not_passed_over_for_its_name_alone(tmp_path):
    for name in ("state.json", "features.json", "license.jsonl"):
        write_jsonl(tmp_path / name, RECORDS)
    (tmp_path / "README.md").write_text("About")
    assert scanned(tmp_path) == RECORDS * 3


def test_line_feeds_end_the_lines_of_a_file_that_has_any(tmp_path):
    (tmp_path / "a.source").write_bytes(b"a\rb\rc\rd\ne\n")
    (tmp_path / "a.target").write_bytes(b"x\ry")
    assert scanned(tmp_path / "a.source") == pairs(("a\rb\rc\rd", "x"), ("e", "y"))


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_tables_line_ends_do_not_change_its_records(tmp_path, end):
    (path := tmp_path / "a.csv").write_bytes('article,abstract\n"a\nb",c\n'.replace("\n", end).encode())
    assert scanned(path) == pairs(("a\nb", "c"))


def test_an_index_that_is_shorter_than_its_tokens(tmp_path):
    tfpipe.write_indexed([[1, 2], [3]], tmp_path / "a")
    (tmp_path / "a.bin").write_bytes(b"\0\0" + (tmp_path / "a.bin").read_bytes())
    with pytest.raises(tfpipe.DataError, match=r"14 bytes, but a\.idx says 12"):
        tfpipe.read(tmp_path / "a")


def test_capital_marks_are_no_words(cli, tmp_path):
    record = {"abstract": "<S> a b </S> <S> c </S>", "summary": "c\na b"}
    path = write_jsonl(tmp_path / "a", [record])
    scores = json.loads(
        cli("score", path, "--reference-field=abstract", "--prediction-field=summary", "--json").out
    )
    assert (scores["rouge1"], scores["rougeLsum"]) == (100, 100)


def test_tokenised_text_is_split_at_spaces(cli, tmp_path):
    records = pairs(*((f"the <unk> -lrb- {n} -rrb- fell , and rose .", "it fell") for n in range(3)))
    cli("prepare", "--train", write_jsonl(tmp_path / "a", records), "--out", tmp_path / "out")
    vocab = tfpipe.load(tmp_path / "out").vocab
    assert (vocab.tokenizer, "-lrb-" in vocab) == ("whitespace", True)
    raw = write_jsonl(tmp_path / "b", pairs(("It fell, rose, and fell.", "<s> It fell. </s>")))
    cli("prepare", "--train", raw, "--out", tmp_path / "raw")
    assert tfpipe.load(tmp_path / "raw").vocab.tokenizer == "words"


def test_documents_for_a_language_model(cli, tmp_path):
    def prepare(path, *flags, status=0):
        flags = "--task=lm", "--tokenizer=bytes", "--force", *flags
        return cli("prepare", "--train", path, "--out", tmp_path / "out", *flags, status=status)

    (verse := tmp_path / "verse.txt").write_text(
        text := "The gulls go out,\nthe boats come in.\n\nAnd so on.\n"
    )
    assert "--whole-file" in prepare(verse, status=2).err
    prepare(verse, "--whole-file")
    assert [ids.tolist() for ids in read_indexed(tmp_path / "out/train")[0]] == [[*text.encode(), 256]]

    alpaca = write_jsonl(tmp_path / "a.jsonl", [{"instruction": "Name one.", "input": "", "output": "Reef."}])
    assert "tfpipe.Instruct" in prepare(alpaca, status=2).err
    prepare(alpaca, "--source-field", "output")
    assert [ids.tolist() for ids in read_indexed(tmp_path / "out/train")[0]] == [[*b"Reef.", 256]]


@pytest.mark.parametrize("form", ["jsonl", "parquet"])
def test_squad_as_rows(cli, tmp_path, form):
    import pandas

    answers = {"text": ["June"], "answer_start": [13]}
    rows = [
        {"id": "x", "title": "T", "context": "It closed in June.", "question": "When?", "answers": answers}
    ]
    path = write_jsonl(tmp_path / "a", rows)
    if form == "parquet":
        pandas.DataFrame(rows).to_parquet(path)
    cli("prepare", "--task", "qa", "--train", path, "--out", tmp_path / "out")
    for (question,) in (tfpipe.read(path, keep="id"), tfpipe.load(tmp_path / "out")["train"]):
        assert question["support"] == ["It closed in June."]
        assert question["answers"] == [{"text": "June", "span": [13, 17], "doc_idx": 0}]
