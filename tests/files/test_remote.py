"""Remote files, from servers that the tests start on loopback."""

import json
import random
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

import tfpipe
from benchmarks.file_server import serving
from tests.data.test_file_stream import SAVED, write_parquet
from tests.loader.test_state import ids, loader
from tests.support import jack, numbered, write_jsonl, write_shards
from tfpipe.core.storage import without_secrets
from tfpipe.data.stream import Epoch

RECORDS = numbered(900)


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr("tfpipe.files.remote.requests.sleep", lambda seconds: None)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("TFPIPE_CACHE", str(tmp_path / "cache"))
    (tmp_path / "www").mkdir()
    with serving(tmp_path / "www") as server:
        yield server


def noisy(count, letters=2000):
    """Records that do not compress well, so that files take many requests."""
    chance = random.Random(0)
    return [it | {"article": chance.randbytes(letters // 2).hex()} for it in numbered(count)]


def fetched(server):
    return sum(request.bytes for request in server.served)


def test_a_url_a_glob_and_a_folder_name_files(server):
    for folder in ("2025", "2026/late"):
        (server.folder / folder).mkdir(parents=True)
    write_jsonl(server.folder / "2025/a b.jsonl", RECORDS[:300])
    write_parquet(server.folder / "2025/c.parquet", RECORDS[300:600])
    SAVED["packed.jsonl.zst"](server.folder / "2026/late/d.jsonl.zst", RECORDS[600:])
    (server.folder / "2025/README.md").write_text("Not data.")
    for pattern, expected in {"2025/": RECORDS[:600], "**": RECORDS, "*/*.parquet": RECORDS[300:600]}.items():
        assert list(tfpipe.stream(f"{server.url}/{pattern}", keep="id")) == expected
    assert list(tfpipe.read(f"{server.url}/2025/a b*", keep="id")) == RECORDS[:300]
    for pattern, cause in {"none.jsonl": "there is no such file", "none/*": "no file matches"}.items():
        with pytest.raises(tfpipe.DataError, match=f"{server.url}/none.*: {cause}"):
            tfpipe.stream(f"{server.url}/{pattern}")


@pytest.mark.parametrize("fault", ["drop", "stall", "cut", 503, 429])
@pytest.mark.slow
def test_a_server_that_fails_one_request_in_ten_changes_no_batch(server, monkeypatch, fault):
    monkeypatch.setattr("tfpipe.data.file_stream.SPLIT_BYTES", 50_000)
    monkeypatch.setattr("tfpipe.files.remote.store.STALL_SECONDS", 0.5)
    records = noisy(3000)
    for at, name in enumerate(["plain.jsonl", "groups.parquet", "packed.jsonl.zst"]):
        SAVED[name](server.folder / name, records[at::3])
    expected = list(loader(tfpipe.stream(server.folder, keep="id"), epochs=1))
    server.fault = lambda number: fault if random.Random(number).random() < 0.1 else None
    found = list(loader(tfpipe.stream(f"{server.url}/", keep="id", on_error="skip"), epochs=1))
    np.testing.assert_equal(found, expected)
    assert next(server.numbers) > 100
    assert list(tfpipe.read(f"{server.url}/")) == list(tfpipe.read(server.folder))


@pytest.mark.parametrize("name", ["plain.jsonl", "groups.parquet", "packed.jsonl.zst"])
@pytest.mark.slow_after_first
def test_lasting_faults_are_named_and_never_skipped(server, name):
    SAVED[name](path := server.folder / name, records := noisy(1500))
    stream = tfpipe.stream(url := f"{server.url}/{name}", on_error="skip")
    for fault, cause in {
        403: "access is denied",
        404: "there is no such",
        500: "it could not be read in",
    }.items():
        server.fault = lambda number, fault=fault: fault
        with pytest.raises(tfpipe.DataError, match=f"{url}: {cause}"):
            list(stream)
    server.fault, before = lambda number: None, stream.fingerprint
    path.write_bytes(path.read_bytes())
    assert tfpipe.stream(url).fingerprint != before
    for kept in (records, records[:10]):
        SAVED[name](path, kept)
        with pytest.raises(
            tfpipe.DataError, match=f"(?s){url}: it was changed after it was listed.*--new-order"
        ):
            list(stream)


def test_a_refusal_is_not_tried_again(server):
    server.fault = lambda number: 403
    with pytest.raises(tfpipe.DataError, match=r"a\.jsonl: access is denied \(HTTP 403\)"):
        tfpipe.read(f"{server.url}/a.jsonl")
    assert len(server.served) <= 2  # HEAD, and then GET.


def test_a_scheme_that_cannot_work_is_refused_by_name(monkeypatch):
    monkeypatch.setitem(sys.modules, "s3fs", None)
    monkeypatch.delitem(sys.modules["fsspec.registry"]._registry, "s3", raising=False)
    with pytest.raises(tfpipe.ConfigError, match=r"(?s)Reading s3:// needs s3fs.*\.\[remote\]"):
        tfpipe.stream("s3://corpus/*")
    with pytest.raises(tfpipe.ConfigError, match="Nothing that is installed reads floppy://"):
        tfpipe.read("floppy://corpus/*")
    with pytest.raises(tfpipe.ConfigError, match="installed reads simplecache::http://"):
        tfpipe.read("simplecache::http://127.0.0.1:1/a.jsonl?sig=SECRET")
    with pytest.raises(tfpipe.ConfigError, match="storage_options is for remote files"):
        tfpipe.read(__file__, storage_options={"anon": True})


def test_a_server_without_ranges_serves_read(server):
    write_jsonl(server.folder / "a.jsonl", records := noisy(800))
    server.gives_ranges = False
    assert list(tfpipe.read(f"{server.url}/a.jsonl", keep="id")) == records
    with pytest.raises(tfpipe.DataError, match=r"(?s)gives no ranges.*tfpipe\.read"):
        list(tfpipe.stream(f"{server.url}/a.jsonl"))


def test_read_copies_once_and_again_after_a_change(server):
    write_jsonl(server.folder / "a.jsonl", records := noisy(500))
    size, url = (server.folder / "a.jsonl").stat().st_size, f"{server.url}/a.jsonl"
    with ThreadPoolExecutor(3) as ranks:
        assert [len(source) for source in ranks.map(tfpipe.read, [url] * 3)] == [500] * 3
    assert size <= fetched(server) < 1.5 * size
    write_jsonl(server.folder / "a.jsonl", [*records[:2], {}])
    with pytest.raises(tfpipe.DataError, match=f"{url}, line 3: it has no field"):
        tfpipe.read(url)


@pytest.mark.slow
def test_read_takes_what_cannot_stream(server, cli):
    SAVED["two.zip"](server.folder / "two.zip", RECORDS)
    (server.folder / "whole.json").write_text(json.dumps(RECORDS))
    for name in ("two.zip", "whole.json"):
        assert list(tfpipe.read(f"{server.url}/{name}", keep="id")) == RECORDS
        assert (
            list(map(json.loads, cli("cat", f"{server.url}/{name}", "--keep", "id").out.splitlines()))
            == RECORDS
        )
    for name, text in (("mail.source", "A text."), ("mail.target", "Its gist.")):
        (server.folder / name).write_text(f"{text}\n")
    assert list(tfpipe.read(f"{server.url}/mail.*")) == [{"article": "A text.", "abstract": "Its gist."}]
    jack(server.folder / "q.json", {"questions": [{"question": "Why?", "answers": [{"text": "So."}]}]})
    assert list(tfpipe.read(f"{server.url}/q.json")) == list(tfpipe.read(server.folder / "q.json"))
    (server.folder / "vocab").write_text("the 3\ncat 2\n")
    assert (
        tfpipe.Vocab.load(f"{server.url}/vocab").fingerprint
        == tfpipe.Vocab.load(server.folder / "vocab").fingerprint
    )


def test_parquet_gives_only_the_columns_in_use(server):
    records = [it | {"html": noise["article"]} for it, noise in zip(RECORDS, noisy(900, 8000), strict=True)]
    size = write_parquet(server.folder / "a.parquet", records, 300).stat().st_size
    assert list(tfpipe.stream(f"{server.url}/a.parquet", source_field="article", keep="id")) == RECORDS
    assert fetched(server) < size / 20


@pytest.mark.slow
def test_ranks_fetch_little_but_their_own_bytes_and_the_start_reads_a_few_files(server):
    size = write_jsonl(server.folder / "0.jsonl", noisy(4000)).stat().st_size
    for number in range(1, 200):
        (server.folder / f"{number}.jsonl").hardlink_to(server.folder / "0.jsonl")
    tfpipe.stream(f"{server.url}/*.jsonl")
    assert len({it.path for it in server.served if it.method == "GET"} - {"/"}) == 3
    records = tfpipe.stream(f"{server.url}/[0-3].jsonl", keep="id")
    server.served.clear()
    shares = [records.scanned(lambda it: it["id"], Epoch(1, True, rank, 4)) for rank in range(4)]
    assert sorted(np.concatenate([ids for share in shares for ids in share])) == sorted([*range(4000)] * 4)
    assert fetched(server) < 1.1 * 4 * size


def test_a_file_with_no_version_is_read_anew():
    for text in ("one", "two"):
        with tf.io.gfile.GFile(url := "ram://no-version/a.jsonl", "w") as file:
            file.write(json.dumps(record := {"article": text, "abstract": text}))
        assert list(tfpipe.stream(url)) == list(tfpipe.read(url)) == [record]


def test_tfrecord_on_tensorflows_schemes_is_not_peeked_at_before_its_turn(monkeypatch):
    folder = write_shards("ram://not-peeked-at", RECORDS, 300, "GZIP")
    opened, real = set(), tf.io.gfile.GFile
    monkeypatch.setattr(tf.io.gfile, "GFile", lambda path, mode: opened.add(path) or real(path, mode))
    records = tfpipe.stream(folder, keep="id")
    assert len(opened) <= 34  # They hold the first 100 records.
    assert ids(loader(records, shuffle=False, epochs=1)) == list(range(900))
    with real(path := f"{folder}/part-200", "rb") as file:
        content = file.read()
    with real(path, "wb") as file:
        file.write(content[:-30])
    with pytest.raises(tfpipe.DataError, match=r"part-200.*cut short"):
        list(tfpipe.stream(folder))


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://me:key@host/a.jsonl?X-Amz-Signature=key#x", "https://host/a.jsonl"),
        ("https:/token@host/a@b.jsonl", "https:/host/a@b.jsonl"),
        ("sftp://me:key@host/a?.jsonl", "sftp://host/a?.jsonl"),
        ("s3://id:se/cret@b/a.csv?sig=key", "s3://b/a.csv"),
        ("hf://datasets/org/name@v1/a.parquet", "hf://datasets/org/name@v1/a.parquet"),
        ("data/what?#.csv", "data/what?#.csv"),
    ],
)
def test_a_name_has_no_secret(url, shown):
    assert without_secrets(url) == shown


@pytest.mark.slow
def test_no_signed_query_is_printed_or_stored(server, cli, tmp_path):
    write_jsonl(server.folder / "a.jsonl", RECORDS)
    write_jsonl(server.folder / "b.jsonl", RECORDS[:20])
    write_jsonl(server.folder / "bad.jsonl", [{"article": None, "abstract": "a"}])
    (server.folder / "vocab").write_text("w1 3\nw2 2\n")
    a, b, bad, none, vocab = (
        f"{server.url}/{name}?sig=SECRET" for name in ("a.jsonl", "b.jsonl", "bad.jsonl", "none", "vocab")
    )
    out, small = tmp_path / "out", ("--steps", 2, "--emb-dim", 4, "--hidden-dim", 4)
    told = [
        cli("train", a, "--val", b, "--vocab", vocab, "--out", out / "run", *small),
        cli("prepare", "--train", a, "--vocab", vocab, "--out", out / "prepared"),
        cli("inspect", a),
        cli("summarize", out / "run", b),
        *(cli(command, url, status=2) for command in ("cat", "inspect") for url in (bad, none)),
    ]
    assert not any("SECRET" in each.out + each.err for each in told)
    assert not any(b"SECRET" in file.read_bytes() for file in out.rglob("*") if file.is_file())


@pytest.mark.slow
def test_a_process_ends_with_a_stream_half_read(server):
    server.delay = 0.05  # So that requests are under way.
    write_jsonl(server.folder / "a.jsonl", noisy(20_000))
    code = f"""if True:
        import tfpipe
        records = tfpipe.stream("{server.url}/a.jsonl", shuffle_megabytes=8)
        batches = iter(tfpipe.Loader(records, tfpipe.Instruct("bytes", 64), batch_size=2, epochs=None))
        print(next(batches)["tokens"].shape)"""
    ended = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=120, check=False
    )
    assert (ended.returncode, ended.stdout, re.findall("Traceback|again", ended.stderr)) == (
        0,
        "(2, 64)\n",
        [],
    )
