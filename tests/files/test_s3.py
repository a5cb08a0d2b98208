"""S3, from moto's server on loopback, with made-up keys."""

import json
import os
import signal

import pytest

import tfpipe
from tests.data.test_file_stream import SAVED, write_parquet
from tests.loader.test_state import ids, loader
from tests.support import GPT, numbered, write_shards
from tests.training.test_processes import Runs

pytestmark = pytest.mark.slow
RECORDS = numbered(900)


@pytest.fixture(scope="module")
def s3():
    """The file system, with the bucket `corpus`. The environment leads to it."""
    import s3fs
    from moto.server import ThreadedMotoServer

    (server := ThreadedMotoServer("127.0.0.1", 0, verbose=False)).start()
    environment = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "AWS_ACCESS_KEY_ID": "made-up",
        "AWS_SECRET_ACCESS_KEY": "made-up-SECRET",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        for name, value in environment.items():
            patch.setenv(name, value)
        s3fs.S3FileSystem.clear_instance_cache()  # Another file's tests may have had a server,
        system = s3fs.S3FileSystem(skip_instance_cache=True)
        system.makedirs("corpus", exist_ok=True)  # whose buckets moto keeps.
        yield system
    server.stop()


@pytest.mark.parametrize("name", ["groups.parquet", "packed.jsonl.zst"])
def test_the_main_job_is_killed_resumed_and_used(s3, cli, data, tmp_path, name):
    news = [it | {"id": f"n{n}"} for n, it in enumerate(tfpipe.read(data / "cnndm/train_287.bin"))]
    for part, records in {"train-0": news[:110], "train-1": news[110:220], "new": news[220:]}.items():
        SAVED[name](tmp_path / name, records)
        s3.put(str(tmp_path / name), f"corpus/news/{part}.{name}")
    runs = Runs(
        tmp_path, f"s3://corpus/news/train-*.{name}", "--max-enc-steps", "60", "--max-dec-steps", "12"
    )
    runs.stop(signal.SIGKILL, delay=0.1)
    runs.assert_they_end_alike(cli)
    printed = cli("summarize", tmp_path / "broken", f"s3://corpus/news/new.{name}", "--keep", "id").out
    assert [json.loads(line)["id"] for line in printed.splitlines()] == [it["id"] for it in news[220:]]
    assert not any(b"SECRET" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


def test_storage_options_folders_and_a_changed_object(s3, tmp_path, monkeypatch):
    s3.put(str(write_parquet(tmp_path / "a", RECORDS[:500])), "corpus/mail/2025/a.parquet")
    s3.put(str(write_shards(tmp_path / "b", RECORDS[500:], 1) / "part-000"), "corpus/mail/2026/b.tfrecord")
    s3.pipe({"corpus/mail/2025/_SUCCESS": b"", "corpus/mail/2025/.a.parquet.crc": b"x"})
    options = {"keep": "id", "storage_options": {"key": "other", "secret": "made-up"}}
    options["storage_options"]["endpoint_url"] = os.environ["AWS_ENDPOINT_URL"]
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")  # So only the options lead to it.
    assert list(tfpipe.read("s3://corpus/mail/2025", **options)) == RECORDS[:500]
    records = tfpipe.stream("s3://corpus/mail/**", **options)
    assert sorted(ids(loader(records, epochs=1))) == list(range(900))
    s3.pipe_file("corpus/[1].csv", b"article,abstract,id\nA text.,Its gist.,1\n")
    assert len(list(tfpipe.stream("s3://corpus/[1].csv", **options))) == 1
    with pytest.raises(tfpipe.DataError, match=r"s3://corpus/mail/none\.csv: there is no such"):
        tfpipe.stream("s3://corpus/mail/none.csv", **options)
    with pytest.raises(tfpipe.DataError, match=r"s3://nowhere/\*: no file matches"):
        tfpipe.stream("s3://nowhere/*", **options)

    s3.put(str(write_parquet(tmp_path / "a", RECORDS[499::-1])), "corpus/mail/2025/a.parquet")
    with pytest.raises(tfpipe.DataError, match=r"a\.parquet: it was changed after it was listed"):
        list(records)


def test_megatrons_prefixes(s3, data, tmp_path):
    for suffix in (".idx", ".bin"):
        s3.put(f"{data / GPT}{suffix}", f"corpus/tokens/text{suffix}")
    remote = {"data_path": "s3://corpus/tokens/text", "object_storage_cache_path": str(tmp_path)}
    common = {"seq_length": 32, "split": "1,0,0", "random_seed": 1}
    found, expected = (
        next(iter(tfpipe.from_config({"dataset": common | block}, batch_size=2).train))["tokens"].tolist()
        for block in (remote, {"data_path": str(data / GPT)})
    )
    assert found == expected
