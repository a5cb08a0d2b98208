"""Splits that name their texts differently, as DialogSum's do."""

import csv

import pytest

import tfpipe
from tests.data.test_file_stream import write_parquet
from tests.support import scanned, write_jsonl
from tfpipe.files.options import ReadOptions
from tfpipe.pairs.splits import scan_splits

TRAIN = [{"fname": "train_0", "dialogue": "#Person1#: Hi.", "summary": "A greeting.", "topic": "manners"}]
TEST = [
    {"fname": "test_0", "dialogue": "Bye.", "summary2": "b", "topic1": "x", "summary1": "a", "summary3": "c"}
]
EXPECTED = [{"article": "Bye.", "abstract": "a", "alternatives": ["b", "c"]}]


def write_csv(path, records):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([records[0], *(record.values() for record in records)])


def texts(folder, train=TRAIN, test=TEST, write=write_jsonl, **options):
    write(folder / "a", train)
    write(folder / "b", test)
    scans = scan_splits({"train": [str(folder / "a")], "test": [str(folder / "b")]}, ReadOptions(**options))
    return [list(scan.texts()) for scan in scans.values()]


@pytest.mark.parametrize("write", [write_jsonl, write_csv, write_parquet])
@pytest.mark.parametrize("target", [None, "summary", ["summary", "summary1", "summary2", "summary3"]])
def test_numbered_names_are_references(tmp_path, write, target):
    plain = [{"article": "#Person1#: Hi.", "abstract": "A greeting."}]
    assert texts(tmp_path, write=write, target_field=target) == [plain, EXPECTED]
    assert texts(tmp_path, TEST, TRAIN, write=write, target_field=target) == [EXPECTED, plain]


def test_each_split_takes_those_of_the_named_targets_that_it_has(tmp_path):
    train, test = texts(tmp_path, target_field=["topic", "summary3"])
    assert (train[0]["abstract"], test[0]["abstract"]) == ("manners", "c")
    with pytest.raises(tfpipe.DataError, match="no field 'sumary1'"):
        texts(tmp_path, target_field=["summary", "sumary1"])


def test_a_numbered_source_is_never_taken_for_a_missing_target(tmp_path):
    with pytest.raises(tfpipe.DataError, match="no field 'text2'"):
        texts(
            tmp_path,
            [{"text1": "a", "text2": "b"}],
            [{"text1": "c"}],
            source_field="text1",
            target_field="text2",
        )


def test_one_file_alone_prefers_a_plain_name_to_numbered_ones_and_those_to_a_title(tmp_path):
    assert scanned(write_jsonl(tmp_path / "a", [TEST[0] | {"title": "t"}])) == EXPECTED
    assert list(tfpipe.stream(tmp_path / "a")) == EXPECTED
    assert scanned(write_jsonl(tmp_path / "b", [TEST[0] | {"summary": "s"}]))[0]["abstract"] == "s"


@pytest.mark.slow
def test_prepare_keeps_all_the_references(cli, tmp_path):
    train, test = write_jsonl(tmp_path / "a", TRAIN), write_jsonl(tmp_path / "b", TEST)
    cli("prepare", "--train", train, "--test", test, "--out", tmp_path / "data")
    assert list(tfpipe.load(tmp_path / "data")["test"]) == EXPECTED
