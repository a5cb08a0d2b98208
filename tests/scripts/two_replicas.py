"""Logical devices can be made only before TensorFlow starts, hence a process of its own."""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import tfpipe
from tfpipe.api import training_job
from tfpipe.training.devices import in_equal_shares, local_strategy
from tfpipe.training.train import train

(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_visible_devices([], "GPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
mirrored, name = local_strategy()
assert name == "2 CPUs"

corpus = tfpipe.load(sys.argv[1])
task = tfpipe.Summarize(corpus.vocab, max_enc_steps=20)
# The second batch has one record, so one replica gets nothing but a filler.
batches = tfpipe.Loader(tfpipe.read(list(corpus["val"])[:7]), task, batch_size=6).dataset(start_batch=0)
results = []
for strategy in (tf.distribute.get_strategy(), mirrored):
    keras.utils.set_random_seed(0)
    with strategy.scope():
        model = tfpipe.models.PointerGenerator(len(corpus.vocab), emb_dim=4, hidden_dim=4, coverage=True)
        model.compile(keras.optimizers.SGD(1.0, global_clipnorm=0.3))
    shared = in_equal_shares(batches, task, strategy.num_replicas_in_sync)
    history = model.fit(shared, shuffle=False, verbose=0).history
    results.append([history["loss"], history["accuracy"], *model.get_weights()])
for one, two in zip(*results, strict=True):
    np.testing.assert_allclose(two, one, atol=1e-5)

with mirrored.scope():
    dropout = tfpipe.models.PointerGenerator(9, emb_dim=2, hidden_dim=2, dropout=0.5).dropout
masks = tf.function(lambda: mirrored.run(lambda: dropout(tf.ones([200]), training=True)))()
assert 0.3 < np.mean(np.equal(*mirrored.experimental_local_results(masks))) < 0.7

for steps in (2, 3):
    assert (
        train(training_job(corpus.location, {"steps": steps}, None), Path(sys.argv[2], "run")).steps == steps
    )
