"""Times a training step of the paper's model against the textbook one, on the same batches and weights.

    python -m benchmarks.model_step FOLDER

FOLDER is anything that `tfpipe train` takes. Each side has a process of its own, for its peak memory, and
they take their steps in turn. It stops if their losses differ.
"""

import argparse
import json
import multiprocessing
import os
import resource
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


@cache
def _steps(folder: str, side: str) -> Iterator[tuple[float, float]]:
    """Each step's seconds and loss."""
    import keras
    import tensorflow as tf

    import tfpipe
    from benchmarks import textbook
    from tfpipe.text.vocab import without_rare_words

    corpus = tfpipe.load(folder)
    task = tfpipe.Summarize(without_rare_words(corpus.vocab, 50_000, 0))
    dataset = tfpipe.Loader(corpus["train"], task, batch_size=16, epochs=None).dataset()
    keras.utils.set_random_seed(0)
    model = tfpipe.models.PointerGenerator(len(task.vocab))
    model.compile(keras.optimizers.Adagrad(0.15, global_clipnorm=2.0))
    ours = side == "tfpipe"
    function = (
        (lambda batch: model.train_step(batch)["loss"]) if ours else partial(textbook.train_step, model)
    )
    step = tf.function(function, [dataset.element_spec], autograph=False)
    for batch in dataset:
        started = time.perf_counter()
        loss = float(step(batch))
        yield time.perf_counter() - started, loss


def _take_step(folder: str, side: str) -> tuple[float, float, float]:
    return *next(_steps(folder, side)), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder")
    parser.add_argument("--steps", type=int, default=7, help="to time, after one that is not")
    args = parser.parse_args()
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn) as first, ProcessPoolExecutor(1, spawn) as second:
        pools = {"textbook": first, "tfpipe": second}
        untimed = [pool.submit(_take_step, args.folder, side) for side, pool in pools.items()]
        losses = [future.result()[1] for future in untimed]
        if abs(losses[0] - losses[1]) > 1e-3:
            raise SystemExit(f"The losses differ: {losses}")
        rounds = [
            {side: pool.submit(_take_step, args.folder, side).result() for side, pool in pools.items()}
            for _ in range(args.steps)
        ]
    results = {
        side: {"seconds": [steps[side][0] for steps in rounds], "peak_megabytes": rounds[-1][side][2]}
        for side in pools
    }
    speed = statistics.median(steps["textbook"][0] / steps["tfpipe"][0] for steps in rounds)
    print(
        json.dumps({**results, "speed": speed, "memory": rounds[-1]["tfpipe"][2] / rounds[-1]["textbook"][2]})
    )


if __name__ == "__main__":
    main()
