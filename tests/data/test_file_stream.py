"""Streams of the formats that Python reads give what `read` gives."""

import csv
import gc
import gzip
import io
import itertools
import json
import os
import random
import threading
import time
import warnings
import zipfile

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from pyarrow import feather, parquet

import tfpipe
from tests.loader.test_state import ids, loader
from tests.support import gzipped, numbered, pairs, scanned, write_bin, write_jsonl
from tfpipe.data.pools import NUMBERED_BYTES
from tfpipe.data.stream import Epoch
from tfpipe.files.file import zstd
from tfpipe.files.format import Span
from tfpipe.files.input import RecordFile
from tfpipe.files.listing import data_files
from tfpipe.files.options import ReadOptions
from tfpipe.files.parts import Part
from tfpipe.pairs.wanted import WantedPairs

RECORDS = [record | {"article": record["article"] + "café"} for record in numbered(600)]


@pytest.fixture(autouse=True)
def small_splits(monkeypatch):
    monkeypatch.setattr("tfpipe.data.file_stream.SPLIT_BYTES", 4001)


def lines(records, end="\n"):
    return "".join(json.dumps(record, ensure_ascii=False) + end for record in records)


def table(records, **dialect):
    writer = csv.DictWriter(text := io.StringIO(), records[0], **dialect)
    writer.writeheader()
    writer.writerows(records)
    return text.getvalue()


def write_parquet(path, records, rows=50):
    parquet.write_table(pa.Table.from_pylist(records), path, row_group_size=rows, write_page_checksum=True)
    return path


def zipped(path, records):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.jsonl", lines(records[:100]))
        archive.writestr("b.jsonl", lines(records[100:]))


SAVED = {
    "plain.jsonl": lambda path, it: path.write_text(lines(it)),
    "groups.parquet": write_parquet,
    "windows.jsonl": lambda path, it: path.write_bytes(lines(it, "\r\n\r\n").strip().encode("cp1252")),
    "marked.jsonl": lambda path, it: path.write_bytes(lines(it).encode("utf-8-sig")),
    "wide.jsonl": lambda path, it: path.write_bytes(lines(it).encode("utf-16")),
    "mac.jsonl": lambda path, it: path.write_bytes(lines(it, "\r").encode()),
    "packed.jsonl.zst": lambda path, it: path.write_bytes(zstd.compress(lines(it).encode())),
    "misnamed.jsonl": lambda path, it: gzipped(write_jsonl(path, it)),
    "excel.csv": lambda path, it: path.write_bytes(
        f"Mail\r\n\r\n{table(it, delimiter=';')}".encode("cp1252")
    ),
    "tabs.tsv.gz": lambda path, it: path.write_bytes(
        gzip.compress(table(it, delimiter="\t").encode("utf-16"))
    ),
    "one group.parquet": lambda path, it: write_parquet(path, it, None),
    "table.arrow": lambda path, it: feather.write_feather(pa.Table.from_pylist(it), path),
    "classic.bin": write_bin,
    "two.zip": zipped,
}


@pytest.mark.filterwarnings("ignore:.*not UTF-8")
@pytest.mark.parametrize("name", SAVED)
@pytest.mark.slow_after_first
def test_files_as_people_save_them_give_the_records_that_were_written(tmp_path, name):
    SAVED[name](path := tmp_path / name, RECORDS)
    expected = [record | {"id": str(record["id"])} for record in RECORDS] if "sv" in name else RECORDS
    records = tfpipe.stream(path, keep="id")
    assert list(records) == expected
    shuffled = list(map(int, ids(loader(records, epochs=1))))
    assert shuffled != sorted(shuffled) == list(range(len(RECORDS)))


@pytest.mark.slow
def test_every_real_file_streams_as_it_is_read_or_is_refused(data):
    streamed = 0
    folders = ("aeslc", "cnndm", "formats", "scitldr", "see2017_outputs", "sft")
    for path in sorted(path for folder in folders for path in (data / folder).iterdir()):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", tfpipe.DataWarning)
            try:
                expected = list(tfpipe.read(path))
            except tfpipe.DataError:
                continue
            try:
                assert list(tfpipe.stream(path)) == expected, path
                streamed += 1
            except tfpipe.DataError as error:
                assert "cannot be streamed.\nGive it to tfpipe.read" in str(error)  # noqa: PT017
                assert path.suffix == ".json" or path.is_dir()
    assert streamed >= 17


def test_any_cuts_give_each_line_once(tmp_path):
    chance = random.Random(0)
    for _ in range(30):
        records = [{"article": "é" * chance.choice([1, 9, 20_000]), "abstract": str(n)} for n in range(12)]
        text = "".join(lines([it], chance.choice(["\n", "\r\n", "\n\n"])) for it in records)
        (path := tmp_path / "a.jsonl").write_bytes(
            (content := text.encode()).rstrip(chance.choice([b"", None]))
        )
        whole, wanted = RecordFile(data_files([str(path)], ReadOptions())[0]), WantedPairs.of(ReadOptions())
        near_ends = [at + chance.randrange(3) for at in range(len(content) - 3) if content[at] == ord("\n")]
        cuts = sorted({0, *chance.sample(near_ends, 5), chance.randrange(whole.file.size), whole.file.size})
        parts = (Part(whole, Span(*span), 0) for span in itertools.pairwise(cuts))
        assert [record.texts for part in parts for record in part.records(wanted)] == records


def test_a_later_file_may_be_saved_otherwise_than_those_that_were_sampled(tmp_path):
    for number in range(20):
        write_jsonl(tmp_path / f"part-{number:02}.jsonl", RECORDS[number * 30 :][:30] * 3)
    expected = scanned(tmp_path)
    gzipped(tmp_path / "part-04.jsonl")
    (path := tmp_path / "part-09.jsonl").write_bytes(path.read_text().encode("utf-16"))
    assert list(tfpipe.stream(tmp_path)) == expected
    path.write_text(json.dumps(RECORDS))
    with pytest.raises(tfpipe.DataError, match=r"part-09.jsonl: it is one JSON document"):
        list(tfpipe.stream(tmp_path))


def spoil_lines(path):
    stored = lines(RECORDS).encode().splitlines(True)
    stored[150], stored[333], stored[590] = b"{oops\n", b'{"article": "a"}\n', b'{"article": "\xff"}\n'
    path.write_bytes(b"".join(stored))


def spoil_group(path):
    end = parquet.read_metadata(write_parquet(path, RECORDS)).row_group(7).column(0).data_page_offset
    content = path.read_bytes()
    path.write_bytes(content[: end - 4] + b"xxxx" + content[end:])


SPOILT = {
    "lines.jsonl": spoil_lines,
    "group.parquet": spoil_group,
    "cut.jsonl.gz": lambda path: path.write_bytes(gzip.compress(lines(RECORDS).encode())[:-500]),
    "ragged.csv": lambda path: path.write_text(table(RECORDS) + "a,b,c,d,e\n"),
}


@pytest.mark.parametrize("name", SPOILT)
@pytest.mark.slow_after_first
def test_bad_records_are_named_and_skipped_as_read_does(tmp_path, name):
    SPOILT[name](path := tmp_path / name)
    with pytest.raises(tfpipe.DataError) as expected:
        tfpipe.read(path)
    given = []
    with pytest.raises(tfpipe.DataError) as found:
        given.extend(tfpipe.stream(path))
    assert str(found.value) == str(expected.value)
    assert len(given) >= expected.value.record - 2
    with pytest.warns(tfpipe.DataWarning, match="Skipped"):
        source = tfpipe.read(path, on_error="skip")
    records = tfpipe.stream(path, on_error="skip")
    with pytest.warns(tfpipe.DataWarning, match="Skipped"):
        assert list(records) == list(source)
    assert [error.summary for error in records.errors] == [error.summary for error in source.errors]


def test_a_bad_line_far_into_a_file_is_named_by_its_byte(tmp_path, monkeypatch):
    monkeypatch.setitem(NUMBERED_BYTES, "fail", 100)
    spoil_lines(path := tmp_path / "a.jsonl")
    with pytest.raises(tfpipe.DataError, match="not one JSON object") as found:
        list(tfpipe.stream(path))
    assert found.value.byte == path.read_bytes().index(b"{oops")


@pytest.mark.slow
def test_mostly_bad_data_stops_a_run_but_a_large_unread_field_does_not(tmp_path):
    wide = [record | {"html": "x" * 2000} for record in RECORDS]
    path = write_jsonl(tmp_path / "a.jsonl", [*wide, {}])
    records = tfpipe.stream(path, source_field="article", keep="id", on_error="skip")
    with pytest.warns(tfpipe.DataWarning, match="Skipped 1 bad"):
        assert len(ids(loader(records, epochs=1))) == len(RECORDS)
    write_jsonl(path, [*RECORDS[:150], *[{}] * 2000])
    with pytest.raises(tfpipe.DataError, match="most of the records"):
        ids(loader(tfpipe.stream(path, keep="id", on_error="skip"), epochs=1))


def test_a_kept_field_has_the_type_of_the_first_records(tmp_path):
    records = [record | {"tags": [1, 2.5][: n % 3], "score": n % 2} for n, record in enumerate(RECORDS)]
    path = write_jsonl(tmp_path / "a.jsonl", records)
    options = {"keep": ["tags", "id"], "weight_field": "score"}
    assert list(tfpipe.stream(path, **options)) == list(tfpipe.read(path, **options))
    write_jsonl(path, [*records, records[0] | {"id": "x"}])
    with pytest.raises(tfpipe.DataError, match="line 601: its field 'id' is one string, but one int64"):
        list(tfpipe.stream(path, **options))


def test_changed_files_are_noticed(tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", RECORDS)
    before = (records := tfpipe.stream(path)).fingerprint
    assert tfpipe.stream(write_jsonl(tmp_path / "moved.jsonl", RECORDS)).fingerprint == before
    assert tfpipe.stream(path, keep="id").fingerprint != before
    path.write_text(path.read_text().replace("w1", "w2", 1))
    os.utime(path, ns=(0, 1))
    assert tfpipe.stream(path).fingerprint != before
    with pytest.raises(tfpipe.DataError, match=r"a.jsonl: it was changed after it was listed"):
        list(records)


def test_a_short_last_file_does_not_cut_the_others_into_empty_splits(tmp_path):
    write_parquet(tmp_path / "0.parquet", numbered(20_000), None)
    write_parquet(tmp_path / "1.parquet", numbered(2))
    assert len(tfpipe.stream(tmp_path)._splits.file) == 2


@pytest.mark.parametrize("name", ["jsonl.gz", "parquet"])
def test_empty_partitions_are_passed_over(tmp_path, name):
    for number in range(40):
        path, records = tmp_path / f"{number:02}.{name}", RECORDS if number == 3 else []
        if name == "parquet":
            parquet.write_table(pa.Table.from_pylist(RECORDS)[: len(records)], path)
        else:
            gzipped(write_jsonl(path, records))
    assert list(tfpipe.stream(tmp_path, keep="id")) == RECORDS


def test_a_title_that_nobody_asked_for_may_be_absent(tmp_path):
    path = write_jsonl(
        tmp_path / "a", [{"text": "a"}, {"text": "b", "title": None}, {"text": "c", "title": "C"}]
    )
    expected = pairs(("a", ""), ("b", ""), ("c", "C"))
    assert list(tfpipe.stream(path, source_field="text")) == expected == scanned(path, source_field="text")


def test_records_need_no_target(tmp_path):
    texts = [{"article": record["article"]} for record in RECORDS]
    path = write_jsonl(tmp_path / "a.jsonl", [{"text": it["article"], "url": "x"} for it in texts])
    assert list(tfpipe.stream(path)) == list(tfpipe.read(path, source_field="text")) == texts
    (path := tmp_path / "a.csv").write_text(table([{"url": "x", "text": it["article"]} for it in texts]))
    assert list(tfpipe.stream(path, source_field="text")) == texts
    (path := tmp_path / "a.txt").write_text("".join(f"{it['article']}\n" for it in texts))
    assert list(tfpipe.stream(path, format="text")) == list(tfpipe.read(path, format="text")) == texts
    with pytest.raises(tfpipe.DataError, match="Summarize needs an abstract"):
        tfpipe.Summarize.require_fields(tfpipe.stream(path, format="text"))


def test_what_cannot_stream_is_refused_by_name(tmp_path):
    for name in ("mail.source", "mail.target"):
        (tmp_path / name).write_text("One line.\n")
    with pytest.raises(tfpipe.DataError, match=r"mail\.source: it is one of two line-aligned files"):
        tfpipe.stream(tmp_path / "mail.source")
    records = tfpipe.stream(write_jsonl(tmp_path / "a.jsonl", RECORDS), keep="id")
    with pytest.raises(tfpipe.ConfigError, match=r"a\.jsonl is read in Python, which a service's"):
        loader(records, service="127.0.0.1:1")


@pytest.mark.parametrize("name", ["plain.jsonl", "groups.parquet", "packed.jsonl.zst"])
@pytest.mark.slow
def test_ranks_share_the_records_and_a_new_loader_goes_on(tmp_path, name):
    many = [record | {"article": record["article"] + " x" * 60} for record in numbered(12_000)]
    for number in range(3):
        SAVED[name](tmp_path / f"{number}-{name}", many[number * 4000 :][:4000])
    records = tfpipe.stream(tmp_path, keep="id", shuffle_megabytes=1)
    shares = [
        np.concatenate(list(records.scanned(lambda it: it["id"], Epoch(5, True, rank, 3))))
        for rank in range(3)
    ]
    assert sorted(np.concatenate(shares)) == list(range(len(many)))
    assert all(3000 < len(share) < 5000 for share in shares)
    unbroken, batches, states = loader(records), [], []
    for batch in itertools.islice(unbroken, 1100):
        batches.append(batch)
        states.append(unbroken.state_dict())
    for stop in (480, 900):
        resumed = loader(tfpipe.stream(tmp_path, keep="id", shuffle_megabytes=1))
        resumed.load_state_dict(states[stop - 1])
        np.testing.assert_equal(list(itertools.islice(resumed, 200)), batches[stop : stop + 200])


@pytest.mark.slow
def test_reading_stops_when_the_loader_is_dropped_and_fit_hears_of_a_bad_record(tmp_path):
    def reading():
        return [
            thread for thread in {*threading.enumerate()} - others if thread.name.startswith("tfpipe-read")
        ]

    others = set(threading.enumerate())
    path = write_jsonl(tmp_path / "a.jsonl", numbered(30_000))
    next(batches := iter(loader(tfpipe.stream(path, keep="id"), shuffle=False)))
    assert reading()
    del batches
    gc.collect()
    for _ in range(500):
        time.sleep(0.02 * bool(reading()))
    assert not reading()
    spoil_lines(path)
    with pytest.raises(tf.errors.OpError, match=r"a\.jsonl, line \d+: it"):
        list(loader(tfpipe.stream(path, keep="id"), epochs=1).dataset())
