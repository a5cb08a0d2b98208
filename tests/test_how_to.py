"""The blocks of each page in docs/how-to run as typed, in order, in one folder and one namespace.

The set-up of `some-name.md` is the fixture `some_name_page`, if it has one. It writes the files that the
blocks assume, and returns a `Page`. A block whose first line is a comment that ends in a file's name is saved
as that file. If the comment is a `tfpipe` command, that is run too.
"""

import csv
import dataclasses
import glob
import itertools
import re
import shlex
import shutil
from pathlib import Path
from types import SimpleNamespace

import keras
import pytest
import tensorflow as tf

import tfpipe
from tests.data.test_file_stream import SAVED, write_parquet
from tests.files.test_s3 import s3  # noqa: F401
from tests.support import GPT, isolated, write_bin, write_jsonl
from tests.test_docs import ROOT, blocks, run
from tfpipe.cli.demo_corpus import stories

PAGES = sorted(path.stem for path in (ROOT / "docs/how-to").glob("*.md"))
PAGES.remove("other-trainers")  # tests/pretrained/test_other_trainers.py runs it, and also resumes it.


def made_up(seed):
    return [
        {"article": f"{story['summary']} today .", "abstract": story["summary"], "id": number}
        for number, story in enumerate(itertools.islice(stories(seed), 12))
    ]


RECORDS = made_up(0)
ARTICLES, ABSTRACTS = ([it[key] for it in RECORDS] for key in ("article", "abstract"))
TINY = "--steps 1 --hidden-dim 8 --emb-dim 8"
INSTALLS = "it installs packages"


@dataclasses.dataclass
class Page:
    """Each key of `not_run` and `replaced` must be in a block, or in a command of an `sh` block."""

    names: dict = dataclasses.field(default_factory=dict)  # Beside keras, tf and tfpipe.
    not_run: dict = dataclasses.field(default_factory=dict)  # Some of its text, and the reason.
    replaced: dict = dataclasses.field(default_factory=dict)  # Some of its text, and what runs instead.


def steps(name):
    """Each block with its language, but each command of an `sh` block by itself."""
    for language, code in blocks(f"docs/how-to/{name}.md"):
        if language == "sh" and " &\n" in code:  # What follows needs the job in the background.
            install, rest = code.split("\n", 1)
            yield from (("sh", install), ("sh", rest))
        elif language == "sh":
            yield from (("sh", line) for line in code.replace("\\\n", "").splitlines() if line)
        elif language not in ("", "text"):  # Those are output.
            yield language, code
            if command := re.match("# (tfpipe .*)", code):
                yield "sh", command[1]


def run_command(line, cli):
    words = []
    for word in shlex.split(line, comments=True):
        is_unquoted = word in line.split()
        words += (is_unquoted and sorted(glob.glob(word))) or [word]
    if "--open-to-network" in words:
        isolated("-m", *words)
    elif "--model" in words and "t5" in line:  # Keras must start on PyTorch.
        run("sh", line, ".")
    elif words[0] == "tfpipe" and not {"|", "<", ">", "&", "&&"} & set(words):
        cli(*words[1:])
    else:
        run("sh", f"set -o pipefail; {line}", ".")


@pytest.fixture(autouse=True)
def eagerly():
    """Tracing a model takes far longer than its few steps here. Other tests run its graphs."""
    tf.config.run_functions_eagerly(True)
    yield
    tf.config.run_functions_eagerly(False)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Even though the `tf.config")  # tf.data still makes graphs.
@pytest.mark.usefixtures("s3")  # So that on any page, s3:// leads to loopback.
@pytest.mark.parametrize("name", PAGES)
def test_the_page_runs(name, request, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    set_up = f"{name.replace('-', '_')}_page"
    page = request.getfixturevalue(set_up) if set_up in globals() else Page()
    for text in page.not_run:
        assert sum(text in code for _, code in steps(name)) == 1, f"{text!r} must name one block or command"
    to_run = [step for step in steps(name) if not any(text in step[1] for text in page.not_run)]
    for old, new in page.replaced.items():
        assert any(old in code for _, code in to_run), f"{old!r} is in nothing that runs"
        to_run = [(language, code.replace(old, new)) for language, code in to_run]

    names = {"__name__": "__main__", "keras": keras, "tf": tf, "tfpipe": tfpipe} | page.names
    for language, code in to_run:
        assert not re.search(r"pip install|\b(?!s3)\w+://(?!127.0.0.1)", code), (
            f"List this in not_run: {code}"
        )
        if language == "sh":
            run_command(code, cli)
        elif file := re.match(r"#.* (\S+\.(py|yaml))\n", code):
            Path(file[1]).write_text(code, "utf-8")
        else:
            assert language == "python", f"Name its file in a first comment: {code}"
            exec(code, names)


def write(*paths, change=dict):
    """Other records for each path, after `change`. The format is that of its name, or else JSON Lines."""
    for path in map(Path, paths):
        records = [change(record) for record in made_up(path.name)]
        path.parent.mkdir(exist_ok=True)
        if path.suffix == ".csv":
            with path.open("w", newline="") as file:
                csv.writer(file).writerows([records[0], *(it.values() for it in records)])
        elif path.suffix == ".txt":
            path.write_text("".join(it["article"] + "\n" for it in records))
        else:
            writers = {".bin": write_bin, ".parquet": write_parquet, ".zst": SAVED["packed.jsonl.zst"]}
            writers.get(path.suffix, write_jsonl)(path, records)


def prepare(cli, folder):
    write("all.jsonl")
    cli("prepare", "--train", "all.jsonl", "--val-share", 0.2, "--test-share", 0.2, "--out", folder)


def usual_names():
    source = tfpipe.read(RECORDS)
    vocab = tfpipe.Vocab.build(source)
    return {"source": source, "vocab": vocab, "task": tfpipe.Summarize(vocab, max_dec_steps=12)}


@pytest.fixture
def backends_page(cli):
    prepare(cli, "data")
    write("articles.txt")
    return Page(
        usual_names(),
        not_run={"pip install jax": INSTALLS, "pip install --no-deps": INSTALLS},
        replaced={"--out run": f"--out run {TINY}", "[100, 200, 400]": "[20, 400]", "epochs=3": "epochs=1"},
    )


@pytest.fixture
def bench_page():
    write("mail.csv")
    return Page(replaced={"bench mail.csv": "bench mail.csv --rounds 1 --seconds 0.01"})


@pytest.fixture
def classic_page(data):
    Path("finished_files/chunked").mkdir(parents=True)
    shutil.copy(data / "cnndm/vocab", "finished_files")
    shutil.copy(data / "cnndm/train_287.bin", "finished_files/chunked")
    hps = SimpleNamespace(batch_size=4, max_enc_steps=400, max_dec_steps=100, pointer_gen=True, mode="train")
    return Page({"hps": hps})


@pytest.fixture
def fine_tune_page(cli, pretrained):
    pretrained("google-t5/t5-small")
    prepare(cli, "DATA")
    Path("articles.txt").write_text(ARTICLES[0])
    return Page(not_run={"pip install": INSTALLS}, replaced={"--minutes 15": "--minutes 0.001"})


@pytest.fixture
def language_models_page(s3, data, gpt2):  # noqa: F811
    import torch

    write("documents.jsonl", "texts.jsonl.zst", change=lambda it: {"text": it["article"] * 20})
    write("training.jsonl")
    shutil.copy(gpt2, "tokenizer.json")
    Path("corpora").mkdir()
    s3.mkdir("web")
    s3.mkdir("bucket")
    s3.put("texts.jsonl.zst", "web/texts.jsonl.zst")
    for suffix in (".idx", ".bin"):
        s3.put(f"{data / GPT}{suffix}", f"bucket/web_text_document{suffix}")
        for name in ("web", "books"):
            shutil.copy(f"{data / GPT}{suffix}", f"corpora/{name}{suffix}")
    ids = keras.Input([None], dtype="int32", name="tokens")
    model = keras.Model({"tokens": ids}, keras.layers.Embedding(50257, 2)(ids))
    model.compile("adam", lambda labels, outputs: outputs[..., 0])  # GPT-2's logits would be large.
    return Page(
        {"model": model, "rank": 0, "torch": torch},
        replaced={"train_iters: 10000": "train_iters: 10", "/scratch/copies": "copies"},
    )


@pytest.fixture
def own_model_page():
    names = usual_names()
    ids, size = keras.Input([None], dtype="int32", name="dec_batch"), len(names["vocab"])
    model = keras.Model({"dec_batch": ids}, keras.ops.softmax(keras.layers.Embedding(size, size)(ids)))
    return Page(names | {"model": model, "articles": ARTICLES, "abstracts": ABSTRACTS})


@pytest.fixture
def pretrained_page(pretrained):
    pretrained("google-t5/t5-small")
    write("mail.csv")
    covered = "tests/pretrained/test_text_to_text.py runs it"
    return Page(
        not_run={
            "pip install": INSTALLS,
            "python examples/t5.py": covered,
            "def for_keras_hub": covered,
        }
    )


@pytest.fixture
def questions_page(data):
    def as_snli(record):
        label = ("entailment", "neutral", "contradiction")[record["id"] % 3]
        return {"sentence1": record["article"], "sentence2": record["abstract"], "gold_label": label}

    write("snli_1.0_train.jsonl", "snli_1.0_dev.jsonl", "snli_1.0_test.jsonl", change=as_snli)
    shutil.copy(data / "jack/SNLI.snippet.jtr_v1.json", "train.json")
    shutil.copy(data / "jack/glove.500.50d.txt", "glove.6B.50d.txt")
    return Page(replaced={"--out run": f"--out run {TINY}"})


@pytest.fixture
def read_files_page():
    write("train.jsonl", "dev.jsonl", "test.jsonl", "mail.jsonl", "news.csv")
    write("mail.csv", change=lambda it: it | {"message": it["article"], "gist": it["abstract"]})
    write("news.jsonl", change=lambda it: it | {"tags": ["a", "b"], "quality": 0.5})
    return Page()


@pytest.fixture
def remote_page(s3):  # noqa: F811
    for name in ("train-0.parquet", "val-0.parquet", "new.jsonl.zst"):
        write(name)
        s3.put(name, f"corpus/{name}", ACL="public-read")
    return Page(replaced={"--out run": f"--out run {TINY}", " | head -n 3": ""})  # A pipe needs a process.


@pytest.fixture
def resume_page():
    names = usual_names()
    model = tfpipe.models.PointerGenerator(len(names["vocab"]), emb_dim=8, hidden_dim=8)
    model.compile("adam")
    validation = tfpipe.Loader(names["source"], names["task"], batch_size=16).dataset()
    return Page(
        names | {"model": model, "validation": validation, "train_on": len},
        replaced={"epochs=10": "epochs=4"},
    )


@pytest.fixture
def scale_page():
    cluster = "it needs several machines"
    return Page(
        usual_names() | {"rank": 0},
        not_run={
            "service dispatcher": cluster,
            "service worker": cluster,
            "--service HOST": cluster,
            "pip install": INSTALLS,
            "--runner FnApiRunner": "tests/summarize/test_beam.py runs it, with one worker",
        },
    )


@pytest.fixture
def serve_page():
    shutil.copytree(ROOT / "tests/stored/v3/run", "RUN")
    tf.config.run_functions_eagerly(False)  # An export is a graph.
    return Page(not_run={"pip install": INSTALLS})


@pytest.fixture
def stream_page():
    write("shards/train-0.parquet", "shards/val-0.parquet", "shards/test-0.parquet")
    return Page(
        {"articles": ARTICLES, "abstracts": ABSTRACTS, "ids": list(range(len(RECORDS)))},
        replaced={"steps_per_epoch=1000": "steps_per_epoch=2", "--steps 200000": TINY},
    )


@pytest.fixture
def summarise_page(cli):
    prepare(cli, "data")
    cli("train", "data", "--out", "RUN", *TINY.split())
    shutil.copytree("RUN", "run", dirs_exist_ok=True)
    write("articles.txt", "shards/test-0", "dev.csv", "mails/a.txt")
    return Page({"summarize": lambda articles: articles})


@pytest.fixture
def train_page(cli):
    prepare(cli, "DATA")
    shutil.copytree("DATA", "data", dirs_exist_ok=True)
    write(*(f"finished_files/{split}_000.bin" for split in ("train", "val", "test")))
    corpus = tfpipe.load("DATA")
    corpus.vocab.save("finished_files/vocab")
    task = tfpipe.Summarize(corpus.vocab)
    model = tfpipe.models.PointerGenerator(len(task.vocab), emb_dim=8, hidden_dim=8)
    model.compile("adam")
    loader = tfpipe.Loader(corpus["train"], task, batch_size=16)
    return Page(
        {"corpus": corpus, "task": task, "model": model, "loader": loader},
        not_run={"tensorboard": "it serves until it is stopped", "gpu_check": "it needs a GPU"},
        replaced={
            "--minutes 10": "--minutes 0.001",
            "--config news.yaml": "--steps 1 --config news.yaml",
            "--logdir logs": "--logdir logs --steps 1",
            "--steps 233000": "--steps 1 --min-length 2 --max-length 4",
            "epochs=9": "epochs=1",
        },
    )
