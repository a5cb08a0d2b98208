"""A stream's shuffle, its ranks, and going on from `state_dict`."""

import itertools
import json
import random
import sys
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest
import tensorflow as tf

import tfpipe
from tests.support import numbered, write_shards, write_tfrecord

COUNT = 12_000  # Three pools of a megabyte.
RECORDS = [record | {"unused": [0.5] * 30} for record in numbered(COUNT)]


@dataclass(frozen=True)
class Bytes(tfpipe.Task):
    """Far quicker to trace than `Summarize`."""

    ports = (tfpipe.Port("text", "int32", ("text",), ""), tfpipe.Port("lens", "int32", (), "", filler=1))
    axes = (tfpipe.Axis("text", "lens", 100),)
    supervision, fingerprint = ("text", "example_mask"), {}

    def encode(self, records):
        text = tf.strings.unicode_decode(records["article"], "UTF-8")
        return {"text": text.to_tensor(), "lens": tf.cast(text.row_lengths(), tf.int32)}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("state")
    (folder / "uneven").mkdir()
    for number, part in enumerate([RECORDS[:7000], RECORDS[7000:11_900], RECORDS[11_900:]]):
        write_tfrecord(folder / "uneven" / f"part-{number}", part, "GZIP")
    write_shards(folder / "plain", RECORDS, 1)
    write_shards(folder / "gzip", RECORDS, 8, "GZIP")
    return folder


@pytest.fixture(autouse=True)
def small_splits(monkeypatch):
    monkeypatch.setattr("tfpipe.data.shards.SPLIT_BYTES", 8191)


def stream(path, **options):
    return tfpipe.stream(path, keep="id", **{"shuffle_megabytes": 1} | options)


def loader(records, **options):
    return tfpipe.Loader(records, Bytes(), **{"batch_size": 16, "epochs": None} | options)


def ids(batches, count=None):
    return [
        id
        for batch in itertools.islice(batches, count)
        for id in batch["id"][batch["example_mask"] > 0].tolist()
    ]


def marked(records, seed):
    return records | {"mark": tf.random.stateless_uniform(tf.shape(records["id"]), seed)}


def transformed(files):
    return stream(files / "gzip").filter(lambda records: records["id"] % 5 > 0).random_map(marked)


def blended(files):
    other = tfpipe.read([record | {"id": -1 - record["id"]} for record in numbered(700)], keep="id")
    return tfpipe.blend([stream(files / "plain"), other], [3, 1])


BUDGET = {"batch_size": None, "max_tokens": 900}
WAYS = {
    "window": (lambda files: stream(files / "plain"), {}),
    "gzip, transforms, budget": (transformed, BUDGET),
    "buckets, a rank": (
        lambda files: stream(files / "plain"),
        {"batching": "bucket", "rank": 1, "world_size": 2},
    ),
    "blend, own files": (blended, {"rank": 1, "world_size": 2, "sharding": "files", "batch_size": 32}),
    "in order": (lambda files: stream(files / "gzip"), {"shuffle": False}),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.slow
def test_a_new_loader_goes_on_from_any_batch(files, way):
    make, options = WAYS[way]
    unbroken, batches, states = loader(make(files), **options), [], []
    for batch in itertools.islice(unbroken, 1400):
        batches.append(batch)
        states.append(json.loads(json.dumps(unbroken.state_dict())))
    if "rank" not in options:
        wanted = [id for id in range(COUNT) if id % 5 or make is not transformed]
        assert sorted(ids(batches)[: len(wanted)]) == wanted
    chance = random.Random(way)
    for stop, as_dataset in ((chance.randrange(250, 650), False), (chance.randrange(750, 1100), True)):
        resumed = loader(make(files), **options)
        resumed.load_state_dict(states[stop - 1])
        assert states[stop - 1]["place"]["bookmark"][0] > 0 or options.get("batching")
        found = list(itertools.islice(resumed.dataset().as_numpy_iterator() if as_dataset else resumed, 300))
        np.testing.assert_equal(found, batches[stop : stop + 300])
        assert resumed.state_dict(stop + 300) == states[stop + 299]


@pytest.mark.slow
def test_sorted_data_is_mixed_anew_in_each_epoch(files):
    batches = [batch["id"].tolist() for batch in loader(stream(files / "plain"), epochs=2)]
    first, second = batches[: COUNT // 16], batches[COUNT // 16 :]
    assert len({id * 64 // COUNT for batch in first[:100] for id in batch}) >= 56
    assert abs(np.corrcoef(np.ravel(first), range(COUNT))[0, 1]) < 0.2
    pairs = [
        {pair for batch in epoch for pair in itertools.combinations(sorted(batch), 2)}
        for epoch in (first, second)
    ]
    assert len(pairs[0] & pairs[1]) < 0.15 * len(pairs[0])


@pytest.mark.slow
def test_more_ranks_than_uneven_files_visit_all_alike_and_another_number_goes_on(files):
    def ranks(count):
        return [
            loader(records, rank=rank, world_size=count, sharding="files", batch_size=60)
            for rank in range(count)
        ]

    records = stream(files / "uneven")
    four, two = ranks(4), ranks(2)
    visits = Counter(id for rank in four for id in ids(rank, 10 * COUNT // 60 + 100))
    assert len(visits) == COUNT
    assert {*visits.values()} <= {10, 11}
    states = [rank.state_dict() for rank in four]
    with pytest.raises(tfpipe.ConfigError, match="state of rank 0"):
        four[1].load_state_dict(states[0])
    with pytest.raises(tfpipe.ConfigError, match="list of all 4 ranks"):
        two[0].load_state_dict(states[0])
    for rank in two:
        with pytest.warns(tfpipe.DataWarning, match="No record is lost"):
            rank.load_state_dict(states)
        visits.update(ids(rank, COUNT // 60 + 10))
    assert min(visits.values()) == 11
    with pytest.raises(tfpipe.ConfigError, match="epochs=None"):
        loader(records, rank=0, world_size=2, sharding="files", epochs=1)


def test_a_sources_state_and_what_is_refused():
    source = tfpipe.read(RECORDS[:200], keep="id")
    first, second = loader(source, epochs=1), loader(source, epochs=1)
    before = ids(first, 5)
    second.load_state_dict(first.state_dict())
    assert ids(second, 2) == ids(second, 2)  # A look does not undo it,
    second.dataset()  # and nor does this.
    with pytest.raises(tfpipe.ConfigError, match="from batch 5, and 2 is before"):
        second.state_dict(2)
    assert sorted(before + ids(second)) == list(range(200))
    with pytest.raises(tfpipe.ConfigError, match=r"seed was 0, and is now 1(?s:.*)--new-order"):
        loader(source, seed=1).load_state_dict(first.state_dict())
    with pytest.raises(tfpipe.ConfigError, match="takes what state_dict"):
        second.load_state_dict({"batch": 3})
    second.load_state_dict(first.state_dict())
    rest = second.dataset()
    next(iter(rest))  # Keras takes such a look.
    assert sorted(before + [number for batch in rest for number in batch["id"].numpy()]) == list(range(200))
    with pytest.raises(tf.errors.InvalidArgumentError, match="rest of a run"):
        next(iter(rest))
    assert ids(second, 5) == before
    second.dataset()
    with pytest.raises(tfpipe.ConfigError, match="cannot see how many"):
        second.state_dict()


@pytest.mark.slow
def test_reading_the_way_to_a_batch_shows_progress_and_stops_at_ctrl_c(monkeypatch):
    def interrupt(progress, done):
        if done:
            raise KeyboardInterrupt

    endless = loader(tf.data.Dataset.from_tensor_slices((["a"], ["b"])).repeat())
    monkeypatch.setattr(sys.modules["tfpipe.data.replay"].Progress, "update", interrupt)
    monkeypatch.setattr("tfpipe.data.replay._WHOLE", 10**9)
    with pytest.raises(KeyboardInterrupt):
        endless.batches(10**9)
