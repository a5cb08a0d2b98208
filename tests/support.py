"""Helpers. The writers and the oracles share no code with tfpipe."""

import csv
import gzip
import hashlib
import json
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfpipe
from tfpipe.files.options import ReadOptions
from tfpipe.pairs.wanted import scan_pairs

GPT, BERT = "megatron/meg-gpt2-openwebtext_text_document", "megatron/my-bert_text_sentence"
ID_KEYS = {
    "enc_batch": "enc_lens",
    "enc_batch_extend_vocab": "enc_lens",
    "dec_batch": "dec_lens",
    "target_batch": "dec_lens",
}
BACKEND = keras.backend.backend()
WRONG_IDS = tf.errors.InvalidArgumentError if BACKEND == "tensorflow" else tfpipe.ConfigError
on_tensorflow = pytest.mark.skipif(BACKEND != "tensorflow", reason="it is about TensorFlow's backend")


def feature(value):
    values = tf.nest.flatten(value)
    if values and isinstance(values[0], int | float):
        return tf.train.Feature(
            **{"float_list" if isinstance(values[0], float) else "int64_list": {"value": values}}
        )
    return tf.train.Feature(bytes_list={"value": map(tf.compat.as_bytes, values)})


def example_bytes(record):
    features = {name: feature(value) for name, value in record.items()}
    return tf.train.Example(features={"feature": features}).SerializeToString(deterministic=True)


def write_bin(path, records):
    path.write_bytes(b"".join(struct.pack("<q", len(data)) + data for data in map(example_bytes, records)))
    return path


def write_tfrecord(path, records, compression=""):
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for record in records:
            writer.write(record if isinstance(record, bytes) else example_bytes(record))
    return path


def write_shards(folder, records, count, compression=""):
    """In order, so that the files' records end to end are `records`. The folder may be remote."""
    tf.io.gfile.makedirs(str(folder))
    for number in range(count):
        part = records[len(records) * number // count : len(records) * (number + 1) // count]
        write_tfrecord(f"{folder}/part-{number:03}", part, compression)
    return folder


def numbered(count):
    """Records of many lengths, each with its number as `id`."""
    return [
        {"article": f"w{n % 7} " * (1 + n * 7 % 30), "abstract": "w1 x " * (1 + n % 3), "id": n}
        for n in range(count)
    ]


def write_jsonl(path, records):
    path.write_text("".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records), "utf-8")
    return path


def gzipped(path):
    path.write_bytes(gzip.compress(path.read_bytes()))
    return path


def scanned(paths, **options):
    """What `tfpipe cat` prints. It is much quicker than building a source."""
    return list(scan_pairs(paths, ReadOptions(**options)).texts())


def isolated(*args):
    """Runs Python where only loopback exists: TensorFlow's and Beam's servers listen on every interface."""
    for flags in ("-n", "-rn"):
        prefix = ["unshare", flags, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
        if shutil.which("unshare") and subprocess.run([*prefix, "true"], check=False).returncode == 0:
            result = subprocess.run([*prefix, sys.executable, *args], timeout=500, check=False)
            assert result.returncode == 0
            return
    pytest.skip("there is no way to make a network namespace")


def ids_digest(id_lists):
    return hashlib.sha256("|".join(" ".join(map(str, ids)) for ids in id_lists).encode()).hexdigest()[:16]


def expected_digests(data, name):
    with (data / "cnndm_expected" / f"{name}.see2017.tsv").open() as file:
        return [row["sha256"] for row in csv.DictReader(file, delimiter="\t")]


def pairs(*texts):
    return [{"article": article, "abstract": abstract} for article, abstract in texts]


def make_vocab(folder, words, **options):
    (folder / "vocab").write_text("".join(f"{word} 1\n" for word in words), "utf-8")
    return tfpipe.Vocab.load(folder / "vocab", **options)


def encode(task, *texts):
    articles, abstracts = zip(*texts, strict=True)
    return task.encode({"article": tf.constant(articles), "abstract": tf.constant(abstracts)})


def oracle(record, words, max_enc, max_dec, convention="default"):
    """Plain ids, extended ids, decoder input, target and unknown words, straight from the definition."""
    unk, start, stop, size = (0 if convention == "see2017" else 1), 2, 3, len(words) + 4
    ids = {word.encode(): number for number, word in enumerate(words, 4)}
    article = record["article"].encode().split()[:max_enc]
    abstract = record["abstract"].replace("<s>", " ").replace("</s>", " ").encode().split()[:max_dec]
    unknown = list(dict.fromkeys(word for word in article if word not in ids))
    extended = ids | {word: size + rank for rank, word in enumerate(unknown)}
    inputs = [start] + [ids.get(word, unk) for word in abstract]
    target = [extended.get(word, unk) for word in abstract] + [stop]
    if convention == "see2017":
        inputs, target = inputs[:max_dec], target[:max_dec]
    return (
        [ids.get(word, unk) for word in article],
        [extended[word] for word in article],
        inputs,
        target,
        unknown,
    )


def id_rows(dataset):
    """The four unpadded id lists of each real row."""
    return [
        tuple(batch[key][row, : batch[lengths][row]].tolist() for key, lengths in ID_KEYS.items())
        for batch in dataset.as_numpy_iterator()
        for row in batch["example_mask"].nonzero()[0]
    ]


def read_indexed(prefix):
    """The sequences of a uint16 indexed dataset, and its document boundaries."""
    index, tokens = Path(f"{prefix}.idx").read_bytes(), np.fromfile(f"{prefix}.bin", "<u2")
    (count,) = struct.unpack_from("<Q", index, 18)
    lengths, offsets = (
        np.frombuffer(index, "<i4", count, 34),
        np.frombuffer(index, "<i8", count, 34 + 4 * count),
    )
    sequences = [tokens[offset // 2 :][:length] for offset, length in zip(offsets, lengths, strict=True)]
    return sequences, np.frombuffer(index[34 + 12 * count :], "<i8").tolist()


def stacked(dataset):
    """Each key's real rows, of all batches."""
    batches = list(dataset.as_numpy_iterator())
    return {
        key: np.concatenate([batch[key][batch["example_mask"] > 0] for batch in batches])
        for key in batches[0]
    }


def jack(path, *instances, **rest):
    path.write_text(json.dumps({"instances": instances, **rest}))
    return path


def tfpipe_process(*args, **options):
    command = [sys.executable, "-m", "tfpipe", *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def assert_same_arrays(found, expected):
    assert found.keys() == expected.keys()
    for name, array in found.items():
        np.testing.assert_array_equal(array, expected[name], name, strict=True)


def arrays(tensors):
    """Without the texts."""
    as_numpy = {
        name: tensor.numpy() if tf.is_tensor(tensor) else keras.ops.convert_to_numpy(tensor)
        for name, tensor in tensors.items()
    }
    return {name: array for name, array in as_numpy.items() if array.dtype != object}


def loss_and_gradients(model, batch):
    """Of one real training step: after it, the momentum is the gradient. The weights are put back."""
    weights = model.get_weights()
    model.compile(keras.optimizers.SGD(1.0, momentum=0.5))
    loss = model.train_on_batch(batch, return_dict=True)["loss"]
    model.set_weights(weights)
    return loss, [-momentum.numpy() for momentum in model.optimizer.momentums]
