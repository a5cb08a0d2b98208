import gzip
import pickle
import random
import struct
import warnings

import pytest
import tensorflow as tf

import tfpipe
from tests.support import example_bytes, gzipped, pairs, write_bin, write_jsonl, write_tfrecord
from tfpipe.core import cache
from tfpipe.files.tfrecord import _checksum

RECORDS = pairs(*((f"article {n} é\n\0" + "x" * n, f"abstract {n}") for n in range(40)))
WRITERS = [write_bin, write_tfrecord, write_jsonl]


@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.parametrize("compress", [False, True])
def test_formats_are_told_by_content(tmp_path, write, compress):
    path = write(tmp_path / "misleading.bin", RECORDS)
    source = tfpipe.read(gzipped(path) if compress else path)
    assert len(source) == 40
    assert list(source) == RECORDS


@pytest.mark.parametrize("length", [123, 0x227B, 0x088B1F, 0xFEFF])
@pytest.mark.parametrize("write", [write_bin, write_tfrecord])
def test_a_length_that_looks_like_json_gzip_or_utf16(tmp_path, write, length):
    candidates = (pairs(("x" * size, "y")) for size in range(length - 60, length))
    records = next(records for records in candidates if len(example_bytes(records[0])) == length)
    assert list(tfpipe.read(write(tmp_path / "a", records))) == records


def test_any_order_from_mixed_files_with_their_own_fields(tmp_path):
    write_bin(tmp_path / "a", RECORDS[:10])
    write_bin(tmp_path / "b", RECORDS[10:15])
    write_tfrecord(
        tmp_path / "c", [{"inputs": r["article"], "targets": r["abstract"]} for r in RECORDS[15:30]]
    )
    write_jsonl(tmp_path / "d", [{"Body": r["article"], "Subject": r["abstract"]} for r in RECORDS[30:]])
    for name in ("vocab", ".hidden"):
        (tmp_path / name).write_text("not data")
    source = tfpipe.read([tmp_path / "d", tmp_path, f"{tmp_path}/[ab]"])
    assert list(source) == RECORDS
    for numbers in ([39, 9, 10, 11, 3, 3, 14, 15, 16, 0], [20], []):
        articles = source.gather(tf.constant(numbers, tf.int64))["article"].numpy()
        assert [text.decode() for text in articles] == [RECORDS[n]["article"] for n in numbers]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_lines_as_people_save_them(tmp_path, encoding):
    text = '\r\n{"article": "a\u2028é", "abstract": 1.50}\r\n\r\n {"abstract": "NA", "article": "007"}'
    (tmp_path / "a").write_bytes(text.encode(encoding))
    assert list(tfpipe.read(tmp_path / "a")) == pairs(("a\u2028é", "1.50"), ("007", "NA"))


def test_fields(tmp_path):
    path = write_jsonl(tmp_path / "a", [{"text": "t", "body": "b", "title": "h"}])
    with pytest.raises(tfpipe.DataError, match=r"(?s)'text', 'body', 'title'.*--source-field"):
        tfpipe.read(path)
    assert list(tfpipe.read(path, source_field="body")) == pairs(("b", "h"))
    assert list(tfpipe.read(path, target_field="text")) == pairs(("b", "t"))
    assert list(tfpipe.read(write_jsonl(path, [{"Article": "a", "text": "t", "title": "h"}]))) == pairs(
        ("a", "h")
    )


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("missing", "no such file"),
        ("*.bin", "no file matches"),
        ("folder", "no data files"),
        ("empty", "no records"),
        ("notes", "is not CSV.* starts 'Some notes"),
        ("book.xlsx", "a workbook"),
    ],
)
def test_bad_paths(tmp_path, path, cause):
    (tmp_path / "folder").mkdir()
    (tmp_path / "empty").touch()
    (tmp_path / "notes").write_text("Some notes\nof no form\n")
    (tmp_path / "book.xlsx").write_bytes(b"PK\3\4" + bytes(range(256)))
    with pytest.raises(tfpipe.DataError, match=cause) as caught:
        tfpipe.read(tmp_path / path)
    assert caught.value.file == str(tmp_path / path)


@pytest.mark.parametrize(
    "options",
    [
        {"format": "xml"},
        {"encoding": "x"},
        {"target_list": "x"},
        {"on_error": "ignore"},
        {"paths": []},
        {"paths": 3},
    ],
)
def test_impossible_settings(tmp_path, options):
    with pytest.raises(tfpipe.ConfigError):
        tfpipe.read(**{"paths": write_bin(tmp_path / "a", RECORDS)} | options)


def assert_fault(path, record, cause, kept):
    """Twice, since the second reading may come from the cache."""
    for _ in range(2):
        with pytest.raises(tfpipe.DataError, match=cause) as caught:
            tfpipe.read(path)
        assert (caught.value.file, caught.value.record) == (str(path), record)
        assert "--on-error skip" in str(pickle.loads(pickle.dumps(caught.value)))
        with pytest.warns(tfpipe.DataWarning, match=f"(?s)Skipped 1 bad record.*{cause}"):
            source = tfpipe.read(path, on_error="skip")
        assert (list(source), source.skipped) == (kept, 1)


@pytest.mark.parametrize("write", [write_bin, write_tfrecord])
@pytest.mark.parametrize("bytes_left", [1, 9, 20])
def test_a_cut_file(tmp_path, write, bytes_left):
    start = write(tmp_path / "a", RECORDS[:3]).stat().st_size
    path = write(tmp_path / "a", RECORDS)
    path.write_bytes(path.read_bytes()[: start + bytes_left])
    assert_fault(path, 4, rf"\(byte {start}\): the file ends inside", RECORDS[:3])


def test_a_flipped_byte_costs_one_record(tmp_path):
    path = write_tfrecord(tmp_path / "a", RECORDS)
    path.write_bytes(path.read_bytes().replace(b"article 7 ", b"article 8 "))
    assert_fault(path, 8, "checksum", RECORDS[:7] + RECORDS[8:])


@pytest.mark.parametrize("number", [0, 3])
def test_a_damaged_tfrecord_header_costs_one_record(tmp_path, number):
    start = write_tfrecord(tmp_path / "a", RECORDS[:number]).stat().st_size
    content = bytearray(write_tfrecord(tmp_path / "a", RECORDS).read_bytes())
    content[start] ^= 1
    (tmp_path / "a").write_bytes(content)
    assert_fault(tmp_path / "a", number + 1, "header is corrupt", RECORDS[:number] + RECORDS[number + 1 :])


@pytest.mark.parametrize("write", [write_bin, write_tfrecord])
def test_a_header_that_claims_terabytes(tmp_path, write):
    path, length = write(tmp_path / "a", RECORDS), struct.pack("<Q", 2**42)
    path.write_bytes(path.read_bytes() + length + _checksum(length))
    assert_fault(path, 41, "over the limit", RECORDS)


@pytest.mark.parametrize("write", WRITERS)
def test_gzip_without_its_trailer(tmp_path, write):
    path = write(tmp_path / "a", RECORDS)
    path.write_bytes(gzip.compress(path.read_bytes())[:-8])
    assert_fault(path, 41, "gzip data is cut short", RECORDS)


@pytest.mark.parametrize("write", WRITERS)
def test_a_record_without_the_field(tmp_path, write):
    path = write(tmp_path / "a", [RECORDS[0], {"article": "a"}, RECORDS[1]])
    assert_fault(path, 2, "no field 'abstract'", RECORDS[:2])


@pytest.mark.parametrize("write", [write_bin, write_tfrecord])
def test_invalid_utf8(tmp_path, write):
    path = write(tmp_path / "a", [RECORDS[0], {"article": b"caf\xe9", "abstract": "b"}, RECORDS[1]])
    assert_fault(path, 2, "not valid UTF-8", RECORDS[:2])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"article": "a", ', "not one JSON object"),
        (b"[1]", "not a JSON object"),
        (b"[" * 100_000, "nested too deeply"),
        (b'{"article": null, "abstract": "b"}', "is null"),
        (b'{"article": "caf\xe9", "abstract": "b"}', "not valid UTF-8"),
        (b'{"article": "\\ud800", "abstract": "b"}', "not valid UTF-8"),
    ],
    ids=range(6),
)
def test_a_bad_line(tmp_path, line, cause):
    good = write_jsonl(tmp_path / "a", RECORDS[:1]).read_bytes()
    (tmp_path / "a").write_bytes(good + b"\n" + line + b"\n" + good)
    assert_fault(tmp_path / "a", 3, cause, RECORDS[:1] * 2)


def test_a_bad_first_record_does_not_choose_the_fields(tmp_path):
    assert_fault(
        write_jsonl(tmp_path / "a", [{"source": None, "title": "x"}, *RECORDS]),
        1,
        "no field 'article'",
        RECORDS,
    )


def test_an_empty_file_and_mixed_splits_are_pointed_out(tmp_path):
    write_bin(tmp_path / "train_0.bin", RECORDS)
    (tmp_path / "train_1.bin").touch()
    with pytest.warns(tfpipe.DataWarning, match="no content: .*train_1.bin"):
        assert len(tfpipe.read(tmp_path)) == 40
    write_bin((tmp_path / "train_1.bin").rename(tmp_path / "test_0.bin"), RECORDS)
    for pattern in (tmp_path, tmp_path / "*.bin"):
        with pytest.raises(tfpipe.DataError, match="mixes training files, such as train_0"):
            tfpipe.read(pattern)
    assert len(tfpipe.read([tmp_path / "train*", tmp_path / "test*"])) == 80


def test_a_bad_first_line(tmp_path):
    path = write_jsonl(tmp_path / "a", RECORDS)
    path.write_bytes(b"# exported today\n" + path.read_bytes())
    assert_fault(path, 1, "not one JSON object", RECORDS)


@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.slow_after_first
def test_random_damage_gives_records_or_a_data_error(tmp_path, write):
    chance, sound = random.Random(0), write(tmp_path / "a", RECORDS[:4]).read_bytes()
    outcomes = set()
    for _ in range(60):
        damaged = bytearray(sound if chance.random() < 0.8 else gzip.compress(sound, mtime=0))
        at = chance.randrange(len(damaged))
        damaged[at : at + chance.choice([1, 1, 1, 9])] = chance.randbytes(1)
        (tmp_path / "a").write_bytes(damaged)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                source = tfpipe.read(tmp_path / "a", on_error="skip")
        except tfpipe.DataError:
            outcomes.add("error")
        else:
            assert len(source.gather(tf.range(len(source), dtype=tf.int64))["article"]) == len(source)
            outcomes.add("records")
    assert outcomes == {"error", "records"}


def test_the_cache_is_reused_but_never_stale_or_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("TFPIPE_CACHE", str(tmp_path / "cache"))
    path = write_jsonl(tmp_path / "a", RECORDS)
    tfpipe.read(path)
    (copy,) = cache.cache_folder().glob("*.data")
    made = copy.stat().st_ino
    assert list(tfpipe.read(path)) == RECORDS
    assert copy.stat().st_ino == made
    copy.write_bytes(copy.read_bytes()[:100])
    assert list(tfpipe.read(path)) == RECORDS
    assert list(tfpipe.read(write_jsonl(path, RECORDS[::-1]))) == RECORDS[::-1]


def test_only_plain_tfrecord_is_read_in_place(tmp_path, monkeypatch):
    monkeypatch.setenv("TFPIPE_CACHE", str(tmp_path / "cache"))
    tfpipe.read(write_tfrecord(tmp_path / "a", RECORDS))
    assert not cache.cache_folder().exists()
    large = pairs(*((f"{n} " * 2**20, "b") for n in range(9)))
    assert list(tfpipe.read(write_bin(tmp_path / "a", large))) == large
    assert cache.cache_folder().exists()
