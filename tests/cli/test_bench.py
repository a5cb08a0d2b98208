import json
import sys
import textwrap
from collections import Counter
from pathlib import Path

import numpy as np
import psutil
import pytest

import tfpipe
from tests.support import jack, numbered, write_jsonl
from tfpipe.bench import report
from tfpipe.bench.batches import count_rows, count_tokens, endless, with_tuples
from tfpipe.bench.harness import Spread, measure
from tfpipe.bench.own_function import OwnFunction
from tfpipe.bench.textbook import textbook

OWN = """
import os, subprocess, sys, tempfile, time
import numpy as np

print("Imported.")

def paced(data, batch_size):
    print("Started.")
    while True:
        time.sleep(0.01)
        yield {"ids": np.ones((batch_size, 8)), "attention_mask": np.tile([1] * 6 + [0] * 2, (batch_size, 1))}

def with_a_worker(data):
    worker = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
    with open(data, "w") as file:
        print(worker.pid, tempfile.mkdtemp(), file=file)
    return [["a record"]]

def too_many(data, batch_size, more): ...
def nothing(): ...
def empty(): return []
def unbatched(): return ["a record"]
def raises(batch_size): raise KeyError(batch_size)
def in_a_worker(): raise RuntimeError("Caught an error.\\nTraceback\\nThe cause.")
def dies(): os._exit(7)
"""


@pytest.fixture
def own(tmp_path, monkeypatch):
    (tmp_path / "own_input.py").write_text(textwrap.dedent(OWN))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("own_input", None)


@pytest.mark.slow
def test_the_command_times_files_and_a_function_and_says_how_they_differ(cli, data, own, tmp_path):
    flags = "--against", "own_input:paced", "--rounds", 1, "--seconds", 0.1, "--batch-size", 8
    printed = cli("bench", data / "aeslc/dev.jsonl.gz", *flags, "--json", "--plot", "new/a.svg").out
    found = json.loads(printed)
    assert list(found["pipelines"]) == ["tfpipe", "tfpipe, dataset()", "textbook tf.data", "own_input:paced"]
    ours, _, usual, theirs = (
        {name: each["median"] for name, each in figures.items()} for figures in found["pipelines"].values()
    )
    assert (theirs["rows_in_a_batch"], theirs["tokens_in_an_example"], theirs["padding"]) == (8, 6, 0.25)
    assert theirs["tokens_per_second"] == 6 * theirs["examples_per_second"]
    assert 0 < ours["padding"] < usual["padding"]
    assert theirs["peak_megabytes"] < ours["peak_megabytes"]  # It loads no TensorFlow.
    assert "It has 6.0 tokens in an example" in found["notes"][-1]
    assert "own_input:paced" in (tmp_path / "new/a.svg").read_text()


@pytest.mark.slow
def test_a_prepared_folder_is_timed_by_its_stored_ids(cli, tmp_path):
    cli("prepare", "--train", write_jsonl(tmp_path / "a", numbered(50)), "--out", tmp_path / "out")
    printed = " ".join(cli("bench", tmp_path / "out", "--rounds", 1, "--seconds", 0.01).out.split())
    assert "reads the folder's stored ids" in printed
    assert "your 50 records" in printed


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("none.csv", "none.csv"),
        ("questions.json", "holds questions"),
        ("a.jsonl --plot a.txt", "--plot takes the name of a .png"),
        ("a.jsonl --against own_input", "names no function"),
        ("a.jsonl --against other:batches", "No module named 'other'"),
        ("a.jsonl --against own_input.py:pace", "has no function pace. Did you mean paced"),
        ("a.jsonl --against own_input:too_many", "needs more than the data and the batch size"),
        ("a.jsonl a.jsonl --against own_input:paced", "give DATA as one path"),
    ],
)
def test_mistakes_are_named_before_anything_is_timed(cli, own, tmp_path, flags, message):
    write_jsonl(tmp_path / "a.jsonl", numbered(3))
    jack(tmp_path / "questions.json", {"support": ["A"], "questions": [{"question": "Q", "answers": ["A"]}]})
    assert message in cli("bench", *flags.split(), status=2).err.replace("'paced'", "paced")


@pytest.mark.parametrize(
    ("function", "message"),
    [
        ("raises", r"KeyError: 4 \(.*own_input.py, line \d+\)"),
        ("in_a_worker", r"Caught an error. \.\.\. The cause"),
        ("nothing", "it returned None"),
        ("empty", "it gave no batch"),
        ("unbatched", "It must batch its records"),
        ("dies", "ended with status 7"),
    ],
)
@pytest.mark.slow_after_first
def test_a_fault_in_the_function_is_named(own, function, message):
    with pytest.raises(tfpipe.ConfigError, match=f"mine could not be timed: .*{message}"):
        measure("mine", OwnFunction(f"own_input:{function}", "", 4), 0.01)


@pytest.mark.slow
def test_a_turn_leaves_no_worker_and_no_file_behind(own, tmp_path):
    measure("mine", OwnFunction("own_input:with_a_worker", "worker", 4), 0.01)
    pid, temporary = (tmp_path / "worker").read_text().split()
    assert not Path(temporary).exists()
    workers = [psutil.Process(each) for each in {int(pid)} & set(psutil.pids())]
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in psutil.wait_procs(workers, 2)[1])


def test_batches_of_any_usual_form_are_counted():
    import torch

    ids, mask = np.ones((3, 5)), np.tril(np.ones((3, 5)))
    inputs = {"input_ids": ids, "attention_mask": mask}
    with_masks = [inputs, (inputs, ids), [inputs, torch.ones(3)]]
    columns = [[ids, ids], next(iter(torch.utils.data.DataLoader([("a text", "its gist")] * 9, 3)))]
    records = [ids, ["a", "b", "c"], [{"text": "a"}] * 3, [("a text", "its gist")] * 3]
    batches = [next(with_tuples(iter([form]))) for form in with_masks + columns + records]
    assert list(map(count_rows, batches)) == [3] * 9
    assert list(map(count_tokens, batches)) == [(6, 15)] * 3 + [(0, 0)] * 6


def test_only_an_iterator_is_made_again_for_each_epoch():
    for kind, calls in {list: 1, iter: 3}.items():
        made = []
        batches = endless(lambda kind=kind, made=made: made.append(1) or kind("ab"))
        assert [next(batches) for _ in range(5)] == [*"ababa"]
        assert len(made) == calls


def test_the_table_has_medians_ranges_and_gaps():
    results = {"a\x1b": {"examples_per_second": Spread.of([3000, 1000, 1500])}}
    _, medians, ranges = report.as_table(results).splitlines()
    assert medians.split() == ["a\\u001b", "1,500", *"-----"]
    assert ranges.split() == ["range", "1,000-3,000"]


@pytest.mark.parametrize("tokenizer", ["words", "whitespace", "chars"])
@pytest.mark.slow_after_first
def test_the_textbook_pipeline_gives_our_examples(data, tmp_path, tokenizer):
    source = tfpipe.read(data / "aeslc/dev.jsonl.gz")
    records = [source[number] for number in range(200)]
    task = tfpipe.Summarize(tfpipe.Vocab.build(records[::2], tokenizer=tokenizer), max_enc_steps=50)
    files = tfpipe.write(records, tmp_path / "a.tfrecord")

    def examples(batches):
        return Counter(
            tuple(np.asarray(batch[key][row]).tobytes().rstrip(b"\0") for key in sorted(batch))
            for batch in batches
            for row in range(len(batch["enc_lens"]))
        )

    ours = tfpipe.Loader(tfpipe.read(files), task, batch_size=8)
    assert examples(textbook(files, task, 8, 1).as_numpy_iterator()) == examples(ours)
