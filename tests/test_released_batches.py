"""The batches and fingerprints that the release gave. A run that it began depends on them.

`stored/v3/batches.json` was recorded from commit 29bae5a, and is never written again.
`stored/v8/batches.json` has the cases whose batches have been mended since. `stored/v9/batches.json` has
those of streams, stored ids and `TextToText`, from commit b70a9a5. `stored/v10/batches.json` has those of
streams in the order of their pools.
"""

import hashlib
import itertools
import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tfpipe
from tests.support import (
    assert_same_arrays,
    gzipped,
    jack,
    make_vocab,
    write_bin,
    write_jsonl,
    write_shards,
    write_tfrecord,
)

STORED = Path(__file__).parent / "stored"
BUDGET = {"batch_size": None, "max_tokens": 200}
BUCKET = {"batching": "bucket"}
IN_ORDER = {"shuffle": False}
RANK = {"rank": 1, "world_size": 2}
FILES = RANK | {"sharding": "files"}

# A name → the data, the task, and the settings of the loader, among them `start`, for `start_batch`.
CASES = {
    "window": ("tfrecord", "summarize", {}),
    "window, start": ("tfrecord", "summarize", {"start": 425}),
    "bucket, start": ("tfrecord", "summarize", BUCKET | {"start": 425}),
    "budget, start": ("bin", "summarize", BUDGET | {"start": 400}),
    "blend, rank, start": ("blend", "summarize", RANK | {"start": 500}),
    "language model, rank, start": ("tokens", "language model", RANK | {"start": 9}),
    "instruct": ("jsonl", "instruct", {}),
    "choices": ("questions", "choices", {}),
    "stream, start": ("shards", "summarize", {"start": 200}),
    "stored ids, kept": ("stored ids", "stored ids", {"batch_size": 2}),
    "text to text": ("jsonl", "text to text", {}),
}
SLOW_CASES = {
    "bin, seed": ("bin", "summarize", {"seed": 7}),
    "jsonl, in order": ("jsonl", "summarize", IN_ORDER),
    "mixed files, text": ("mixed", "summarize", {"keep_text": True}),
    "shapes, see2017": ("tfrecord", "shapes", {}),
    "no pointer, supervised": ("tfrecord", "no pointer", {"supervised": True}),
    "prepared": ("prepared", "prepared", {"batch_size": 2}),
    "map_fields": ("mapped", "summarize", {}),
    "drop_remainder": ("tfrecord", "summarize", {"drop_remainder": True}),
    "boundaries": ("tfrecord", "summarize", {"boundaries": [8, 30]}),
    "bucket": ("tfrecord", "summarize", BUCKET),
    "bucket, in order, start": ("tfrecord", "summarize", BUCKET | IN_ORDER | {"start": 300}),
    "bucket, in order, full": ("tfrecord", "summarize", BUCKET | IN_ORDER | {"drop_remainder": True}),
    "bucket, full": ("tfrecord", "summarize", BUCKET | {"drop_remainder": True}),
    "bucket, boundaries, rank": ("tfrecord", "summarize", BUCKET | RANK | {"boundaries": [8, 30]}),
    "bucket, budget": ("tfrecord", "summarize", BUCKET | BUDGET),
    "budget": ("tfrecord", "summarize", BUDGET),
    "budget, in order": ("tfrecord", "summarize", BUDGET | IN_ORDER),
    "budget, rank": ("tfrecord", "summarize", BUDGET | RANK),
    "budget, boundaries, rank": ("tfrecord", "summarize", BUDGET | RANK | {"boundaries": [8, 30]}),
    "rank": ("tfrecord", "summarize", RANK),
    "files": ("tfrecord", "summarize", FILES),
    "files, empty last batch": ("tfrecord", "summarize", FILES | {"rank": 0, "batch_size": 2, "start": 1140}),
    "files, bucket, in order": ("tfrecord", "summarize", FILES | BUCKET | IN_ORDER),
    "blend": ("blend", "summarize", {}),
    "blend, bucket, in order": ("blend", "summarize", BUCKET | IN_ORDER),
    "blend, files": ("blend", "summarize", FILES),
    "examples": ("tfrecord", "summarize", {"examples": True}),
    "examples, bucket": ("tfrecord", "summarize", BUCKET | {"examples": True}),
    "examples, budget": ("tfrecord", "summarize", BUDGET | {"examples": True}),
    "language model": ("tokens", "language model", {}),
    "language model, in order": ("tokens", "language model", IN_ORDER | BUCKET),
    "language model, budget": ("tokens", "language model", BUDGET),
    "language model, files": ("tokens", "language model", FILES),
    "language model, blend": ("token blend", "language model", {"start": 3}),
    "instruct, packed, rank": ("jsonl", "packed", RANK | {"start": 5}),
    "choices, negatives, bucket": ("questions", "negatives", BUCKET),
    "choices, negatives, budget": ("questions", "negatives", BUDGET | {"start": 2}),
    "choices, map_fields": ("mapped questions", "choices", IN_ORDER),
    "stream, budget": ("shards", "summarize", BUDGET),
    "stream, bucket, files": ("shards", "summarize", BUCKET | FILES | {"epochs": None, "take": 500}),
    "stream, blend, rank": ("stream blend", "summarize", RANK),
    "stream, transformed": ("transformed", "summarize", IN_ORDER),
    "dataset": ("dataset", "summarize", {}),
    "stored ids, text": ("stored ids", "stored ids", {"batch_size": 2, "keep_text": True}),
    "text to text, stream": ("shards", "text to text", {}),
    "text to text, packed": ("jsonl", "packed text to text", {}),
}


def words(number, count):
    """Arithmetic, since a library's random numbers may change."""
    return " ".join(f"{'wW'[at % 7 == 0]}{(number * 31 + at * at * 17) % 61}" for at in range(count))


def make_inputs(folder):
    records = [
        {"article": words(n, n * 7 % 40 if n % 9 else n % 2), "abstract": words(n + 1, 1 + n % 11)}
        for n in range(2500)
    ]
    questions = [
        {"question": words(n, 1 + n % 5), "candidates": words(n, 5).split(), "answers": words(n, 1)}
        for n in range(90)
    ]
    instances = ({"support": words(n, 2 + n % 20), "questions": [q]} for n, q in enumerate(questions))
    documents = [[*((n + at) % 99 + 1 for at in range(n % 50)), 0] for n in range(200)]
    data = {
        "tfrecord": tfpipe.read(write_tfrecord(folder / "a", records)),
        "bin": tfpipe.read(write_bin(folder / "b", records)),
        "jsonl": tfpipe.read(gzipped(write_jsonl(folder / "c", records[:300]))),
        "mixed": tfpipe.read(folder / "[bc]"),
        "prepared": (corpus := tfpipe.load(STORED / "v2" / "prepared"))["train"],
        "questions": tfpipe.read(jack(folder / "d", *instances)),
        "tokens": tfpipe.read(tfpipe.write_indexed(documents, folder / "e")[0]),
    }
    other_tokens = tfpipe.read(tfpipe.write_indexed(documents[::3], folder / "f")[0])
    with_ids = [record | {"id": number} for number, record in enumerate(records)]
    shards = tfpipe.stream(write_shards(folder / "g", with_ids, 3, "GZIP"), keep=["id"])
    columns = {name: [record[name] for record in with_ids] for name in with_ids[0]}
    dataset = tfpipe.stream(tf.data.Dataset.from_tensor_slices(columns), keep=["id"])
    odd = shards.filter(lambda records: records["id"] % 2 == 1)
    data |= {
        "shards": shards,
        "dataset": dataset,
        "transformed": odd.map(
            lambda records: records | {"article": records["abstract"], "n": records["id"]}
        ),
        "stream blend": tfpipe.blend([shards, tfpipe.stream(folder / "g" / "*1", keep=["id"])], [0.6, 0.4]),
        "stored ids": (stored := tfpipe.load(STORED / "v5" / "prepared"))["train"],
        "blend": tfpipe.blend([data["tfrecord"], data["jsonl"]], [0.3, 0.7]),
        "token blend": tfpipe.blend([data["tokens"], other_tokens]),
        "mapped": data["jsonl"].map_fields(str.lower, ["article"]),
        "mapped questions": data["questions"].map_fields(str.upper, ["support"]),
    }
    known, limits = [f"w{n}" for n in range(40)], {"max_enc_steps": 30, "max_dec_steps": 8}
    vocab = make_vocab(folder, known)
    tasks = {
        "summarize": tfpipe.Summarize(vocab, **limits),
        "no pointer": tfpipe.Summarize(vocab, pointer_gen=False, **limits),
        "shapes": tfpipe.Summarize(make_vocab(folder, known, convention="see2017"), word_shapes=True),
        "prepared": tfpipe.Summarize(corpus.vocab),
        "stored ids": tfpipe.Summarize(stored.vocab, max_enc_steps=5, word_shapes=True),
        "text to text": tfpipe.TextToText("bytes", max_enc_steps=60, max_dec_steps=20, prefix="> "),
        "packed text to text": tfpipe.TextToText("bytes", max_enc_steps=256, max_dec_steps=64, pack=True),
        "language model": tfpipe.LanguageModel(16, eod_id=0, reset_position_ids=True, eod_mask_loss=True),
        "instruct": tfpipe.Instruct("bytes", 64),
        "packed": tfpipe.Instruct("bytes", 256, pack=True),
        "choices": tfpipe.MultipleChoice.from_data(data["questions"]),
        "negatives": tfpipe.MultipleChoice.from_data(data["questions"], negatives=2),
    }
    return data, tasks


def observe(inputs, data, task, settings, with_arrays):
    settings = {"batch_size": 8, "epochs": 2} | settings
    start, supervised, examples = (settings.pop(name, None) for name in ("start", "supervised", "examples"))
    take = settings.pop("take", None)
    loader = tfpipe.Loader(inputs[0][data], inputs[1][task], **settings)
    dataset = loader.examples() if examples else loader.dataset(start, as_supervised=bool(supervised))
    digest, count = hashlib.sha256(), 0
    batches = list(itertools.islice(dataset.as_numpy_iterator(), take))
    for batch in batches:
        batch, count = batch[0] | {"y": batch[1], "weights": batch[2]} if supervised else batch, count + 1
        for name, values in sorted((name, np.asarray(values)) for name, values in batch.items()):
            digest.update(repr((name, values.dtype.kind, values.shape, values.tolist())).encode())
    if with_arrays and not (examples or supervised):
        for arrays, batch in zip(itertools.islice(loader.batches(start), take), batches, strict=True):
            assert_same_arrays(arrays, batch)
    specs = dataset.element_spec[0] if supervised else dataset.element_spec
    return {
        "batches": [count, int(dataset.cardinality()), digest.hexdigest()[:16]],
        "types": " ".join(f"{spec.dtype.name}{spec.shape.as_list()}" for _, spec in sorted(specs.items())),
        "steps and skipped": [loader.steps_per_epoch, loader.skipped],
        "source": loader.source.fingerprint,
        "loader": hashlib.sha256(json.dumps(loader.fingerprint, sort_keys=True).encode()).hexdigest()[:16],
    }


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return make_inputs(tmp_path_factory.mktemp("released"))


@pytest.mark.parametrize(
    "name", [*CASES, *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW_CASES)]
)
@pytest.mark.slow_after_first
@pytest.mark.filterwarnings("ignore::tfpipe.DataWarning")  # Of the empty articles.
def test_the_releases_batches_and_fingerprints(inputs, name):
    released = json.loads((STORED / "v3" / "batches.json").read_text())
    mended = json.loads((STORED / "v8" / "batches.json").read_text())
    released |= json.loads((STORED / "v9" / "batches.json").read_text())
    mended |= json.loads((STORED / "v10" / "batches.json").read_text())
    found = observe(inputs, *(CASES | SLOW_CASES)[name], with_arrays=name in SLOW_CASES)
    assert found == (released | mended)[name]
    assert (found["loader"] != released[name]["loader"]) == (name in mended)  # So that a checkpoint notices.
