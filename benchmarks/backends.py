"""Times the training step and the beam search on each of Keras's backends.

    python -m benchmarks.backends FOLDER [--against CHECKOUT]

FOLDER is anything that `tfpipe train` takes, and CHECKOUT another version of tfpipe, for TensorFlow. All get
the same weights and batches. Each has a process of its own, for its peak memory, and they take turns.
"""

import argparse
import itertools
import json
import multiprocessing
import os
import resource
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache
from typing import Any

import numpy as np

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

# Ids, source and target steps, and the model's options.
_MODELS: dict[str, tuple[int, int, int, dict[str, Any]]] = {
    "paper": (50_000, 400, 100, {}),
    "small": (8_000, 100, 10, {"hidden_dim": 128, "tie_embeddings": True, "cues": True, "salience": True}),
}
_ROWS = 16


@cache
def _job(folder: str, name: str, job: str) -> Callable[[], Any]:
    import keras

    import tfpipe
    from tfpipe.text.vocab import without_rare_words

    ids, source, target, options = _MODELS[name]
    corpus = tfpipe.load(folder)
    vocab = without_rare_words(corpus.vocab, ids, 0)
    task = tfpipe.Summarize(vocab, max_enc_steps=source, max_dec_steps=target, word_shapes="cues" in options)
    model = tfpipe.models.PointerGenerator(len(vocab), **options)
    chance = np.random.default_rng(0)
    model.set_weights([chance.standard_normal(it.shape, "float32") / 16 for it in model.get_weights()])
    if job == "search":
        words = min(target, 35)  # Every search then takes the same number of steps.
        predictor = tfpipe.Predictor(model, task, beams=4, min_length=words, max_length=words)
        articles = [record["article"] for record in itertools.islice(corpus["train"], _ROWS)]
        return lambda: predictor(articles)
    model.compile(keras.optimizers.Adagrad(0.15, global_clipnorm=2.0))
    loader = tfpipe.Loader(corpus["train"], task, batch_size=_ROWS, epochs=None, boundaries=[source])
    batches = loader.dataset().as_numpy_iterator()
    return lambda: model.train_on_batch(next(batches))


def _take_turn(*job: str) -> tuple[float, float]:
    """Its seconds, and the peak MB so far."""
    function, started = _job(*job), time.perf_counter()
    function()
    return time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000


def _choose(backend: str, checkout: str | None) -> None:
    os.environ["KERAS_BACKEND"] = backend
    if checkout:
        sys.path.insert(0, checkout)


def compare(sides: dict[str, tuple[str, str | None]], rounds: int, *job: str) -> dict[str, Any]:
    """`speed` is the median of each round's ratio to the first side."""
    spawn = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        pools = [stack.enter_context(ProcessPoolExecutor(1, spawn, _choose, it)) for it in sides.values()]
        turns = [[pool.submit(_take_turn, *job).result() for pool in pools] for _ in range(1 + rounds)]
    seconds = np.array(turns)[1:, :, 0]  # The first round traces or compiles.
    return {
        name: {
            "seconds": round(statistics.median(seconds[:, at]), 4),
            "speed": round(statistics.median(seconds[:, 0] / seconds[:, at]), 3),
            "peak_megabytes": round(turns[-1][at][1]),
        }
        for at, name in enumerate(sides)
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder")
    parser.add_argument("--against", metavar="CHECKOUT")
    parser.add_argument("--backends", nargs="+", default=["tensorflow", "jax", "torch"])
    parser.add_argument("--models", nargs="+", default=list(_MODELS), choices=list(_MODELS))
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    sides: dict[str, tuple[str, str | None]] = (
        {"against": ("tensorflow", args.against)} if args.against else {}
    )
    sides |= {backend: (backend, None) for backend in args.backends}
    results = {
        f"{model} {job}": compare(sides, args.rounds, args.folder, model, job)
        for model, job in itertools.product(args.models, ("step", "search"))
    }
    print(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
