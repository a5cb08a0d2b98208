import json

import numpy as np
import pytest
import tensorflow as tf

import tfpipe
from examples import language_model
from tests.support import GPT, stacked, write_jsonl


def loaders(arguments=(), **keys):
    return tfpipe.from_config(
        {"seq_length": 4, "data_path": "a"} | keys, **{"batch_size": 4} | dict(arguments)
    )


def tokens(loader, batches=-1):
    return stacked(loader.dataset().take(batches))["tokens"]


@pytest.mark.slow
def test_splits_are_runs_of_sequences(files):
    made = loaders(
        split="80,14.6,5.4",
        split_matrix=[[0, 0.8], [0.8, 0.946], [0.946, 1]],
        drop_last_partial_validation_sequence=False,
    )
    assert (tokens(made.train).shape, tokens(made.train).max() <= 320) == ((76, 4), True)
    assert sorted(tokens(made.validation).ravel()) == list(range(321, 381))
    assert len(set(tokens(made.test).ravel()) & set(range(381, 401))) == 16
    assert (loaders().validation, len(tokens(loaders(drop_last=False).train))) == (None, 99)


@pytest.mark.parametrize(
    "keys", [{"blend": [["a", "b"], [3, 7]], "data_path": None}, {"data_path": "0.3 a 0.7 b"}]
)
@pytest.mark.slow_after_first
def test_a_blend_is_within_one_sample_of_its_shares_at_every_step(files, keys):
    from_a = (
        tokens(
            tfpipe.from_config({"seq_length": 4, "train": {"train_iters": 200}} | keys, batch_size=4).train
        )[:, 0]
        < 1000
    )
    assert np.abs(np.cumsum(from_a) - 0.3 * np.arange(1, 801)).max() <= 1


def test_blocks_in_yaml_with_consumed_samples_and_ranks(files):
    (files / "c.yaml").write_text(
        """
model: {hidden_size: 8}
train: {global_batch_size: 8, micro_batch_size: 2}
validation: {eval_iters: 3}
dataset:
  _target_: megatron.bridge.training.config.GPTDatasetConfig
  blend_per_split: [[[a], null], [[a, b], null], null]
  multiple_validation_sets: true
  sequence_length: 4
  dataloader_type: batch
  path_to_cache: indices
  mmap_bin_files: false
  num_workers: 1
  pin_memory: true
  fast_cache_load: false
"""
    )
    with pytest.warns(tfpipe.DataWarning, match="no need of pin_memory"):
        whole, part = (
            tfpipe.from_config("c.yaml", **more)
            for more in ({}, {"consumed_samples": 104, "rank": 1, "world_size": 2})
        )
    assert np.array_equal(
        tokens(whole.train, 15).reshape(15, 8, 4)[13:, 1::2].reshape(8, 4), tokens(part.train, 2)
    )
    assert (len(tokens(whole.validation["b"])), whole.test, whole.micro_batch_size) == (24, None, 2)
    assert (
        whole.validation["a"].steps_per_epoch,
        tfpipe.callbacks.Resume("new", part.train).batches_trained,
    ) == (3, 13)
    assert list((files / "indices").iterdir())


@pytest.mark.slow
def test_cyclic_ranks_may_read_their_own_shares(files):
    def seen(rank, sharding):
        loader = loaders(
            {"rank": rank, "world_size": 2}, dataloader_type="cyclic", data_sharding=sharding
        ).train
        return loader.sharding, set(tokens(loader, 24).ravel())

    for sharding, name in ((True, "files"), (False, "batch")):
        (kind, first), (_, second) = seen(0, sharding), seen(1, sharding)
        assert (kind, len(first), first & second) == (name, 192, set())


def test_mock_data_and_the_dense_mask():
    def batch(**keys):
        block = {"_target_": "MockGPTDatasetConfig", "seq_length": 2048, "tokenizer": {"vocab_size": 50}}
        return next(tfpipe.from_config(block | keys, batch_size=2).train.dataset().as_numpy_iterator())

    first, again = batch(), batch(skip_getting_attention_mask_from_dataset=False, eod_mask_loss=True)
    assert np.array_equal(first["tokens"], again["tokens"])
    assert not np.array_equal(first["tokens"], batch(random_seed=1)["tokens"])
    assert np.array_equal(again["loss_mask"] == 0, again["tokens"] == 49)
    assert again.keys() - first.keys() == {"attention_mask"}


def test_an_external_dataset():
    block = {"dataloader_type": "external"}
    made = tfpipe.from_config(block, external=tf.data.Dataset.range(4), batch_size=2, consumed_samples=4)
    assert list(made.train.dataset().as_numpy_iterator()) == [2, 3]


def test_a_fine_tuning_folder(tmp_path):
    for name, count in (("training", 10), ("validation", 3)):
        write_jsonl(tmp_path / f"{name}.jsonl", [{"input": "q", "output": str(n)} for n in range(count)])
    block = {
        "_target_": "FinetuningDatasetConfig",
        "dataset_root": tmp_path,
        "seq_length": 4,
        "tokenizer": "bytes",
    }
    with pytest.raises(tfpipe.DataError, match="do_test: false"):
        tfpipe.from_config(block, batch_size=2)
    made = tfpipe.from_config(block | {"do_test": False, "max_train_samples": 6}, batch_size=2)
    assert len(set(tokens(made.train)[:, 2])) == 6
    assert tokens(made.validation).tolist() == [[ord("q"), ord(" "), digit, 256] for digit in b"012"]


def test_the_datasets_library_on_local_files(tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    path = write_jsonl(tmp_path / "a.jsonl", [{"q": "q", "a": str(n)} for n in range(10)])
    block = {
        "dataset_name": "json",
        "hf_kwargs": {"data_files": str(path)},
        "dataset_root": tmp_path / "cache",
    }
    made = tfpipe.from_config(
        block | {"seq_length": 4, "split": "train", "val_proportion": 0.2},
        batch_size=2,
        tokenizer="bytes",
        process_example_fn=lambda row, key="q": {"input": row[key], "output": row["a"]},
    )
    train, validation = (tokens(loader)[:, 2].tolist() for loader in (made.train, made.validation))
    assert (len(validation), bytes(sorted(train + validation))) == (2, b"0123456789")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"sequence_lenght": 4}, "Did you mean sequence_length"),
        ({"_target_": "os.system"}, "_target_"),
        ({"dataloader_type": "LDDL"}, "dataloader_type"),
        ({"fast_cache_load": True}, "fast_cache_load is not supported"),
        ({"data_path": "-1 a 2 b"}, "weights of data_path"),
        ({"data_path": None}, "mock: true"),
        ({"split": "999,1,0"}, "validation split of a: it has no samples"),
        ({"split": "1,1,0", "split_matrix": [[0, 1], None, None]}, "split_matrix"),
        ({"eod_mask_loss": True}, "eod_mask_loss needs eod_id"),
        ({"drop_last": "no"}, "drop_last must be"),
    ],
)
def test_mistakes(files, keys, message):
    with pytest.raises(tfpipe.Error, match=message):
        loaders(**keys)


def test_yaml_runs_no_code(files):
    (files / "c.yaml").write_text("blend: !!python/object/apply:os.mkdir [made]")
    with pytest.raises(tfpipe.DataError, match=r"c\.yaml, line 1"):
        tfpipe.from_config("c.yaml")
    assert not (files / "made").exists()


def test_inspect_counts_the_shares(cli, files):
    (files / "c.yaml").write_text("{data_path: 1 a 3 b, seq_length: 4, split: '8,2'}")
    train = json.loads(cli("inspect", "c.yaml", "--json").out)["train"]
    assert train["samples"] == 158
    assert [source["share"] for source in train["sources"].values()] == pytest.approx([0.25, 0.75], abs=0.005)
    assert "validation" in cli("inspect", "c.yaml").out


@pytest.mark.slow
def test_the_example_learns(data, tmp_path):
    block = {"data_path": [str(data / GPT)], "split": "998,2", "seq_length": 64, "dataloader_type": "cyclic"}
    (path := tmp_path / "c.json").write_text(json.dumps(block | {"tokenizer": {"eod_id": 4999}}))
    assert language_model.main(str(path), 5000)["val_loss"][-1] < np.log(5000) - 1
