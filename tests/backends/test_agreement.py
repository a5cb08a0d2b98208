"""A process has one backend, so the others run in processes of their own."""

import itertools
import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import keras
import numpy as np
import pytest

import tfpipe.models
from tests.support import tfpipe_process, write_jsonl
from tfpipe.api import prepare
from tfpipe.cli.demo_corpus import stories
from tfpipe.training.corpus.options import PrepareOptions

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
OTHERS = ["jax", "torch"]
WITHOUT_TENSORFLOW = """
import sys
sys.modules["tensorflow"] = sys.modules["tfpipe.files"] = None  # That needs more than the manual installs.
import keras, numpy, tfpipe
model = tfpipe.models.PointerGenerator(200, emb_dim=8, hidden_dim=8)
model.compile(keras.optimizers.Adam(0.05))
losses = model.fit(dict(numpy.load("batch.npz")), batch_size=16, epochs=10, verbose=0).history["loss"]
assert losses[-1] < 0.8 * losses[0], losses
model.save("model.keras")
"""
COMMANDS = """
import json, sys
from tfpipe.cli.main import main
for sys.argv[1:] in json.loads(sys.argv[1]):
    try:
        main()
    except SystemExit as exit:
        assert not exit.code
"""


@pytest.fixture(autouse=True)
def compiled_once(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path / "compiled"))


def on(backend):
    return os.environ | {"KERAS_BACKEND": backend, "PYTHONPATH": str(ROOT)}


def test_loss_gradients_summaries_and_saved_models_agree(data, tmp_path):
    news = tfpipe.read(data / "cnndm" / "val_013.bin")
    write_jsonl(tmp_path / "news.jsonl", itertools.islice(news, 8))
    (vocab := tfpipe.Vocab.build(news, max_size=500)).save(tmp_path / "vocab")
    chance, models = np.random.default_rng(0), {}
    for name, options in {"plain": {}, "full": {"coverage": True, "cues": True, "salience": True}}.items():
        models[name] = model = tfpipe.models.PointerGenerator(
            len(vocab), emb_dim=16, hidden_dim=16, **options
        )
        model.set_weights([chance.normal(0, 0.3, weights.shape) for weights in model.get_weights()])
        model.compile("adam")
        model.save(tmp_path / f"{name}.keras")

    results = {}
    for backend in ("tensorflow", *OTHERS):
        (tmp_path / backend).mkdir()
        script = ROOT / "tests" / "scripts" / "on_a_backend.py"
        subprocess.run([sys.executable, script, tmp_path], env=on(backend), check=True)
        results[backend] = pickle.loads((tmp_path / backend / "results").read_bytes())
    for backend, (name, model) in itertools.product(OTHERS, models.items()):
        (loss, gradients, summaries), expected = results[backend][name], results["tensorflow"][name]
        assert loss == pytest.approx(expected[0], rel=1e-5)
        for ours, theirs in zip(gradients, expected[1], strict=True):
            assert np.abs(ours - theirs).max() <= 1e-4 * np.abs(theirs).max() > 0
        assert summaries == expected[2]
        assert len(set(summaries)) > 1
        back = keras.saving.load_model(tmp_path / backend / f"{name}.keras")
        np.testing.assert_equal(back.get_weights(), model.get_weights())
        assert not back.jit_compile


@pytest.mark.parametrize("backend", OTHERS)
def test_it_trains_without_tensorflow(tmp_path, backend):
    source = tfpipe.read(list(itertools.islice(stories(seed=0), 200)))
    task = tfpipe.Summarize(tfpipe.Vocab.build(source, max_size=200), max_enc_steps=16)
    np.savez(tmp_path / "batch.npz", **next(iter(tfpipe.Loader(source, task, batch_size=16))))
    subprocess.run([sys.executable, "-c", WITHOUT_TENSORFLOW], cwd=tmp_path, env=on(backend), check=True)
    assert keras.saving.load_model(tmp_path / "model.keras").optimizer.iterations.numpy() == 10


@pytest.mark.parametrize("backend", OTHERS)
def test_the_commands_and_a_run_that_is_killed(tmp_path, backend):
    path = write_jsonl(tmp_path / "a", itertools.islice(stories(seed=2), 200))
    prepare({"train": path}, tmp_path / "data", PrepareOptions(val_share=0.1))

    train = ["train", "data", "--steps", "12", "--checkpoint-every", "2", "--max-enc-steps", "12", "--out"]
    command = [sys.executable, "-m", "tfpipe", *train, "broken"]
    with subprocess.Popen(command, cwd=tmp_path, env=on(backend)) as process:
        while len(list(tmp_path.glob("broken/checkpoints/step*"))) < 2 and process.poll() is None:
            time.sleep(0.002)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    article = json.loads(path.read_text().splitlines()[0])["article"]
    commands = [[*train, "broken"], [*train, "whole"], ["evaluate", "whole", "--data", "a", "--limit", "8"]]
    result = subprocess.run(
        [sys.executable, "-c", COMMANDS, json.dumps([*commands, ["summarize", "whole"]])],
        input=article,
        cwd=tmp_path,
        env=on(backend),
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    assert f"with {backend}" in result.stderr
    assert "Resuming after step" in result.stderr
    broken, whole = (tfpipe.Predictor.load(tmp_path / name) for name in ("broken", "whole"))
    assert whole.model.dropout.rate > 0
    for ours, expected in zip(broken.model.get_weights(), whole.model.get_weights(), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-5)
    assert result.stdout.splitlines()[-1:] == whole([article])
    assert "rouge1" in result.stdout


@pytest.mark.parametrize(("run", "data"), [("unfinished", "prepared"), ("unfinished_reader", "questions")])
def test_a_run_that_a_release_began_goes_on_with_jax(tmp_path, run, data):
    folder = shutil.copytree(ROOT / "tests" / "stored" / "v3" / run, tmp_path / "run")
    data = ROOT / "tests" / "stored" / "v2" / data
    result = tfpipe_process("train", data, "--out", folder, "--steps", 6, env=on("jax"))
    assert result.returncode == 0, result.stderr
    assert "Resuming after step 3" in result.stderr
