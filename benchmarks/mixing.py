"""How well a stream shuffles, and how fairly ranks share it.

    python -m benchmarks.mixing aeslc/train.jsonl.gz [--megabytes 1000]

The real records are repeated and numbered. A topic is one of 64 equal stretches of those numbers.
"""

import argparse
import itertools
import json
import shutil
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

import tfpipe
from tfpipe.files.example import to_example

_TOPICS = 64


def write(records: Sequence[Any], folder: Path, counts: Sequence[int], compression: str = "") -> Path:
    """A file for each count. Examples that are joined merge their features."""
    folder.mkdir()
    texts, numbers = [to_example(record) for record in records], itertools.count()
    for file, count in enumerate(counts):
        options = tf.io.TFRecordOptions(compression, compression_level=1)
        with tf.io.TFRecordWriter(str(folder / f"part-{file:03}"), options) as writer:
            for number in itertools.islice(numbers, count):
                writer.write(texts[number % len(texts)] + to_example({"id": number}))
    return folder


def ids(batches: Iterable[Any]) -> Iterator[list[int]]:
    return (batch["id"][batch["example_mask"] > 0].tolist() for batch in batches)


def kept_mates(batches: Sequence[list[int]]) -> float:
    """Of the pairs that share a batch in the first of two epochs, the share that do in the second."""
    first, second = (
        {pair for batch in epoch for pair in itertools.combinations(sorted(batch), 2)}
        for epoch in (batches[: len(batches) // 2], batches[len(batches) // 2 :])
    )
    return len(first & second) / len(first)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file")
    parser.add_argument("--megabytes", type=float, default=1000)
    flags, report = parser.parse_args(), dict[str, Any]()
    warnings.simplefilter("ignore", tfpipe.DataWarning)
    source = tfpipe.read(flags.file)
    records = [{name: record[name] for name in ("article", "abstract")} for record in source]
    task = tfpipe.Summarize(tfpipe.Vocab.build(source, max_size=8000, tokenizer="words"))
    per_topic = int(flags.megabytes * 1e6 / np.mean([len(to_example(each)) for each in records]) / _TOPICS)

    def loader(records: tfpipe.Stream, **options: Any) -> tfpipe.Loader:
        return tfpipe.Loader(records, task, **{"batch_size": 16} | options)

    with tempfile.TemporaryDirectory() as scratch:
        one = write(records, Path(scratch, "one"), [len(records)])
        report["batch-mates kept"] = {
            opener.__name__: kept_mates(list(ids(loader(opener(one, keep="id"), epochs=2))))
            for opener in (tfpipe.stream, tfpipe.read)
        }
        layouts = {"one plain file": (1, ""), "64 plain files": (64, ""), "64 gzip files": (64, "GZIP")}
        for name, (files, compression) in layouts.items():
            folder = write(
                records, Path(scratch, "sorted"), [per_topic * _TOPICS // files] * files, compression
            )
            batches = ids(loader(tfpipe.stream(folder, keep="id")))
            order = [id for batch in itertools.islice(batches, None if files == 1 else 100) for id in batch]
            report[name] = {"topics in 100 batches": len({id // per_topic for id in order[:1600]})}
            if files == 1:
                report[name]["correlation of places"] = np.corrcoef(order, range(len(order)))[0, 1]
            del batches
            shutil.rmtree(folder)
        for name, (shares, ranks) in {
            "uneven shards": ([9, 9, 9, 4, 1], 2),
            "3 files": ([6, 3, 1], 4),
        }.items():
            counts = [len(records) * share // sum(shares) for share in shares]
            stream = tfpipe.stream(write(records, Path(scratch, name), counts, "GZIP"), keep="id")
            visits = Counter[int]()
            for rank in range(ranks):
                own = loader(
                    stream, batch_size=64, epochs=None, rank=rank, world_size=ranks, sharding="files"
                )
                visits.update(itertools.chain(*itertools.islice(ids(own), 10 * sum(counts) // 64)))
            report[f"visits in ten epochs, {name} on {ranks} ranks"] = (
                min(visits.values()),
                max(visits.values()),
            )
    print(json.dumps(report, indent=1))


if __name__ == "__main__":
    main()
