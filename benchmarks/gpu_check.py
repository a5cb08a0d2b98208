"""Checks that a GPU gives the CPU's loss, gradients and summaries, and times the paper's model on it.

    KERAS_BACKEND=jax python -m benchmarks.gpu_check [BATCH.npz]

It needs no TensorFlow and no data. BATCH.npz is a batch that `numpy.savez` wrote, with 50,000 ids; without it
the ids are random. On TensorFlow it also trains from a loader on all GPUs, and measures the wait for input.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Several processes share the GPU.

Batch = dict[str, np.ndarray]


class Mode(NamedTuple):
    tolerance: float  # Of the loss and of the gradient, relative to the CPU's in float32.
    precision: str = "float32"
    is_exact: bool = False  # Without TF32, which most GPUs use for float32 by default.
    xla: bool = False


class Size(NamedTuple):
    vocab: int
    emb_dim: int
    hidden_dim: int
    source: int
    target: int


class _Ids(list[int]):
    """What the search needs of a `Vocab`, which itself needs TensorFlow."""

    pad_id, unk_id, start_id, stop_id = range(4)


_EXTRAS = {"cues": True, "salience": True, "tie_embeddings": True}
_MODES = {
    "float32": Mode(1e-3, is_exact=True),
    "default_tf32": Mode(0.02),
    "xla": Mode(0.02, xla=True),
    "mixed_float16": Mode(0.1, "mixed_float16"),
    "mixed_bfloat16": Mode(0.1, "mixed_bfloat16"),
}
_PAPER, _TINY = Size(50_000, 128, 256, 400, 100), Size(200, 16, 16, 24, 6)
_NO_GPU = {"CUDA_VISIBLE_DEVICES": "-1", "JAX_PLATFORMS": "cpu", "KERAS_TORCH_DEVICE": "cpu"}
_COMPARED_ROWS, _BATCH_SIZES, _TIMED_STEPS = 4, (16, 256), 9
_JOBS_AT_ONCE = max((os.cpu_count() or 1) // 2, 1)


def random_batch(size: Size, rows: int = 16) -> Batch:
    """Ids by Zipf's law, of which a few are unknown, and targets that copy. Texts are of many lengths."""
    chance = np.random.default_rng(0)
    extended = (4 + chance.zipf(1.2, (rows, size.source)) % (size.vocab + 20)).astype("int32")
    is_real = np.arange(size.target) < chance.integers(size.target // 3, size.target, (rows, 1))
    targets = chance.permuted(extended, axis=1)[:, : size.target] * is_real
    is_live = np.arange(size.source) < chance.integers(size.source // 2, size.source + 1, (rows, 1))
    extended *= is_live
    before = np.pad(targets[:, :-1], [(0, 0), (1, 0)], constant_values=2)
    return {
        "enc_batch": np.where(extended < size.vocab, extended, 1),
        "enc_batch_extend_vocab": extended,
        "enc_padding_mask": is_live.astype("float32"),
        "enc_shapes": extended % 8,
        "dec_batch": np.where(before < size.vocab, before, 1),
        "target_batch": targets,
        "dec_padding_mask": is_real.astype("float32"),
    }


def device() -> tuple[str, str]:
    """The backend, and "CPU" or "GPU"."""
    import keras

    return keras.backend.backend(), keras.distribution.list_devices()[0].partition(":")[0].upper()


def loss_and_gradient(size: Size, batch: Batch, mode: Mode) -> tuple[float, np.ndarray]:
    import keras

    optimizer = keras.optimizers.SGD(1.0, momentum=0.5)  # After one step, its momentum is the gradient.
    model = _compiled(size, mode, optimizer, **_EXTRAS)
    loss = model.train_on_batch(_rows(batch, _COMPARED_ROWS), return_dict=True)["loss"]
    return loss, np.concatenate([momentum.numpy().ravel() for momentum in optimizer.momentums])


def summaries(size: Size, batch: Batch) -> np.ndarray:
    """[rows, 8] ids, from a search with four beams."""
    import keras

    from tfpipe.summarize.decoding.beam_search import BeamSearch
    from tfpipe.summarize.decoding.pointer_search import PointerSearch

    vocab: Any = _Ids(range(size.vocab))
    model = _compiled(size, _MODES["float32"], "sgd", **_EXTRAS)
    unknown = max(batch["enc_batch_extend_vocab"].max() + 1 - size.vocab, 0)
    inputs = _rows(batch, 16) | {"copyable": np.ones((16, unknown), bool)}
    search = PointerSearch(model, vocab, BeamSearch(4, 8, 8, 2), coverage_penalty=0.1, consensus=True)
    best = search.best(keras.tree.map_structure(keras.ops.convert_to_tensor, inputs))
    return keras.ops.convert_to_numpy(best.ids)[:, 0]


def step_times(size: Size, batch: Batch) -> dict[str, dict[str, float]]:
    """Medians, in the backend's default float32. The input must give as many examples a second as these."""
    import keras

    times = {}
    for rows in _BATCH_SIZES:
        model = _compiled(size, _MODES["default_tf32"], keras.optimizers.Adagrad(0.15, global_clipnorm=2.0))
        stamps, inputs = [], _rows(batch, rows)
        for _ in range(2 + _TIMED_STEPS):  # The first two compile and tune.
            model.train_on_batch(inputs)  # It waits for the loss.
            stamps.append(time.perf_counter())
        seconds = statistics.median(np.diff(stamps[1:]).tolist())
        times[f"batch {rows}"] = {"step_seconds": seconds, "examples_a_second_needed": rows / seconds}
    return times


def from_a_loader(size: Size) -> dict[str, Any]:
    """Trains on generated news, on all of TensorFlow's devices."""
    import keras

    import tfpipe
    from benchmarks.newslike import newslike
    from tfpipe.training.devices import local_strategy, on_devices

    strategy, devices = local_strategy()
    news = tfpipe.read(list(newslike(512)))
    vocab = tfpipe.Vocab.build(news, max_size=size.vocab)
    task = tfpipe.Summarize(vocab, max_enc_steps=size.source, max_dec_steps=size.target)
    batches = on_devices(tfpipe.Loader(news, task, batch_size=16, epochs=None).dataset(0), task, 16)
    with strategy.scope():
        model = _compiled(size._replace(vocab=len(vocab)), Mode(0), keras.optimizers.Adagrad(0.15))
    with tempfile.TemporaryDirectory() as logdir:
        profile = tfpipe.callbacks.Profile(logdir, steps=10)
        model.fit(batches, steps_per_epoch=12, shuffle=False, verbose=0, callbacks=[profile])
    return {"devices": devices, "input_wait_fraction": profile.input_wait_fraction}


def _compiled(size: Size, mode: Mode, optimizer: Any, **options: Any) -> Any:
    import keras

    from tfpipe.models import PointerGenerator

    backend = keras.backend.backend()
    if mode.is_exact:
        _turn_tf32_off(backend)
    options |= {"emb_dim": size.emb_dim, "hidden_dim": size.hidden_dim}
    model = PointerGenerator(size.vocab, **options, coverage=True, dtype=mode.precision)
    chance = np.random.default_rng(0)
    model.set_weights([chance.normal(0, size.hidden_dim**-0.5, it.shape) for it in model.get_weights()])
    model.compile(optimizer, jit_compile=mode.xla or backend == "jax", auto_scale_loss=False)
    if mode.xla and not model.jit_compile:
        raise SystemExit("Keras has turned XLA off.")
    return model


def _turn_tf32_off(backend: str) -> None:
    if backend == "tensorflow":
        import tensorflow as tf

        tf.config.experimental.enable_tensor_float_32_execution(False)
    elif backend == "jax":
        import jax

        jax.config.update("jax_default_matmul_precision", "highest")
    elif backend == "torch":
        import torch

        torch.backends.cudnn.allow_tf32 = False  # Its other products are exact by default.


def _rows(batch: Batch, count: int) -> Batch:
    return {name: array[np.arange(count) % len(array)] for name, array in batch.items()}


def _in_new_process(function: Callable[..., Any], *args: Any, on_cpu: bool = False) -> Any:
    """In a process of its own, since a backend chooses its devices and its precision once."""
    spawn, settings = multiprocessing.get_context("spawn"), _NO_GPU if on_cpu else {}
    with ProcessPoolExecutor(1, spawn, _set_environment, (settings,)) as pool:
        return pool.submit(function, *args).result()


def _here(function: Callable[..., Any], *args: Any, on_cpu: bool = False) -> Any:
    """Without a GPU there is no device or precision to choose."""
    return function(*args)


def _set_environment(settings: dict[str, str]) -> None:
    os.environ.update(settings)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("batch", nargs="?", type=Path)
    parser.add_argument("--allow-cpu", action="store_true", help="without a GPU, try it all on a tiny model")
    args = parser.parse_args()
    backend, kind = _in_new_process(device)
    if kind == "CPU" and not args.allow_cpu:
        raise SystemExit(f"{backend} finds no GPU. Install its CUDA build, and check the driver.")
    run = _in_new_process if kind == "GPU" else _here
    size = _TINY if kind == "CPU" else _PAPER
    batch = dict(np.load(args.batch)) if args.batch else random_batch(size)
    batch.setdefault("enc_shapes", np.zeros_like(batch["enc_batch"]))
    size = size._replace(vocab=_PAPER.vocab) if args.batch else size
    modes = {name: mode for name, mode in _MODES.items() if backend == "tensorflow" or not mode.xla}

    with ThreadPoolExecutor(_JOBS_AT_ONCE if kind == "GPU" else 1) as pool:  # Most of a job is compiling.
        expected = pool.submit(run, loss_and_gradient, size, batch, _MODES["float32"], on_cpu=True)
        on_each = [pool.submit(run, summaries, size, batch, on_cpu=on_cpu) for on_cpu in (True, False)]
        jobs = {name: pool.submit(run, loss_and_gradient, size, batch, mode) for name, mode in modes.items()}
    loss, gradient = expected.result()
    of_loss, of_gradient = {}, {}
    for name, job in jobs.items():
        its_loss, its_gradient = job.result()
        of_loss[name] = abs(its_loss / loss - 1)
        of_gradient[name] = float(np.linalg.norm(its_gradient - gradient) / np.linalg.norm(gradient))
    passed = all(it[name] < mode.tolerance for name, mode in modes.items() for it in (of_loss, of_gradient))
    same = float(np.equal(*(job.result() for job in on_each)).all(1).mean())
    passed &= same > 0.8  # Near ties may flip.
    report = {"backend": backend, "device": kind, "passed": passed, "same_summaries": same}
    report |= {"relative_loss_error": of_loss, "relative_gradient_error": of_gradient}
    report |= run(step_times, size, batch)
    if backend == "tensorflow":
        report |= run(from_a_loader, size)
    print(json.dumps(report, indent=1))
    raise SystemExit(not passed)


if __name__ == "__main__":
    main()
