"""Trains a pointer-generator on several machines. Start it on each, with its own TF_CONFIG:

    TF_CONFIG='{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}' \\
        python examples/multi_worker.py PREPARED STEPS OUT.keras

Keras's `fit` fails under this strategy, so the loop is written out. The workers listen on every interface and
trust each other: use a private network.
"""

import sys

import keras
import tensorflow as tf

import tfpipe


def main(data: str, steps: int, out: str) -> None:
    strategy = tf.distribute.MultiWorkerMirroredStrategy()  # Before anything else touches TensorFlow.
    corpus = tfpipe.load(data)
    task, replicas = tfpipe.Summarize(corpus.vocab), strategy.num_replicas_in_sync

    def batches(context: tf.distribute.InputContext) -> tf.data.Dataset:
        """This machine's slice of each global batch, cut again for each of its devices."""
        ranks = {"rank": context.input_pipeline_id, "world_size": context.num_input_pipelines}
        loader = tfpipe.Loader(corpus["train"], task, batch_size=16, epochs=None, **ranks)
        return loader.dataset().flat_map(
            lambda batch: tf.data.Dataset.from_tensors(batch).rebatch(16 // replicas)
        )

    keras.utils.set_random_seed(0)
    with strategy.scope():
        model = tfpipe.models.PointerGenerator(len(corpus.vocab), emb_dim=32, hidden_dim=32)
        model.compile(keras.optimizers.Adagrad(0.15, global_clipnorm=2.0))

    @tf.function
    def step(iterator: tf.distribute.DistributedIterator) -> None:
        strategy.run(model.train_step, [next(iterator)])

    iterator = iter(strategy.distribute_datasets_from_function(batches))
    for _ in range(steps):
        step(iterator)
    print(f"loss {model.get_metrics_result()['loss']:.5f}")  # Every worker must ask: it sums over them.
    if strategy.cluster_resolver.task_id == 0:
        model.save(out)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3])
