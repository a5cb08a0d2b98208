"""What `tfpipe.stream` reads, and what it says of damage."""

import gzip
import itertools
import re
import uuid

import pytest
import tensorflow as tf

import tfpipe
from tests.support import (
    example_bytes,
    feature,
    make_vocab,
    numbered,
    pairs,
    write_jsonl,
    write_shards,
    write_tfrecord,
)

RECORDS = numbered(700)


@pytest.fixture
def task(tmp_path_factory):
    return tfpipe.Summarize(make_vocab(tmp_path_factory.mktemp("vocab"), ["w1", "w2"]))


def test_plain_gzip_and_zlib_files_anywhere(tmp_path):
    remote = f"ram://{uuid.uuid4().hex}"
    for number, compression in enumerate(["", "GZIP", "ZLIB"]):
        for folder in (tmp_path, remote):
            write_tfrecord(f"{folder}/part-{number}", RECORDS[number * 300 :][:300], compression)
    (tmp_path / "dataset_info.json").write_text("{}")
    (tmp_path / "_SUCCESS").touch()
    for data in (f"file://{tmp_path}", remote, [f"{remote}/part-[12]", f"{remote}/part-0"]):
        assert list(tfpipe.stream(data, keep=["id"])) == RECORDS
    with pytest.raises(tfpipe.DataError, match="it is plain, not GZIP"):
        tfpipe.stream(tmp_path, compression="gzip")
    assert list(tfpipe.read(f"{remote}/*", keep=["id"])) == RECORDS
    assert len(tfpipe.read(f"file://{tmp_path}/part-0")) == 300


def test_gzip_files_that_were_joined(tmp_path):
    halves = (
        write_tfrecord(tmp_path / "a", part, "GZIP").read_bytes() for part in (RECORDS[:9], RECORDS[9:])
    )
    (tmp_path / "joined").write_bytes(b"".join(halves))
    assert list(tfpipe.stream(tmp_path / "joined", keep="id")) == RECORDS


@pytest.mark.parametrize("target", ["highlights", "targets"])
@pytest.mark.filterwarnings("ignore:.*the lists in")
def test_lists_are_joined_as_read_joins_them(tmp_path, target):
    records = [{"text": ["a", "b"], target: "c"}] * 150 + [{"text": ["a .", "b ."], target: [" ", "c", "d"]}]
    path = write_tfrecord(tmp_path / "a", records)
    assert list(tfpipe.stream(path)) == list(tfpipe.read(path))


def test_sequence_examples(tmp_path, cli):
    def example(number):
        lists = {
            "document": [["Zoë", "won"], ["again"]],
            "summary": ["yes"],
            "tags": [1, [2, 3]][: 1 + number],
        }
        return tf.train.SequenceExample(
            context={"feature": {"id": feature(number)}},
            feature_lists={
                "feature_list": {name: {"feature": map(feature, steps)} for name, steps in lists.items()}
            },
        ).SerializeToString()

    path = write_tfrecord(tmp_path / "a", map(example, range(2)))
    texts = {"article": "Zoë won again", "abstract": "yes"}
    expected = [texts | {"id": 0, "tags": [1]}, texts | {"id": 1, "tags": [1, 2, 3]}]
    assert list(tfpipe.stream(path, keep=["id", "tags"])) == expected
    assert cli("cat", path).out.count("Zoë won again") == 2


def test_every_kind_of_dataset():
    records, texts = RECORDS[:200], pairs(*((r["article"], r["abstract"]) for r in RECORDS[:200]))
    columns = {key: [record[key] for record in records] for key in records[0]}
    slices = tf.data.Dataset.from_tensor_slices
    assert list(tfpipe.stream(slices(columns), keep=["id"])) == records
    assert list(tfpipe.stream(slices(list(map(example_bytes, records))), keep=["id"])) == records
    assert list(tfpipe.stream(slices((columns["article"], columns["abstract"])))) == texts
    sentences = slices(columns).map(
        lambda r: r | {"article": tf.strings.split(r["article"]), "more": {"a": 1}}
    )
    assert [r["article"] for r in tfpipe.stream(sentences)] == [r["article"].strip() for r in records]
    endless = tfpipe.stream(slices(columns).repeat(), keep=["id"])
    assert list(itertools.islice(endless, 450)) == (records * 3)[:450]
    with pytest.raises(tfpipe.DataError, match="unbatch"):
        tfpipe.stream(slices(columns).batch(4))


def check_that_it_names(path, loader):
    with pytest.raises(tfpipe.DataError) as caught:
        list(loader)
    assert caught.value.file == str(path)
    with pytest.raises(
        tf.errors.InvalidArgumentError, match=f"{re.escape(str(path))}: .*Copy the file again"
    ):
        list(loader.dataset())


def flipped(content):
    return content[:-900] + bytes([content[-900] ^ 1]) + content[-899:]


LAST = len(example_bytes(RECORDS[-1])) + 16
DAMAGE = {
    "a flipped byte": ("", flipped),
}
SLOW_DAMAGE = {
    "a cut in a header": ("", lambda content: content[: 5 - LAST]),
    "no gzip trailer": ("GZIP", lambda content: content[:-8]),
    "a cut in a record": ("", lambda content: content[:-9]),
    "cut gzip": ("GZIP", lambda content: content[: len(content) // 2]),
    "flipped gzip": ("GZIP", flipped),
    "cut zlib": ("ZLIB", lambda content: content[: len(content) // 2]),
    "another format": ("", lambda content: b"article,abstract\na,b\n"),
    "another gzipped format": ("", lambda content: gzip.compress(b"article,abstract\na,b\n")),
    "two bytes": ("", lambda content: content[:2]),
}


@pytest.mark.parametrize(
    "name", [*DAMAGE, *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW_DAMAGE)]
)
def test_damage_names_its_file(tmp_path, task, name):
    compression, damage = (DAMAGE | SLOW_DAMAGE)[name]
    path = write_shards(tmp_path, RECORDS, 2, compression) / "part-001"
    path.write_bytes(damage(path.read_bytes()))
    check_that_it_names(path, tfpipe.Loader(tfpipe.stream(tmp_path), task, batch_size=8))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"abstract": None}, "no field 'abstract'"),
        ({"article": b"caf\xe9"}, "not valid UTF-8"),
        pytest.param({"id": "seven"}, "'id' is one string, but one int64", marks=pytest.mark.slow),
        pytest.param({"id": [1, 2]}, "'id' is a list of int64", marks=pytest.mark.slow),
        pytest.param({"w": -1.0}, "not a number from 0 up", marks=pytest.mark.slow),
    ],
)
def test_a_bad_record_is_named_when_it_is_reached(tmp_path, change, cause):
    records = [record | {"w": 1.0} for record in RECORDS]
    records[499] = {key: value for key, value in (records[499] | change).items() if value is not None}
    records = iter(tfpipe.stream(write_tfrecord(tmp_path / "a", records), keep=["id"], weight_field="w"))
    assert next(records)["id"] == 0
    with pytest.raises(tfpipe.DataError, match=cause) as caught:
        list(records)
    assert caught.value.record == 500


def test_a_file_that_goes_missing(tmp_path):
    records = tfpipe.stream(write_shards(tmp_path, RECORDS, 2))
    (tmp_path / "part-001").unlink()
    with pytest.raises(tfpipe.DataError, match="part-001: it cannot be read"):
        list(records)


@pytest.mark.parametrize("damage", [flipped, lambda content: content[:-LAST]])
@pytest.mark.slow_after_first
def test_damage_that_a_source_meets_in_mid_run(tmp_path, task, damage):
    path = write_tfrecord(tmp_path / "b", RECORDS)
    loader = tfpipe.Loader(tfpipe.read([write_tfrecord(tmp_path / "a", RECORDS), path]), task, batch_size=8)
    path.write_bytes(damage(path.read_bytes()))
    check_that_it_names(path, loader)


def test_what_cannot_be_done_says_what_to_use(tmp_path, task, monkeypatch):
    monkeypatch.setattr("tfpipe.files.objects._SUSPICIOUSLY_MANY", 100)
    with pytest.raises(tfpipe.DataWarning, match=r"never ends, use tfpipe\.stream"):
        tfpipe.read(RECORDS[0] for _ in itertools.count())
    for data in (itertools.cycle(RECORDS), itertools.repeat(RECORDS[0]), tf.data.Dataset.range(3)):
        with pytest.raises(tfpipe.ConfigError, match=r"tfpipe\.stream"):
            tfpipe.read(data)
    with pytest.raises(tfpipe.DataError, match=r"not TFRecord.*\n.*tfpipe\.read"):
        list(tfpipe.stream([write_tfrecord(tmp_path / "a", RECORDS), write_jsonl(tmp_path / "b", RECORDS)]))
    with pytest.raises(tfpipe.ConfigError, match=r"Instruct cannot follow random_map.*\n.*tfpipe\.stream"):
        tfpipe.Loader(
            tfpipe.read(RECORDS).random_map(lambda it, _: it), tfpipe.Instruct("bytes", 8), batch_size=2
        )
    with pytest.raises(tfpipe.DataError, match="target_field"):
        tfpipe.Loader(tfpipe.stream(write_tfrecord(tmp_path / "c", [{"article": "a"}])), task, batch_size=2)
    for remote in (
        lambda path: tfpipe.write(RECORDS, path),
        tfpipe.Predictor.load,
        tfpipe.load,
        task.vocab.save,
    ):
        with pytest.raises(tfpipe.ConfigError, match="ram://out is remote"):
            remote("ram://out")


def test_a_plain_file_whose_first_length_spells_gzips_magic(tmp_path):
    record = {"article": "a" * 500_000, "abstract": "b"}
    record["article"] += "a" * (0x088B1F - len(example_bytes(record)))
    assert write_tfrecord(tmp_path / "a", [record]).read_bytes().startswith(b"\x1f\x8b\x08")
    assert list(tfpipe.stream(tmp_path / "a")) == [record]


def test_a_folder_of_several_splits(tmp_path, cli):
    for folder in (tmp_path, f"ram://{uuid.uuid4().hex}"):
        for split in ("train", "validation"):
            write_tfrecord(f"{folder}/news-{split}.tfrecord-00000", RECORDS[:2])
        with pytest.raises(tfpipe.DataError, match="mixes training files"):
            tfpipe.stream(folder)
        assert len(cli("cat", folder).out.splitlines()) == 4
        assert len(list(tfpipe.stream([f"{folder}/*train*", f"{folder}/*val*"]))) == 4
    assert "Name one split" in cli("train", folder, "--out", tmp_path / "run", status=2).err


def test_a_generator_that_cannot_start_again():
    examples = list(map(example_bytes, RECORDS))
    once, spec = iter(examples), tf.TensorSpec([], tf.string)
    assert (
        list(tfpipe.stream(tf.data.Dataset.from_generator(lambda: once, output_signature=spec), keep="id"))
        == RECORDS
    )
    again = tfpipe.stream(tf.data.Dataset.from_generator(lambda: examples, output_signature=spec), keep="id")
    assert list(again) == RECORDS
    assert tfpipe.stream(tf.data.Dataset.from_tensor_slices(examples).shuffle(700).repeat()).is_endless
