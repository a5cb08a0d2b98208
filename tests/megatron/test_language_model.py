import itertools

import numpy as np
import pytest
import tensorflow as tf

import tfpipe
from tests.support import BERT, GPT, read_indexed, stacked

MASKS = ("eod_mask_loss", "reset_position_ids", "reset_attention_mask")


def sample(text, eod_id, eod_mask_loss, reset_position_ids, reset_attention_mask):
    """By a loop over the ends of documents."""
    tokens, length = text[:-1], len(text) - 1
    loss, positions, segments = np.ones(length), np.arange(length), np.zeros(length)
    allowed = np.tri(length, dtype=bool)
    for end in np.flatnonzero(tokens == eod_id):
        segments[end + 1 :] += 1
        loss[end] = not eod_mask_loss
        if reset_position_ids:
            positions[end + 1 :] = np.arange(length - end - 1)
        if reset_attention_mask:
            allowed[end + 1 :, : end + 1] = False
    keys = ("tokens", "labels", "loss_mask", "position_ids", "segment_ids", "attention_mask")
    return dict(zip(keys, (tokens, text[1:], loss, positions, segments, allowed[None]), strict=True))


@pytest.mark.parametrize("flags", list(itertools.product([False, True], repeat=3)))
@pytest.mark.parametrize(("name", "eod_id"), [(GPT, 4999), (BERT, 119)])
@pytest.mark.slow_after_first
def test_unshuffled_batches_are_slices_of_the_real_tokens(data, name, eod_id, flags):
    stream, options = np.concatenate(read_indexed(data / name)[0]), dict(zip(MASKS, flags, strict=True))
    task = tfpipe.LanguageModel(61, eod_id=eod_id, create_attention_mask=True, **options)
    got = stacked(tfpipe.Loader(tfpipe.read(data / name), task, batch_size=500, shuffle=False).dataset())
    expected = [
        sample(stream[start : start + 62], eod_id, *flags) for start in range(0, len(stream) - 61, 61)
    ]
    assert got["segment_ids"].any()
    for key in expected[0]:
        assert np.array_equal(got[key], [each[key] for each in expected]), key


@pytest.fixture
def counting(tmp_path):
    """300 documents, which hold the ids from 1 up, and each end in 0."""
    ends = np.cumsum(np.random.default_rng(0).integers(1, 30, 300))
    documents = [[*ids, 0] for ids in np.split(np.arange(1, ends[-1] + 1), ends[:-1])]
    return tfpipe.read(tfpipe.write_indexed(documents, tmp_path / "counting")[0])


def test_the_last_label_the_short_sample_and_megatrons_mask(tmp_path):
    source = tfpipe.read(tfpipe.write_indexed([[1, 2, 0], [3, 4, 0]], tmp_path / "a")[0])

    def rows(**options):
        task = tfpipe.LanguageModel(4, eod_id=0, drop_last_partial_validation_sequence=False, **options)
        return stacked(tfpipe.Loader(source, task, batch_size=2, shuffle=False).dataset())

    got = rows(create_attention_mask=True, megatron_mask=True)
    assert (got["tokens"].tolist(), got["loss_mask"].tolist()) == (
        [[1, 2, 0, 3], [4, 0, 0, 0]],
        [[1] * 4, [1, 0, 0, 0]],
    )
    assert np.array_equal(got["attention_mask"][0, 0], ~np.tri(4, dtype=bool))
    got = rows(add_extra_token_to_sequence=False)
    assert (got["labels"][0].tolist(), got["loss_mask"][0].tolist()) == ([2, 0, 3, 0], [1, 1, 1, 0])


def test_documents_and_samples_are_shuffled_anew_and_stay_whole(counting):
    dataset = tfpipe.Loader(counting, tfpipe.LanguageModel(16), batch_size=8).dataset()
    epochs = [stacked(dataset) for _ in range(2)]
    for rows in epochs:
        tokens, labels = rows["tokens"], rows["labels"]
        assert ((labels == tokens + 1) | (labels == 0) | (tokens == 0)).all()
        assert len(set(tokens[tokens > 0])) == (tokens > 0).sum()
        assert tokens.size > counting.weight - 17
        assert abs(np.corrcoef(np.arange(len(tokens)), tokens.max(1))[0, 1]) < 0.2
    follows = [
        set(zip(rows["tokens"][:, :-1].flat, rows["labels"][:, 1:].flat, strict=True)) for rows in epochs
    ]
    assert len(follows[0] - follows[1]) > 400  # A document has other neighbours.


@pytest.mark.slow
def test_ranks_slice_one_order_from_any_batch(counting):
    def tokens(start, **options):
        loader = tfpipe.Loader(counting, tfpipe.LanguageModel(16), batch_size=12, epochs=2, seed=3, **options)
        return [
            batch["tokens"][batch["example_mask"] > 0] for batch in loader.dataset(start).as_numpy_iterator()
        ]

    ranks = [tokens(20, rank=rank, world_size=3) for rank in range(3)]
    for whole, *parts in zip(tokens(0)[20:], *ranks, strict=True):
        assert np.array_equal(whole, np.concatenate(parts))


def test_a_stale_or_damaged_index_is_built_again(tmp_path, monkeypatch):
    monkeypatch.setenv("TFPIPE_CACHE", str(tmp_path / "cache"))

    def tokens(documents):
        source = tfpipe.read(tfpipe.write_indexed(documents, tmp_path / "a", force=True)[0])
        return stacked(tfpipe.Loader(source, tfpipe.LanguageModel(2), batch_size=9, shuffle=False).dataset())[
            "tokens"
        ].tolist()

    assert tokens([[1, 2, 3]]) == [[1, 2]]
    assert tokens([[4], [5, 6, 7, 8]]) == [[4, 5], [6, 7]]
    for index in (tmp_path / "cache").glob("*.data"):
        index.write_bytes(bytes(index.stat().st_size))
    assert tokens([[1, 2, 3]]) == [[1, 2]]


def test_mistakes(counting):
    for name in MASKS:
        with pytest.raises(tfpipe.ConfigError, match=f"{name} needs eod_id"):
            tfpipe.LanguageModel(8, **{name: True})
    with pytest.raises(tfpipe.DataError, match="counting: it has no samples"):
        tfpipe.Loader(counting, tfpipe.LanguageModel(10**5), batch_size=1)
    with pytest.raises(tfpipe.DataError, match="prepare --task lm"):
        tfpipe.Loader(tfpipe.read([("a", "b")]), tfpipe.LanguageModel(8), batch_size=1)


@pytest.mark.parametrize(("dtype", "token"), [("int64", 2**32 + 5), ("float64", 2**31), ("float32", 1.5)])
def test_a_token_that_int32_cannot_hold_does_not_become_another(tmp_path, dtype, token):
    source = tfpipe.read(tfpipe.write_indexed([[1, token, 3]], tmp_path / "wide", dtype=dtype)[0])
    with pytest.raises(tf.errors.InvalidArgumentError, match="wide has a token that is no 32-bit id"):
        list(tfpipe.Loader(source, tfpipe.LanguageModel(2), batch_size=1).dataset())
