"""Each of TensorFlow's kernels against its plain form, and what a GPU would change."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfpipe
from tests.support import arrays, encode, make_vocab
from tfpipe.core.ports import NUM_SHAPES
from tfpipe.data import leave_gpus_to_the_backend
from tfpipe.models import PointerGenerator
from tfpipe.summarize.model.decoder import unroll
from tfpipe.text.shapes import SHAPES
from tfpipe.training import devices
from tfpipe.training.layers import kernels
from tfpipe.training.layers.attention import attention_scores
from tfpipe.training.layers.bidirectional import read
from tfpipe.training.layers.rows import gather_in_rows
from tfpipe.training.layers.softmax import Softmax


@pytest.fixture
def task(tmp_path):
    return tfpipe.Summarize(make_vocab(tmp_path, "abcd"), max_enc_steps=8, max_dec_steps=4)


@pytest.fixture
def model():
    model, chance = PointerGenerator(8, emb_dim=5, hidden_dim=6, coverage=True), np.random.default_rng(0)
    model.set_weights([chance.normal(0, 0.5, weights.shape) for weights in model.get_weights()])
    return model


@pytest.mark.parametrize("function", [Softmax, attention_scores, gather_in_rows, read, unroll])
def test_a_kernel_gives_what_its_plain_form_does(model, task, monkeypatch, function):
    batch = encode(task, ("a X b X y c a", "X c z y"), ("b", "b a"))

    def results():
        with tf.GradientTape() as tape:
            loss = model.compute_loss(batch, None, outputs := model(batch))
        return [*outputs.values(), *map(tf.convert_to_tensor, tape.gradient(loss, model.trainable_weights))]

    monkeypatch.setattr("tfpipe.training.layers.kernels.softmax._CPU_COLUMNS", 3)
    with_kernel = results()
    monkeypatch.setattr(kernels, function.__name__, function.__wrapped__)
    for ours, expected in zip(with_kernel, results(), strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-4, atol=2e-6)


def operations(function):
    definition = function.graph.as_graph_def()
    return [*definition.node, *(node for inner in definition.library.function for node in inner.node_def)]


def test_a_gpu_has_a_kernel_for_each_scatter_of_the_step(task):
    model = PointerGenerator(8, emb_dim=4, hidden_dim=4, dtype="mixed_float16")
    model.compile("sgd", auto_scale_loss=False)
    step = tf.function(model.train_step, autograph=False).get_concrete_function(
        arrays(encode(task, ("a", "b")))
    )
    types = {node.attr["T"].type for node in operations(step) if "TensorScatter" in node.op}
    assert types == {tf.float32.as_datatype_enum}


@pytest.mark.slow
def test_an_export_made_beside_a_gpu_needs_no_cudnn(model, task, tmp_path, monkeypatch):
    monkeypatch.setattr("tfpipe.training.layers.kernels.lstm.is_plain_cpu", lambda: False)
    monkeypatch.setattr("keras.src.backend.tensorflow.rnn._is_gpu_available", lambda: True)
    traced = tf.function(model, autograph=False).get_concrete_function(arrays(encode(task, ("a", "b"))))
    assert "CudnnRNNV3" in {node.op for node in operations(traced)}
    tfpipe.Predictor(model, task).export(tmp_path / "served")
    assert b"CudnnRNN" not in (tmp_path / "served" / "saved_model.pb").read_bytes()


def test_a_driver_without_a_gpu_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "_NVIDIA_DRIVER", tmp_path)
    monkeypatch.setattr(devices, "_device_kind", lambda: "CPU")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    with pytest.warns(UserWarning, match="NVIDIA driver, but tensorflow finds no GPU"):
        devices.warn_of_unused_gpu()


@pytest.mark.parametrize(("name", "hidden"), [("tensorflow", []), ("jax", [([], "GPU")])])
def test_the_pipeline_leaves_the_gpu_to_another_backend(monkeypatch, name, hidden):
    calls = []
    monkeypatch.setattr(keras.backend, "backend", lambda: name)
    monkeypatch.setattr(tf.config, "set_visible_devices", lambda *args: calls.append(args))
    leave_gpus_to_the_backend()
    assert calls == hidden


def test_the_model_knows_the_number_of_shapes():
    assert len(SHAPES) == NUM_SHAPES
