"""The blocks beside `dataset:`, and the arguments that stand for Bridge's extension points."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

import tfpipe
from tests.support import GPT, write_jsonl

DATASET = {"seq_length": 4, "data_path": "a"}


def whole(dataset=(), train=(), validation=(), others=(), **arguments):
    blocks = {"dataset": DATASET | dict(dataset), "train": {"global_batch_size": 8, **dict(train)}}
    return tfpipe.from_config(blocks | {"validation": dict(validation)} | dict(others), **arguments)


def tokens(loader, count=None):
    return [batch["tokens"].tolist() for batch in itertools.islice(loader, count)]


def test_training_ends_at_train_iters_after_as_many_epochs_as_that_takes(files):
    whole_run = tokens(whole({"dataloader_type": "single"}, {"train_iters": 30}).train)  # An epoch has 12.
    assert len(whole_run) == 30
    resumed = whole(train={"train_samples": 245}, consumed_samples=200).train.dataset()
    assert (resumed.cardinality(), tokens(resumed.as_numpy_iterator())) == (5, whole_run[25:])
    with pytest.raises(tfpipe.ConfigError, match="past the run's 3 batches"):
        whole(train={"train_iters": 3}, consumed_samples=32)


@pytest.mark.parametrize(
    ("train", "validation", "expected"),
    [
        ({"train_iters": 100}, {"eval_iters": 3, "eval_interval": 30}, (800, 96, 24)),
        ({"train_iters": 100, "eval_iters": 3, "eval_interval": 0}, {}, (800, 0, 24)),
        ({"train_samples": 85}, {"eval_iters": 3, "eval_at_step_zero": True}, (85, 48, 24)),
        ({"train_iters": 9}, {"eval_iters": 3, "eval_interval": 9, "eval_global_batch_size": 2}, (72, 12, 6)),
        ({}, {"eval_iters": 3, "full_validation": True}, (None, None, None)),
    ],
)
def test_the_numbers_of_samples_are_bridges(train, validation, expected):
    def provider(num_samples, block):
        assert (tuple(num_samples), block["mine"]) == (expected, 1)
        return iter([]), None, None

    block = {"_target_": "my.Provider", "dataloader_type": "external", "mine": 1}
    assert whole(block, train, validation, provider=provider).train_val_test_num_samples == expected


def test_fine_tuning_by_epochs_with_the_tokenizer_and_the_length_of_other_blocks(tmp_path):
    write_jsonl(tmp_path / "training.jsonl", [{"input": "q", "output": str(n)} for n in range(10)])
    block = {
        "dataset_root": tmp_path,
        "do_validation": False,
        "do_test": False,
        "data_path": None,
        "seq_length": None,
    }
    others = {
        "model": {"seq_length": 6},
        "tokenizer": {"tokenizer_model": "bytes", "tiktoken_num_special_tokens": 1000},
    }
    made = whole(block, {"num_epochs": 1.5}, others=others)
    assert [batch["tokens"].shape for batch in made.train] == [(8, 6), (2, 6), (8, 6)]
    assert made.train_val_test_num_samples[0] == 24
    with pytest.raises(tfpipe.ConfigError, match="ends after one pass of 1 batches"):
        whole(block | {"dataloader_type": "single"}, {"train_iters": 2}, others=others)


def test_validation_sets_by_name_and_skip_train(files):
    block = {"data_path": None, "blend_per_split": [["a"], ["a", "b"], None]}
    validation = {
        "multiple_validation_sets": True,
        "validation_set_names": ["web", "books"],
        "skip_train": True,
    }
    made = whole(block, validation=validation | {"eval_iters": 2})
    assert (made.train, list(made.validation)) == (None, ["web", "books"])
    books = np.array(tokens(made.validation["books"]))
    assert (books.shape, books.min() > 1000) == ((2, 8, 4), True)


@pytest.mark.parametrize("end", [499, 500])
def test_a_null_tokenizers_end_is_the_id_that_ends_the_documents(files, end):
    tfpipe.write_indexed([[1, 2, 3, 4, end]] * 20, "ended")
    others = {"tokenizer": {"tokenizer_type": "NullTokenizer", "vocab_size": 500}}
    batch = next(iter(whole({"eod_mask_loss": True, "data_path": "ended"}, others=others).train))
    assert (batch["tokens"] == end).any()
    assert np.array_equal(batch["loss_mask"] == 0, batch["tokens"] == end)
    tfpipe.write_indexed([[1, 2, 3, end], [3, end], [end]] * 20, "uneven")
    with pytest.raises(tfpipe.DataError, match=f"(?s)the end id, 3, ends none.*all end in {end}"):
        whole({"data_path": "uneven"}, eod_id=3)
    with pytest.raises(tfpipe.DataError, match="the end id, 500, ends none"):
        whole({"eod_mask_loss": True}, others=others)


def test_bridges_defaults_load(files):
    tfpipe.write_indexed([[1, 2, 499]] * 20, "ended")
    tokenizer = {
        "tokenizer_type": "NullTokenizer",
        "vocab_size": 500,
        "tokenizer_sentencepiece_ignore_extra_whitespaces": True,
        "null_tokenizer_pad_id": -1,
        "null_tokenizer_eod_id": None,
        "pad_vocab_size": True,
    }
    block = {
        "data_path": ["ended"],
        "blend": [["ended"], None],
        "eod_mask_loss": True,
        "prefetch_factor": None,
    }
    assert whole(block, others={"tokenizer": tokenizer}).train.task.eod_id == 499
    with pytest.raises(tfpipe.ConfigError, match="blend and data_path are given"):
        whole({"blend": [["b"], None]})
    mock = whole({"mock": True, "data_path": None}, others={"tokenizer": {"vocab_size": 9}})
    assert (mock.train.task.eod_id, np.max(tokens(mock.train, 1)) < 9) == (8, True)


def test_the_batch_size_can_be_rounded_down(files):
    train = {"micro_batch_size": 3, "decrease_batch_size_if_needed": True}
    assert whole(train=train).train.batch_size == 6


@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        ({"train": {"rampup_batch_size": [2, 2, 8]}}, "train.rampup_batch_size is not supported"),
        ({"train": {"step_batch_size_schedule": "0:8"}}, "train.step_batch_size_schedule is not"),
        ({"train": {"iterations_to_skip": [3]}}, "train.iterations_to_skip is not supported"),
        ({"train": {"train_iters": 3, "train_samples": 80}}, "only one of"),
        ({"train": {"train_iters": "many"}}, "train.train_iters must be"),
        ({"train": {"train_iter": 3}}, "train.train_iter is unknown.*Did you mean train_iters"),
        ({"validation": {"multiple_validation_sets": True}}, "multiple_validation_sets is"),
        ({"validation": {"validation_set_names": ["a"]}}, "validation_set_names needs"),
        ({"others": {"model": {"seq_length": 8}}}, "model.seq_length is 8"),
        ({"dataset": {"data_path": "ram://a"}}, "Set object_storage_cache_path"),
        ({"train": {"train_iters": 3, "num_epochs": 2}}, "only one of"),
        ({"train": {"train_samples": 3}}, "no larger"),
        ({"train": {"eval_iters": 3}, "validation": {"eval_iters": 2}}, "train.eval_iters has no effect"),
        ({"others": {"valdation": {}}}, "Did you mean validation"),
        ({"others": {"train_iters": 3}}, "outside the blocks"),
        ({"dataset": {"dataloader_type": "external"}, "external": range(3)}, "do not follow data_path"),
        (
            {"provider": lambda sizes, block: (None, [[{"x": 1}], [{"x": 2}]], None)},
            "several validation sets",
        ),
        (
            {"dataset": {"eod_mask_loss": True}, "provider": lambda *_: [tfpipe.read([("a", "b")])] * 3},
            "eod_mask_loss is not",
        ),
        (
            {"dataset": {"enable_offline_packing": True}, "provider": lambda *_: [tfpipe.read("a")] * 3},
            "pack=True",
        ),
        ({"provider": "my.function"}, "Pass the function itself"),
        ({"provider": lambda sizes, block: None}, r"must return \(train, validation, test\)"),
        ({"provider": lambda sizes, block: (iter([]), None, None)}, "dataloader_type: external"),
    ],
)
def test_a_key_that_is_not_honoured_is_named(files, blocks, message):
    with pytest.raises(tfpipe.ConfigError, match=message):
        whole(**blocks)


def test_the_models_seed_does_not_order_the_data(files):
    with pytest.warns(tfpipe.DataWarning, match="seed does not order"):
        assert whole(others={"rng": {"seed": 8}}).train.seed == 1234


def test_a_list_of_external_iterators():
    block = {"dataloader_type": "external", "data_path": None}
    external = {"train": [itertools.count(), tf.data.Dataset.range(10, 99)], "test": range(9)}
    made = whole(
        block,
        {"train_iters": 4},
        {"eval_iters": 3},
        external=external,
        consumed_samples=16,
    )
    assert ([list(each) for each in made.train], list(made.test)) == ([[2, 3], [12, 13]], [0, 1, 2])
    with pytest.raises(tfpipe.ConfigError, match="for batch in loader"):
        made.test.dataset()
    with pytest.raises(tfpipe.ConfigError, match=r"as iter\(batches\)"):
        whole(block, external=[{"tokens": [1]}])


def test_an_external_iterator_goes_on_after_a_peek_and_says_when_it_runs_out():
    block = {"dataloader_type": "external", "data_path": None}
    loader = whole(block, {"train_iters": 6}, external=(n for n in range(99)), consumed_samples=16).train
    assert (next(iter(loader)), list(loader), list(loader)) == (2, [3, 4, 5], [])
    with pytest.warns(tfpipe.DataWarning, match="ran out after 3 of 6"):
        assert list(whole(block, {"train_iters": 6}, external=range(3)).train) == [0, 1, 2]


def test_resumed_calls_of_fit_end_at_train_iters(files):
    resume, calls = tfpipe.callbacks.Resume("new", whole(train={"train_iters": 30}).train), []
    resume.set_model(object())
    for call in resume.fit_arguments(epochs=5):
        calls.append((call["initial_epoch"], call["epochs"], call["steps_per_epoch"]))
        resume.batches_trained += (call["epochs"] - call["initial_epoch"]) * call["steps_per_epoch"]
    assert calls == [(0, 2, 12), (2, 3, 6)]


def test_a_provider_of_sources_and_a_collate_fn(files):
    def provider(num_samples, block):
        a, b = (tfpipe.read(name) for name in block["corpora"])
        return tfpipe.blend([a, b], [1, 3]), [a, b], None

    expected = tokens(whole({"data_path": "1 a 3 b"}, {"train_iters": 3}).train)
    made = whole(
        {"corpora": "ab"},
        {"train_iters": 3},
        {"multiple_validation_sets": True},
        provider=provider,
        collate_fn=lambda samples: [sample["tokens"].tolist() for sample in samples],
    )
    assert (list(made.train), list(made.validation), made.test) == (expected, [0, 1], None)
    with pytest.raises(tfpipe.ConfigError, match="collate_fn"):
        made.train.dataset()


def test_a_provider_of_map_style_samples_is_ordered_sharded_and_resumed():
    def numbers(**arguments):
        made = whole(
            train={"train_iters": 5},
            provider=lambda *_: ([{"x": n} for n in range(24)], None, None),
            **arguments,
        )
        return np.array([batch["x"] for batch in made.train])

    alone = numbers()
    assert alone.shape == (5, 8)
    assert sorted(alone[:3].ravel()) == list(range(24)) != alone[:3].ravel().tolist()
    assert np.array_equal(numbers(rank=1, world_size=2, consumed_samples=16), alone[2:, 4:])


def test_an_indexed_dataset_on_a_remote_path_is_copied_once_and_again_if_it_changes(data, files):
    def upload(prefix):
        for suffix in (".idx", ".bin"):
            tf.io.gfile.copy(f"{prefix}{suffix}", f"ram://indexed/text{suffix}", overwrite=True)

    block = {"data_path": "ram://indexed/text", "object_storage_cache_path": "copies"}
    upload(data / GPT)
    assert tokens(whole(block).train, 2) == tokens(whole({"data_path": f"file://{data / GPT}"}).train, 2)
    (copy,) = (files / "copies").rglob("text.bin")
    first = copy.stat().st_ino
    assert (whole(block).train.source.weight, copy.stat().st_ino) == (1_361_845, first)
    for name, lowest in (("a", 1), ("b", 1001)):  # They have the same size.
        upload(name)
        assert whole(block).train.source[0]["tokens"][0] == lowest
    with pytest.raises(tfpipe.DataError, match=r"ram://indexed/other\.idx: there is no such file"):
        whole(block | {"data_path": "ram://indexed/other"})
    with pytest.raises(tfpipe.DataError, match="Set object_storage_cache_path to a writable"):
        whole(block | {"object_storage_cache_path": "a.bin"})
