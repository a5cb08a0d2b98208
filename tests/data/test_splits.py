"""Splits own each record once, wherever they fall, and bad records are skipped alike in every run."""

import random

import pytest
import tensorflow as tf

import tfpipe
from tests.support import example_bytes, numbered, scanned, write_shards, write_tfrecord
from tfpipe.data.deck import Splits
from tfpipe.data.shard_files import find_shards
from tfpipe.data.shard_splits import locate

RECORDS = numbered(900)


def located(path, split_bytes):
    shards = find_shards([str(path)])
    splits = Splits.of([shards[0].size], [True], split_bytes)
    return locate(shards, splits, range(len(splits.file))).tolist()


def starts_of(records):
    starts = [0]
    for record in records:
        starts.append(starts[-1] + len(example_bytes(record)) + 16)
    return starts[:-1]


@pytest.mark.parametrize("seed", range(6))
def test_each_record_is_in_one_split(tmp_path, seed):
    chance = random.Random(seed)
    inner = write_tfrecord(tmp_path / "inner", RECORDS[:5]).read_bytes()
    extras = [b"", b"\0" * 99, inner, inner[:30], b"x" * 9000]
    records = [record | {"extra": chance.choice(extras)} for record in RECORDS[:200]]
    starts, taken = starts_of(records), 0
    for byte, count in located(write_tfrecord(tmp_path / "a", records), chance.choice([61, 997, 20_000])):
        assert count >= 0
        assert count == 0 or byte == starts[taken]
        taken += count
    assert taken == len(records)


def test_no_damage_to_a_header_goes_unnoticed(tmp_path):
    content = write_tfrecord(tmp_path / "a", RECORDS[:40]).read_bytes()
    for start in starts_of(RECORDS[:40]):
        (tmp_path / "a").write_bytes(
            content[: start + 9] + bytes([content[start + 9] ^ 1]) + content[start + 10 :]
        )
        assert min(count for _, count in located(tmp_path / "a", 300)) == -1


@pytest.mark.slow
def test_a_record_past_the_limit_is_refused_by_its_header(tmp_path):
    path = write_tfrecord(tmp_path / "a", [*RECORDS, RECORDS[0] | {"article": "a " * 17_000_000}, *RECORDS])
    assert [count for _, count in located(path, 2**19)].count(-1) == 1
    with pytest.raises(tfpipe.DataError, match=r"record 901.*limit of 32 MiB"):
        list(tfpipe.stream(path))


@pytest.mark.parametrize("compression", ["", "GZIP"])
@pytest.mark.slow_after_first
def test_bad_records_are_skipped_counted_and_named(tmp_path, monkeypatch, compression):
    monkeypatch.setattr("tfpipe.data.shards.SPLIT_BYTES", 5000)
    records = list(RECORDS)
    records[3], records[400] = records[3] | {"article": b"caf\xe9"}, {"article": "a", "id": 400}
    last = write_shards(tmp_path, records, 3, compression) / "part-002"
    content, lost = last.read_bytes(), {3, 400}
    if compression:
        last.write_bytes(content[:-8])
    else:
        header, payload = (starts_of(records[600:])[at] for at in (100, 200))
        damaged = bytearray(content[:-3])
        damaged[header + 9] ^= 1
        damaged[payload + 20] ^= 1
        last.write_bytes(damaged)
        lost |= {700, 800, 899}
    stream = tfpipe.stream(tmp_path, keep="id", on_error="skip").map(dict)
    count = 3 if compression else 5
    with pytest.warns(tfpipe.DataWarning, match=f"Skipped {count} bad records"):
        assert [record["id"] for record in stream] == [id for id in range(900) if id not in lost]
    places = [(error.file[-1], error.record) for error in stream.errors]
    assert places == [
        ("0", 4),
        ("1", 101),
        *([("2", 301)] if compression else [("2", n) for n in (101, 201, 300)]),
    ]
    assert stream.skipped == count


@pytest.mark.slow
@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_fault_among_splits_that_are_read_together(tmp_path, is_damaged):
    records = [*RECORDS[:500], RECORDS[500] | {"article": b"caf\xe9"}, *RECORDS[501:]]
    bad = write_shards(tmp_path, records, 6) / "part-003"
    if is_damaged:
        bad.write_bytes(bad.read_bytes().replace(b"caf\xe9", b"cafe"))

    def loader(**options):
        task = tfpipe.Summarize(tfpipe.Vocab.build(RECORDS))
        return tfpipe.Loader(tfpipe.stream(tmp_path, keep="id", **options), task, batch_size=100)

    with pytest.raises(tf.errors.InvalidArgumentError, match=rf"\[{bad}: it is damaged"):
        list((failing := loader()).dataset())
    with pytest.raises(tfpipe.DataError, match=r"part-003.*record 51\b"):
        list(failing)
    with pytest.warns(tfpipe.DataWarning, match=r"(?s)Skipped 1 bad.*part-003.*record 51\b"):
        ids = [id for batch in loader(on_error="skip") for id in batch["id"]]
    assert sorted(ids) == [id for id in range(900) if id != 500]


def test_a_long_gap_is_given_by_its_size(tmp_path):
    records = numbered(3000)
    path, starts = write_tfrecord(tmp_path / "a", records), starts_of(records)
    content, gap = path.read_bytes(), starts[1200] - starts[200]
    path.write_bytes(content[: starts[200]] + bytes(gap) + content[starts[1200] :])
    with pytest.warns(tfpipe.DataWarning, match=f"record 201.* in the {gap:,} bytes from there are lost"):
        assert len(scanned(path, on_error="skip")) == 2000


def test_data_that_is_mostly_bad_stops_all_the_same(tmp_path):
    records = [record | {"article": b"\xe9"} if record["id"] % 3 else record for record in RECORDS[:90]]
    with pytest.raises(tfpipe.DataError, match=r"most of the records(?s:.*)record 2 "):
        list(tfpipe.stream(write_tfrecord(tmp_path / "a", records), on_error="skip"))


def test_a_change_that_keeps_the_size_changes_the_fingerprint(tmp_path):
    records = numbered(3000)
    before = tfpipe.stream(write_tfrecord(tmp_path / "a", records))
    assert tfpipe.stream(write_tfrecord(tmp_path / "moved", records)).fingerprint == before.fingerprint
    records[1500:1502] = records[1501], records[1500]
    assert tfpipe.stream(write_tfrecord(tmp_path / "b", records)).fingerprint != before.fingerprint


@pytest.mark.slow
def test_one_bad_shard_is_not_most_and_one_long_gap_may_be(tmp_path):
    write_tfrecord(tmp_path / "a", [*RECORDS[:9], *(record | {"article": b"\xe9"} for record in RECORDS * 2)])
    path = write_tfrecord(tmp_path / "b", RECORDS * 9)
    with pytest.warns(tfpipe.DataWarning, match="Skipped 1,800 bad"):
        assert len(list(tfpipe.stream(tmp_path, on_error="skip"))) == 8109
    path.write_bytes(path.read_bytes()[:30_000].ljust(path.stat().st_size, b"x"))
    with pytest.raises(tfpipe.DataError, match="most of the records"):
        list(tfpipe.stream(path, on_error="skip"))
