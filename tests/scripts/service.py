"""A dispatcher and two workers, of which one after another dies. It must run in a network namespace."""

import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pytest

import tfpipe
from tfpipe.api import training_job
from tfpipe.loader import order
from tfpipe.training.train import train

ADDRESS = "localhost:5050"
order._WINDOW_RECORDS = order._WINDOW_BATCHES, order._MIN_WINDOW_BATCHES = (1, 1)  # A batch a window.
corpus = tfpipe.load(sys.argv[1])


def loader(**options):
    task = tfpipe.Summarize(corpus.vocab)
    return tfpipe.Loader(corpus["train"], task, batch_size=4, keep_text=True, **options)


def start(*arguments):
    return subprocess.Popen(
        [sys.executable, "-m", "tfpipe", "service", *arguments, "--open-to-network"], stdout=subprocess.PIPE
    )


def check(dataset, expected, kill=()):
    """Returns the warnings of records that did not come."""
    started = time.monotonic()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for number, (ours, local) in enumerate(zip(dataset.as_numpy_iterator(), expected, strict=True)):
            np.testing.assert_equal(ours, local)
            for process in kill if number == 3 else ():
                process.kill()
    print(
        f"{len(kill)} killed: {time.monotonic() - started:.0f} s",
        *(warning.message for warning in caught),
        flush=True,
    )
    return [str(warning.message) for warning in caught if warning.category is tfpipe.DataWarning]


with pytest.raises(tfpipe.ConfigError, match="No dispatcher answers"):
    loader(service=ADDRESS)
servers = dispatcher, first, second = [
    start("dispatcher"),
    *(start("worker", "--dispatcher", ADDRESS) for _ in "12"),
]
try:
    local, steps = list(loader(epochs=3).dataset().as_numpy_iterator()), loader().steps_per_epoch
    epochs = [local[epoch * steps : (epoch + 1) * steps] for epoch in range(3)]
    assert all(server.stdout.readline() for server in servers)
    remote = loader(service=ADDRESS)
    assert not check(remote.dataset(start_batch=5), epochs[0][5:])

    shards = tfpipe.stream(Path(sys.argv[1], "train_*")).filter(lambda record: record["article"] != "")
    for options in (
        {"batch_size": 8, "epochs": 2},  # Past 128 windows, a worker that is slow to start counts as lost.
        {"batch_size": 4, "batching": "bucket"},
        {"max_tokens": 900},
    ):
        here, there = (tfpipe.Loader(shards, remote.task, service=at, **options) for at in (None, ADDRESS))
        assert not check(there.dataset(start_batch=5), list(here)[5:])

    dataset = remote.dataset()
    check(dataset, epochs[0], kill=[first])
    assert (
        train(
            training_job(corpus.location, {"steps": 2, "service": ADDRESS}, None), Path(sys.argv[2], "run")
        ).steps
        == 2
    )
    assert "did not deliver" in check(dataset, epochs[1], kill=[second, dispatcher])[0]
    assert check(dataset, epochs[2])
finally:
    for server in servers:
        server.kill()
