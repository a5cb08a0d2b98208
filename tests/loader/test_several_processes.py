"""Several readers of one dataset get each record once, or are refused at once."""

import pickle
import subprocess
import sys

import pytest
import tensorflow as tf

import tfpipe
from tests.support import make_vocab, numbered, stacked

RECORDS = numbered(600)


@pytest.fixture(scope="module")
def loader(tmp_path_factory):
    task = tfpipe.Summarize(make_vocab(tmp_path_factory.mktemp("vocab"), ["w1"]))
    return lambda source, **options: tfpipe.Loader(source, task, batch_size=8, **options)


def columns(records=RECORDS, **more):
    return tf.data.Dataset.from_tensor_slices(
        {key: [each[key] for each in records] for key in records[0]} | more
    )


def test_a_rank_must_know_its_place(loader, monkeypatch):
    source = tfpipe.read(RECORDS[:9])
    with pytest.raises(tfpipe.ConfigError, match="rank is missing"):
        loader(source, world_size=2)
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(tfpipe.ConfigError, match=r"WORLD_SIZE=2.*same batches"):
        loader(source)
    with pytest.raises(tfpipe.ConfigError, match="WORLD_SIZE=2"):
        tfpipe.from_config({"mock": True, "seq_length": 4}, batch_size=2)
    assert loader(source, world_size=1).steps_per_epoch == 2


@pytest.mark.parametrize("options", [{}, {"seed": 1}, {"reshuffle_each_iteration": False}])
@pytest.mark.slow_after_first
def test_a_dataset_that_does_not_repeat_itself(loader, options):
    tf.random.set_seed(None)  # Another test's global seed would count as the shuffle's own.
    shuffled = columns().concatenate(columns().shuffle(600, **options))
    with pytest.raises(tfpipe.ConfigError, match="so ranks would repeat some"):
        loader(shuffled, rank=0, world_size=2)
    with pytest.raises(tfpipe.ConfigError, match="so a resumed run would"):
        loader(shuffled).dataset(start_batch=3)


@pytest.mark.slow
def test_one_that_does_is_shared_by_ranks_and_known_by_its_first_records(loader):
    shuffled = tfpipe.stream(columns().shuffle(600, seed=1, reshuffle_each_iteration=False), keep="id")
    ranks = [loader(shuffled, rank=rank, world_size=2) for rank in (0, 1)]
    ids = [id for rank in ranks for batch in rank for id in batch["id"][batch["example_mask"] > 0]]
    assert sorted(ids) == list(range(600))
    assert (
        loader(columns()).fingerprint
        == loader(columns()).fingerprint
        != loader(columns(RECORDS[::-1])).fingerprint
    )


@pytest.mark.slow
def test_a_generator_that_cannot_start_again_loses_nothing_to_a_look_at_its_first_records():
    once, text = iter(RECORDS), tf.TensorSpec([], tf.string)
    spec = {"article": text, "abstract": text, "id": tf.TensorSpec([], tf.int64)}
    records = tfpipe.stream(tf.data.Dataset.from_generator(lambda: once, output_signature=spec), keep="id")
    batches = tfpipe.Loader(records.map(dict), tfpipe.TextToText("bytes"), batch_size=8)
    assert sorted(id for batch in batches for id in batch["id"]) == list(range(600))


def test_a_datasets_weights_are_kept(loader):
    pair = ["w1 a", "w1"], ["w1", "w1"]
    for dataset in (
        columns(RECORDS[:2], sample_weight=[0.5, 2]),
        tf.data.Dataset.from_tensor_slices((*pair, [0.5, 2])),
    ):
        assert stacked(loader(dataset, shuffle=False).dataset())["sample_weight"].tolist() == [0.5, 2]


def test_a_loader_is_not_sent_to_another_process(loader):
    with pytest.raises(tfpipe.ConfigError, match="num_workers=0"):
        pickle.dumps(loader(columns()))


@pytest.mark.slow
def test_the_workers_of_a_data_loader():
    script = """
import torch, tfpipe

def loader():
    return tfpipe.Loader(tfpipe.read([("a", "b")] * 4), tfpipe.Instruct("bytes", 4), batch_size=2)

class Batches(torch.utils.data.IterableDataset):
    def __init__(self, make):
        self.make = make
    def __iter__(self):
        return iter(self.make())

def tried(make, workers):
    batches = torch.utils.data.DataLoader(Batches(make), None, num_workers=workers, timeout=60 * workers)
    try:
        return len(list(batches))
    except tfpipe.ConfigError as error:
        return "forked" if "was forked" in str(error) else "twice" if "every record" in str(error) else error

print(tried(loader, 2), tried(loader, 1), end=" ")
made = loader()
print(tried(lambda: made, 0), tried(lambda: made, 1), tried(loader, 1))
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True, timeout=300)
    assert output.split() == ["twice", "2", "2", "forked", "forked"]
