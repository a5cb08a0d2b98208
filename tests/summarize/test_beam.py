import pytest

import tfpipe
from tests.support import isolated, pairs, write_jsonl
from tfpipe.api import prepare
from tfpipe.files.options import ReadOptions
from tfpipe.summarize.prepare import beam_stages
from tfpipe.summarize.prepare import prepare as module
from tfpipe.training.corpus.options import PrepareOptions

pytestmark = pytest.mark.slow


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "_RECORDS_PER_SHARD", 25)
    monkeypatch.setattr(beam_stages, "_BYTES_PER_JOB", 1)
    (tmp_path / "in").mkdir()
    write_jsonl(
        tmp_path / "in/a", [*pairs(*((f"Zoë a w{n % 9}, b {n}", "a") for n in range(60)), ("", "b")), {}]
    )
    (tmp_path / "in/b.csv").write_bytes("article,summary\ncafé a,a\n".encode("cp1252"))
    for name in ("c.source", "c.target"):
        (tmp_path / "in" / name).write_text("a b\nb a\n")
    return {"train": tmp_path / "in"}


def test_beam_writes_the_same_files_and_warnings(tmp_path, files):
    def run(name, **options):
        usual = {"read": ReadOptions(on_error="skip"), "val_share": 0.2, "vocab_size": 60}
        with pytest.warns(tfpipe.DataWarning) as caught:
            prepare(files, tmp_path / name, PrepareOptions(**usual, **options))
        told = [str(warning.message) for warning in caught if warning.category is tfpipe.DataWarning]
        return told, {path.name: path.read_bytes() for path in (tmp_path / name).iterdir()}

    flags = ["--direct_num_workers=2", "--direct_running_mode", "in_memory"]
    assert run("beam", runner="FnApiRunner", runner_flags=flags) == run("local")


def test_the_command_with_worker_processes(tmp_path, files):
    common = ["-m", "tfpipe", "prepare", "--train", tmp_path / "in/c.source", "--out"]
    flags = ["--runner", "FnApiRunner", "--direct_running_mode", "multi_processing", "--open-to-network"]
    isolated(*common, tmp_path / "beam", *flags)
    prepare({"train": tmp_path / "in/c.source"}, tmp_path / "local", PrepareOptions())
    assert len({(tmp_path / name / "manifest.json").read_text() for name in ("beam", "local")}) == 1


@pytest.mark.parametrize(
    ("runner", "flags", "message"),
    [
        ("FnApiRunner", [], "a, line 62"),
        ("NoRunner", [], "cannot use"),
        ("FnApiRunner", ["--tset"], "--tset"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*read as Windows-1252")
def test_mistakes(tmp_path, files, runner, flags, message):
    with pytest.raises(tfpipe.Error, match=message):
        prepare(files, tmp_path / "out", PrepareOptions(runner=runner, runner_flags=flags))
    assert not (tmp_path / "out").exists()
