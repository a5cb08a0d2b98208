import random
import shutil

import pytest
import tensorflow as tf

import tfpipe
from tests.support import assert_same_arrays, make_vocab, pairs, write_jsonl
from tfpipe.api import prepare
from tfpipe.files.options import ReadOptions
from tfpipe.summarize import token_groups
from tfpipe.summarize.prepare import prepare as module
from tfpipe.summarize.stored_ids import StoredPairs
from tfpipe.training.corpus.options import PrepareOptions

WORDS = [f"w{n}" for n in range(40)] + ["W1", "W39,", "Zoë's", "[UNK]", "<s>", "3.5"]
SHORT = {"max_enc_steps": 6, "max_dec_steps": 9}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Several shards, each of several groups. Few of its words are in the sample that is tokenised first."""
    chance, root = random.Random(0), tmp_path_factory.mktemp("stored")
    texts = ("w0 " + " ".join(chance.choices(WORDS, k=chance.randrange(70))) for _ in range(800))
    records = [
        record | {"id": f"#{n}", "tags": [*range(n % 3)], "weight": n / 4}
        for n, record in enumerate(pairs(*zip(texts, texts, strict=True)))
    ]
    options = PrepareOptions(
        ReadOptions(keep=["id", "tags"], weight_field="weight"), vocab_size=40, val_share=0.1
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "_RECORDS_PER_SHARD", 150)
        patch.setattr(module, "_SAMPLE_CHARACTERS", 1)
        patch.setattr(token_groups, "_BYTES_AT_ONCE", 2**14)
        prepare({"train": write_jsonl(root / "a", records)}, root / "out", options)
    return root / "out"


@pytest.fixture
def copy(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "copy")


def flip(path, at):
    content = bytearray(path.read_bytes())
    content[at] ^= 4
    path.write_bytes(content)


def loader_of(folder, **settings):
    corpus = tfpipe.load(folder)
    return tfpipe.Loader(corpus["train"], tfpipe.Summarize(corpus.vocab), batch_size=64, **settings)


def slow(*case):
    return pytest.param(*case, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("size", "options", "settings"),
    [
        (None, {"word_shapes": True}, {"batch_size": 7}),
        (12, SHORT | {"word_shapes": True}, {"batch_size": 7, "keep_text": True}),
        slow(None, SHORT, {"batch_size": 7, "keep_text": True, "shuffle": False}),
        slow(12, {"max_enc_steps": 30, "pointer_gen": False}, {"batch_size": 7, "batching": "bucket"}),
        slow(12, {"max_enc_steps": 31}, {"max_tokens": 500}),
        slow(None, SHORT, {"batch_size": 8, "boundaries": [3, 6], "rank": 1, "world_size": 2}),
    ],
)
@pytest.mark.slow_after_first
def test_stored_ids_give_the_batches_of_the_text(folder, size, options, settings):
    source = tfpipe.load(folder)["train"]
    task = tfpipe.Summarize(tfpipe.Vocab.load(folder / "vocab", max_size=size, tokenizer="words"), **options)
    ids, text = (tfpipe.Loader(records, task, **settings) for records in (source, source.map(dict)))
    assert isinstance(ids.usable[0], StoredPairs)
    assert ids.fingerprint == text.fingerprint
    for found, expected in zip(ids, text.dataset().as_numpy_iterator(), strict=True):
        assert_same_arrays(found, expected)


@pytest.mark.parametrize(
    "settings",
    [
        {"batch_size": 64, "world_size": 4, "rank": 3},  # The last batch has no row for this rank.
        {"batch_size": 64, "world_size": 4, "rank": 2, "shuffle": False},
        {"batch_size": 14, "world_size": 7, "rank": 4, "boundaries": [9, 30, 50, 80], "epochs": 2},
        {"batch_size": 14, "world_size": 14, "rank": 0, "drop_remainder": True},
        {"batch_size": 400, "world_size": 20, "rank": 19},  # Nor has the whole window.
    ],
    ids=str,
)
@pytest.mark.slow_after_first
def test_a_rank_unpacks_only_its_own_rows_and_pads_them_like_the_whole_batch(folder, monkeypatch, settings):
    unpacked, gather = [], StoredPairs.gather

    def counting(self, numbers):
        tf.numpy_function(lambda numbers: unpacked.extend(numbers), [numbers], [])
        return gather(self, numbers)

    monkeypatch.setattr(StoredPairs, "gather", counting)
    corpus = tfpipe.load(folder, keep=["id"])
    task = tfpipe.Summarize(corpus.vocab, max_enc_steps=80)
    ids, text = (tfpipe.Loader(it, task, **settings) for it in (corpus["train"], corpus["train"].map(dict)))
    batches = list(ids)
    assert len(unpacked) == sum(batch["example_mask"].sum() for batch in batches)
    for found, in_graph, expected in zip(batches, ids.dataset().as_numpy_iterator(), text, strict=True):
        assert_same_arrays(found, expected)
        assert_same_arrays(in_graph, expected)


@pytest.mark.slow
def test_ranks_have_one_shape_when_a_subclass_changes_the_lengths(folder):
    class Longer(tfpipe.Summarize):
        takes_stored_ids = True

        def encode(self, records):
            tensors = super().encode(records)
            wider = {key: tf.pad(tensors[key], [[0, 0], [1, 0]]) for key in ("enc_batch", "enc_padding_mask")}
            return tensors | wider | {"enc_lens": tensors["enc_lens"] + 1}

    corpus = tfpipe.load(folder, keep=())
    task = Longer(corpus.vocab, pointer_gen=False)
    ranks = (tfpipe.Loader(corpus["val"], task, batch_size=4, rank=rank, world_size=2) for rank in (0, 1))
    for first, second in zip(*ranks, strict=True):
        longest = max(*first["enc_lens"], *second["enc_lens"])
        assert first["enc_batch"].shape == second["enc_batch"].shape == (2, longest)


@pytest.mark.slow
def test_a_blend_of_stored_ids(folder):
    corpus = tfpipe.load(folder)
    task, splits = tfpipe.Summarize(corpus.vocab), [corpus["train"], corpus["val"]]
    ids, text = (
        tfpipe.Loader(tfpipe.blend(parts, [0.99, 0.01]), task, batch_size=8)
        for parts in (splits, [split.map(dict) for split in splits])
    )
    for found, expected in zip(ids, text, strict=True):
        assert_same_arrays(found, expected)


def test_the_vocabulary_is_the_one_that_the_text_gives(folder, tmp_path):
    corpus = tfpipe.load(folder)
    tfpipe.Vocab.build(corpus["train"], max_size=40, tokenizer="words").save(tmp_path / "vocab")
    assert (tmp_path / "vocab").read_text() == (folder / "vocab").read_text()


def test_other_ids_come_from_the_text(folder, tmp_path):
    for obstacle, vocab in {
        "convention": tfpipe.Vocab.load(folder / "vocab", tokenizer="words", convention="see2017"),
        "tokenizer": tfpipe.Vocab.load(shutil.copy(folder / "vocab", tmp_path / "alone")),
        "vocabulary": make_vocab(tmp_path, WORDS[39::-1], tokenizer="words"),
    }.items():
        with pytest.warns(tfpipe.DataWarning, match=f"for another {obstacle}"):
            (usable,) = tfpipe.Summarize(vocab).select([tfpipe.load(folder)["val"]], False)
        assert "article" in usable.fields


def test_training_reads_no_text_and_damage_to_it_is_named_when_it_is_read(copy):
    flip(copy / "train_00001.tfrecord", 30)
    loader = loader_of(copy)
    assert sorted(batch["id"].size for batch in loader)[-1] == 64
    assert loader.fingerprint["data"].startswith("360 records")
    for read in (lambda: loader.source[150], lambda: list(loader_of(copy, keep_text=True))):
        with pytest.raises(
            tfpipe.DataError, match=r"train_00001.tfrecord, record 1 \(byte 0\): it is corrupt"
        ):
            read()
    with pytest.warns(tfpipe.DataWarning, match="Skipped 1 "):
        assert len(tfpipe.load(copy, on_error="skip")["train"]) == 359


@pytest.mark.slow
def test_a_flipped_byte_is_named_wherever_it_lies_and_upgrade_mends_it(cli, folder, copy):
    path, loader = copy / "ids_train", loader_of(copy, keep_text=True)
    expected = list(loader)
    size, dataset = path.stat().st_size, loader.dataset(0)
    for at in (0, 127, size - 1, *random.Random(0).sample(range(size), 12)):
        flip(path, at)
        try:
            with loader.explaining_errors():
                found = list(dataset.as_numpy_iterator())
        except tfpipe.DataError as error:
            assert (error.file, error.byte) == (str(path), at // 128 * 128)  # noqa: PT017
        else:  # Kept fields come with the text, so their blocks are not read.
            assert 128 <= at < size - 1
            for batch, wanted in zip(found, expected, strict=True):
                assert_same_arrays(batch, wanted)
        flip(path, at)
    flip(path, 130)
    with pytest.raises(tf.errors.OpError, match=r"ids_train: it is corrupt.*tfpipe upgrade"):
        list(dataset)
    cli("upgrade", copy)
    assert {file.name: file.read_bytes() for file in copy.iterdir()} == {
        file.name: file.read_bytes() for file in folder.iterdir()
    }


@pytest.mark.parametrize("name", ["ids_train", "sizes_train"])
def test_without_its_ids_a_folder_gives_its_text(copy, name):
    (copy / name).write_bytes(b"")
    with pytest.warns(
        tfpipe.DataWarning, match=f"{name}: it has 0 bytes.*text is encoded instead.*tfpipe upgrade"
    ):
        source = tfpipe.load(copy)["train"]
    assert len(list(source)) == 360


@pytest.mark.parametrize("name", ["train_00001.tfrecord", "vocab"])
def test_upgrade_refuses_damaged_text(cli, copy, name):
    flip(copy / name, 30)
    assert f"{name}: its checksum" in cli("upgrade", copy, status=2).err
    assert "no such folder" in cli("upgrade", copy / "nothing", status=2).err


def test_a_wrong_count_in_the_manifest_is_caught(copy):
    (path := copy / "manifest.json").write_text(path.read_text().replace('"records": 360', '"records": 350'))
    with pytest.raises(tfpipe.DataError, match="number of records"):
        tfpipe.load(copy)


def test_the_ids_of_a_folder_with_the_same_lengths_are_not_taken(tmp_path):
    make_vocab(tmp_path, "ab")
    for name in "ab":
        path = write_jsonl(tmp_path / f"{name}.jsonl", pairs((name, "a"), *[("a", "a")] * 99))
        prepare({"train": path}, tmp_path / name, PrepareOptions(vocab=tmp_path / "vocab"))
    shutil.copy(tmp_path / "a/ids_train", tmp_path / "b")
    with pytest.warns(tfpipe.DataWarning, match="ids_train: its checksum"):
        tfpipe.load(tmp_path / "b")["train"]


def test_blocks_that_changed_places_are_caught(copy):
    content = (copy / "ids_train").read_bytes()
    (copy / "ids_train").write_bytes(content[:128] + content[256:384] + content[128:256] + content[384:])
    with pytest.raises(tfpipe.DataError, match=r"ids_train \(byte 128\): it is corrupt.*\n.*tfpipe upgrade"):
        list(loader_of(copy))


def test_a_subclass_with_its_own_encode_gets_the_text(folder):
    class Mine(tfpipe.Summarize):
        def encode(self, records):
            return super().encode(records)

    corpus = tfpipe.load(folder)
    assert "article" in Mine(corpus.vocab).select([corpus["val"]], False)[0].fields
