"""Runs the multi-worker example as two processes, and compares its model with one from a plain `fit`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np

import tfpipe

data, out = sys.argv[1], Path(sys.argv[2], "model.keras")
example = Path(__file__).parents[2] / "examples" / "multi_worker.py"
cluster = {"worker": ["localhost:2222", "localhost:2223"]}
workers = [
    subprocess.Popen(
        [sys.executable, example, data, "3", out],
        env=os.environ
        | {"TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})},
    )
    for index in range(2)
]
try:
    corpus = tfpipe.load(data)
    keras.utils.set_random_seed(0)
    alone = tfpipe.models.PointerGenerator(len(corpus.vocab), emb_dim=32, hidden_dim=32)
    alone.compile(keras.optimizers.Adagrad(0.15, global_clipnorm=2.0))
    loader = tfpipe.Loader(corpus["train"], tfpipe.Summarize(corpus.vocab), batch_size=16)
    alone.fit(loader.dataset().take(3), shuffle=False, verbose=0)
    assert [worker.wait(300) for worker in workers] == [0, 0]
finally:
    for worker in workers:
        worker.kill()
for ours, expected in zip(keras.saving.load_model(out).get_weights(), alone.get_weights(), strict=True):
    np.testing.assert_allclose(ours, expected, atol=1e-4)
