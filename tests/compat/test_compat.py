import pickle
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

import tfpipe
from tests.support import (
    ID_KEYS,
    example_bytes,
    expected_digests,
    feature,
    ids_digest,
    make_vocab,
    oracle,
    pairs,
    write_bin,
    write_jsonl,
    write_tfrecord,
)
from tfpipe.compat import batcher, data

WORDS = ["a", "b", "."]
RECORDS = pairs(
    *(
        (f"a zoë [PAD] {'b ' * (n % 4)}w{n}", f"<s> zoë w{n} </s> <s> {'x ' * (n % 3)}. </s>")
        for n in range(11)
    )
)
pytestmark = pytest.mark.filterwarnings("ignore:.*skipped")


def settings(**changes):
    usual = {"batch_size": 4, "max_enc_steps": 6, "max_dec_steps": 4, "pointer_gen": True, "mode": "train"}
    return SimpleNamespace(**usual | changes)


@pytest.fixture
def classic(tmp_path):
    make_vocab(tmp_path, WORDS)
    path = write_bin(tmp_path / "train_000.bin", [*RECORDS, *pairs(("", "x"))])
    return lambda convention="default": (str(path), data.Vocab(tmp_path / "vocab", 0, convention))


def id_rows(batch):
    return [
        [
            getattr(batch, key)[row, : getattr(batch, lengths)[row]].tolist()
            for key, lengths in ID_KEYS.items()
        ]
        for row in range(len(batch.enc_lens))
    ]


@pytest.mark.parametrize("single_pass", [True, False])
@pytest.mark.slow_after_first
def test_the_released_codes_ids(single_pass, request):
    folder = request.getfixturevalue("data")
    vocab = data.Vocab(folder / "cnndm" / "vocab", 50_000, convention="see2017")
    hps = settings(batch_size=5, max_enc_steps=400, max_dec_steps=100)
    batches = batcher.Batcher(folder / "cnndm" / "train_000.bin", vocab, hps, single_pass)
    found = [ids_digest(row) for _ in range(995 // 5) for row in id_rows(batches.next_batch())]
    order = list if single_pass else sorted
    assert order(found) == order(expected_digests(folder, "train_000"))


@pytest.mark.parametrize("convention", ["default", "see2017"])
@pytest.mark.parametrize("single_pass", [True, False])
@pytest.mark.slow_after_first
def test_batcher_batch_and_example_agree_with_the_oracle(classic, convention, single_pass):
    path, vocab = classic(convention)
    batches, seen = batcher.Batcher(path, vocab, settings(), single_pass, seed=0), []
    for _ in range(3 if single_pass else 12):
        batch = pickle.loads(pickle.dumps(batches.next_batch()))
        records = pairs(*zip(batch.original_articles, batch.original_abstracts, strict=True))
        expected = [oracle(record, WORDS, 6, 4, convention) for record in records]
        assert id_rows(batch) == [list(ids[:4]) for ids in expected]
        assert batch.art_oovs == [[word.decode() for word in ids[4]] for ids in expected]
        by_hand = batcher.Batch(
            [batcher.Example(*r.values(), vocab, settings()) for r in records], settings(), vocab
        )
        for name in [*(name for name in vars(batch) if name[0] != "_"), "original_abstracts_sents"]:
            np.testing.assert_equal(getattr(by_hand, name), getattr(batch, name))
        seen += records
    if single_pass:
        assert (seen, batches.next_batch(), batches.next_batch()) == (RECORDS, None, None)
    else:
        assert (len(seen), {str(r) for r in seen}) == (48, {str(r) for r in RECORDS})


@pytest.mark.slow
def test_decoding(classic, tmp_path):
    path, vocab = classic()
    assert batcher.Batcher(path, vocab, settings(mode="decode"), True).next_batch().enc_lens.tolist() == [
        6,
        6,
        5,
        4,
    ]
    path = write_bin(tmp_path / "test.bin", pairs(("a b", ""), ("b", "")))
    first, second = batcher.Batcher(path, classic("see2017")[1], settings(mode="decode"), True)
    assert (first.original_articles, second.enc_batch.tolist()) == (["a b"] * 4, [[5]] * 4)
    assert (first.dec_batch.tolist(), first.max_art_oovs, first.pad_id) == ([[2, 1, 1, 1]] * 4, 0, 1)
    endless = batcher.Batcher(path, vocab, settings(mode="decode"), False).next_batch()
    assert (len(endless.original_articles), endless.max_art_oovs) == (4, 1)


def test_an_example_from_sentences_pads_itself(classic):
    example = batcher.Example(b"a xq", ["xq b", "."], classic()[1], settings())
    example.pad_encoder_input(3, 0)
    example.pad_decoder_input(5, 0)
    assert (example.enc_input, example.enc_input_extend_vocab, example.enc_len) == ([4, 1, 0], [4, 7, 0], 2)
    assert (example.dec_input, example.target, example.dec_len) == ([2, 1, 5, 6, 0], [7, 5, 6, 3, 0], 4)
    assert batcher.Batch([example], settings(), classic()[1]).target_batch.tolist() == [[7, 5, 6, 3]]


def test_the_data_module(classic, tmp_path):
    path, vocab = classic()
    assert data.article2ids(["a", "xq", "[UNK]", "xq"], vocab) == ([4, 7, 8, 7], ["xq", "[UNK]"])
    assert data.abstract2ids([b"xq", "b", "yy"], vocab, ["xq"]) == [7, 5, 1]
    assert data.outputids2words(np.array([7, 4, 3]), vocab, ["xq"]) == ["xq", "a", data.STOP_DECODING]
    with pytest.raises(ValueError, match="no id 8"):
        data.outputids2words([8], vocab, ["xq"])
    assert data.abstract2sents(b"<s> a . </s> <s>b</s>") == [" a . ", "b"]
    assert data.show_art_oovs("a xq", vocab) == "a __xq__"
    assert data.show_abs_oovs("a xq yy", vocab, ["xq"]) == "a __xq__ !!__yy__!!"
    vocab.write_metadata(tmp_path / "words.tsv")
    assert (tmp_path / "words.tsv").read_text().split() == [
        vocab.PAD_TOKEN,
        "[UNK]",
        "[START]",
        "[STOP]",
        *WORDS,
    ]
    examples = list(data.example_generator(path, single_pass=True))
    assert examples[3].features.feature["article"].bytes_list.value == [RECORDS[3]["article"].encode()]
    assert [e for e, _ in zip(data.example_generator(path, False), range(24), strict=False)] == examples * 2
    with pytest.raises(tfpipe.ConfigError, match="hps has no max_enc_steps"):
        batcher.Batcher(path, vocab, SimpleNamespace(), True)


@pytest.mark.parametrize("write", [write_bin, write_tfrecord])
def test_example_generator_yields_the_stored_example_whole(tmp_path, write):
    records = [
        {"article": "a", "abstract": "b", "id": 7, "scores": [0.5, 1.5], "png": b"\xff\x00"},
        {"url": "c"},
    ]
    examples = data.example_generator(write(tmp_path / "a", records), single_pass=True)
    assert list(examples) == [tf.train.Example.FromString(example_bytes(record)) for record in records]


def test_example_generator_gives_any_file_the_classic_names(tmp_path):
    record = {"document": "a", "summary": "b"}
    (stored,) = data.example_generator(write_tfrecord(tmp_path / "a", [record]), single_pass=True)
    (converted,) = data.example_generator(write_jsonl(tmp_path / "b", [record]), single_pass=True)
    assert stored.features.feature.keys() == {*record, "article", "abstract"}
    assert converted.features.feature["abstract"] == stored.features.feature["abstract"] == feature("b")
    (tmp_path / "a").write_bytes((tmp_path / "a").read_bytes()[:-3])
    with pytest.raises(tfpipe.DataError, match=r"a, record 1 .* ends inside"):
        list(data.example_generator(tmp_path / "a", single_pass=True))
