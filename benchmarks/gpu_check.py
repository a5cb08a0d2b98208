"""Checks that a GPU gives the CPU's results, and shows how long it waits for its input.

    python -m benchmarks.gpu_check

Each side has a process of its own, since TensorFlow chooses its kernels by the devices that it sees.
"""

import argparse
import itertools
import json
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")

# The precision, whether XLA compiles, and how far the loss may be from the CPU's in float32.
_MODES = {
    "float32": ("float32", False, 1e-3),
    "xla": ("float32", True, 1e-3),
    "mixed_float16": ("mixed_float16", False, 0.05),
    "mixed_bfloat16": ("mixed_bfloat16", False, 0.05),
}
_STEPS = 5


def measure(modes: list[str], hides_gpu: bool, needs_gpu: bool) -> dict[str, Any]:
    import keras
    import numpy as np
    import tensorflow as tf

    import tfpipe
    from tfpipe.cli.demo_corpus import stories
    from tfpipe.training.devices import on_devices

    gpus = tf.config.list_physical_devices("GPU")
    if needs_gpu and not gpus:
        raise SystemExit("TensorFlow sees no GPU. Install the gpu extra, and check the driver.")
    tf.config.set_visible_devices([] if hides_gpu else gpus[:1], "GPU")
    tf.config.experimental.enable_tensor_float_32_execution(False)
    source = tfpipe.read(list(itertools.islice(stories(seed=0), 512)))
    vocab = tfpipe.Vocab.build(source, max_size=200, tokenizer="words")
    task = tfpipe.Summarize(vocab, max_enc_steps=64, max_dec_steps=12, word_shapes=True)
    batches = on_devices(
        tfpipe.Loader(source, task, batch_size=16, epochs=None, boundaries=[64]).dataset(0), task
    )
    results: dict[str, Any] = {"device": "GPU" if gpus and not hides_gpu else "CPU", "loss": {}}
    for mode in modes:
        precision, xla, _ = _MODES[mode]
        model = tfpipe.models.PointerGenerator(
            len(vocab), emb_dim=32, hidden_dim=32, coverage=True, cues=True, salience=True, dtype=precision
        )
        chance = np.random.default_rng(0)
        model.set_weights([chance.normal(0, 0.2, weights.shape) for weights in model.get_weights()])
        model.compile(keras.optimizers.SGD(0.1, global_clipnorm=2.0), jit_compile=xla)
        if model.jit_compile != xla:
            raise SystemExit("Keras has turned XLA off.")
        results["loss"][mode] = model.fit(batches, steps_per_epoch=_STEPS, shuffle=False, verbose=0).history[
            "loss"
        ][0]
        if mode == "float32":
            results["summaries"] = tfpipe.Predictor(model, task)([source[n]["article"] for n in range(16)])
            with tempfile.TemporaryDirectory() as logdir:
                profile = tfpipe.callbacks.Profile(logdir, steps=20)
                model.fit(batches, steps_per_epoch=25, shuffle=False, verbose=0, callbacks=[profile])
            results["input_wait_fraction"] = profile.input_wait_fraction
    return results


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--allow-cpu", action="store_true", help="without a GPU, compare the CPU with itself")
    args, started = parser.parse_args(), time.perf_counter()
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        cpu, gpu = pool.map(measure, [["float32"], list(_MODES)], [True, False], [not args.allow_cpu] * 2)
    errors = {mode: abs(loss / cpu["loss"]["float32"] - 1) for mode, loss in gpu["loss"].items()}
    same = sum(map(str.__eq__, cpu["summaries"], gpu["summaries"])) / len(cpu["summaries"])
    # Near ties may flip.
    passed = all(error < _MODES[mode][2] for mode, error in errors.items()) and same > 0.8
    report = {
        "device": gpu["device"],
        "passed": passed,
        "relative_loss_error": errors,
        "same_summaries": same,
    }
    waiting = {"input_wait_fraction": gpu["input_wait_fraction"], "seconds": time.perf_counter() - started}
    print(json.dumps(report | waiting, indent=1))
    raise SystemExit(not passed)


if __name__ == "__main__":
    main()
