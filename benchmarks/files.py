"""Streaming JSON Lines and Parquet: against TFRecord, against `datasets`, and from a slow server.

    python -m benchmarks.files CNNDM_FOLDER PAIRS_FILE GPT2_TOKENIZER_JSON

The real news records are repeated into 16 files of each format. The server is this process, on loopback.
"""

import itertools
import json
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import tight
from benchmarks.command import parser_for, timed
from benchmarks.file_server import FileServer, serving
from benchmarks.streaming import Figures, alone, loader, task_for
from tfpipe.bench import report
from tfpipe.bench.batches import Pipeline

_FILES, _RANKS, _LENGTH = 16, 4, 1024
_DELAY_SECONDS = 0.05
_ROWS_IN_A_GROUP = 1000  # As `datasets` has them.
_KINDS = ("jsonl", "parquet")


def write_files(data: Path, folder: Path, megabytes: float) -> None:
    """A folder for each format. Its files are links to one, so all of them are in the page cache."""
    import pyarrow as pa
    from pyarrow import parquet

    import tfpipe
    from tfpipe.files.file import zstd  # type: ignore[attr-defined]

    source = [it for it in tfpipe.read(sorted(data.glob("*.bin"))) if it["article"].strip()]
    size = np.mean([len(it["article"]) + len(it["abstract"]) for it in source])
    records = list(itertools.islice(itertools.cycle(source), round(megabytes * 1e6 / _FILES / size)))
    lines = "".join(f"{json.dumps(record)}\n" for record in records).encode()
    tfpipe.write(records, folder / "one.tfrecord")
    (folder / "one.jsonl").write_bytes(lines)
    (folder / "one.jsonl.zst").write_bytes(zstd.compress(lines))
    parquet.write_table(pa.Table.from_pylist(records), folder / "one.parquet", _ROWS_IN_A_GROUP)
    for kind in ("tfrecord", "jsonl.zst", *_KINDS):
        link(folder, kind, _FILES)


def link(folder: Path, kind: str, count: int) -> str:
    (links := folder / f"{kind}-{count}").mkdir()
    for number in range(count):
        (links / f"{number:05}.{kind}").hardlink_to(folder / f"one.{kind}")
    return links.name


def _of_datasets(files: Path) -> Any:
    os.environ["HF_HUB_OFFLINE"] = "1"  # It would report the use of its builders.
    import datasets

    paths = sorted(map(str, files.iterdir()))
    builder = "parquet" if paths[0].endswith("parquet") else "json"
    rows = datasets.load_dataset(builder, data_files=paths, split="train", streaming=True)
    return rows.shuffle(seed=0, buffer_size=10_000)


def _endless(rows: Any, batch_size: int, collate: Callable[..., Any], workers: int) -> Iterator[Any]:
    from torch.utils.data import DataLoader

    batches = DataLoader(
        rows,
        batch_size,
        num_workers=workers,
        collate_fn=collate,
        multiprocessing_context="fork" if workers else None,
    )
    return itertools.chain.from_iterable(itertools.repeat(batches))


def summaries_by_datasets(files: Path, vocab: Path, workers: int) -> Iterator[Any]:
    """With the tightest encoding that we have in Python. It does not sort by length."""
    words = (line.split()[0] for line in vocab.read_bytes().splitlines()[:49_996] if line.strip())
    job = tight.Job([], {word: at for at, word in enumerate(words, 4)}, 16, 400, 100)

    def collate(rows: Sequence[dict[str, str]]) -> tight.Batch:
        return tight.padded([job.encode(row["article"].encode(), row["abstract"].encode()) for row in rows])

    return _endless(_of_datasets(files), job.batch_size, collate, workers)


def _ids_of(encoding: Any) -> Any:
    return np.from_dlpack(encoding.ids_dlpack) if hasattr(encoding, "ids_dlpack") else encoding.ids


def tokens_by_datasets(files: Path, tokenizer_file: Path, workers: int) -> Iterator[Any]:
    """Tokenises 1,000 texts at a time, and cuts them into samples, as its own examples do."""
    from tokenizers import Tokenizer

    tokenizer: Any = Tokenizer.from_file(str(tokenizer_file))
    encode = (
        tokenizer.compile().encode_batch if hasattr(tokenizer, "compile") else tokenizer.encode_batch_fast
    )

    def samples(rows: dict[str, list[str]]) -> dict[str, Any]:
        ids = np.concatenate([part for each in encode(rows["article"]) for part in (_ids_of(each), [50256])])
        return {"ids": list(ids[: len(ids) // _LENGTH * _LENGTH].reshape(-1, _LENGTH))}

    rows = _of_datasets(files).map(samples, batched=True, remove_columns=["article", "abstract"])
    return _endless(rows, 16, lambda each: {"tokens": np.stack([row["ids"] for row in each])}, workers)


def tokens_by_tfpipe(files: Path, tokenizer_file: Path) -> Iterator[Any]:
    import tfpipe

    task = tfpipe.LanguageModel(_LENGTH, tokenizer=tokenizer_file)
    return iter(tfpipe.Loader(tfpipe.stream(files, source_field="article"), task, batch_size=16, epochs=None))


def read_an_epoch(url: str, rank: int) -> None:
    import tensorflow as tf

    import tfpipe
    from tfpipe.data.stream import Epoch

    list(
        tfpipe.stream(url).scanned(lambda records: tf.size(records["article"]), Epoch(1, True, rank, _RANKS))
    )


def bytes_fetched(server: FileServer, folder: str) -> float:
    """Each rank's start counts too."""
    server.served.clear()
    for rank in range(_RANKS):
        alone(partial(read_an_epoch, f"{server.url}/{folder}/", rank))
    size = sum(file.stat().st_size for file in (server.folder / folder).iterdir())
    return sum(request.bytes for request in server.served) / size


def _first_batch(url: str, task: Any) -> None:
    """Marks the first batch among the requests, by asking for a file that is not there."""
    from urllib.error import HTTPError
    from urllib.request import urlopen

    batches = iter(loader(url, task))
    next(batches)
    try:
        urlopen(f"{url}first-batch")
    except HTTPError as error:
        error.close()


def first_requests(server: FileServer, folder: str, task: Any) -> Figures:
    """A web server's listing is its index, and a HEAD for each file before any is read."""
    server.served.clear()
    alone(partial(_first_batch, f"{server.url}/{folder}/", task))
    before = list(itertools.takewhile(lambda it: not it.path.endswith("first-batch"), server.served))
    after_listing = list(itertools.dropwhile(lambda it: it.method == "HEAD" or it.path.endswith("/"), before))
    return {"requests": len(after_listing), "megabytes": sum(it.bytes for it in after_listing) / 1e6}


def padding(pairs: Path, tokenizer_file: Path) -> dict[str, float]:
    import tfpipe

    shares = {}
    for length, opener in itertools.product((1024, 4096), ("read", "stream")):
        task = tfpipe.Instruct(tokenizer_file, length, pack=True)
        rows = np.concatenate(
            [it["tokens"] for it in tfpipe.Loader(getattr(tfpipe, opener)(pairs), task, batch_size=8)]
        )
        used = length - np.argmax(rows[:, ::-1] != 0, 1)  # No sample ends in the id 0.
        shares[f"{opener}, {length}"] = float(1 - used.sum() / rows.size)
    return shares


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("data", type=Path, help="A folder with *.bin and vocab.")
    parser.add_argument("pairs", type=Path, help="Prompts and answers, to pack.")
    parser.add_argument("tokenizer", type=Path, help="GPT-2's tokenizer.json.")
    parser.add_argument("--megabytes", type=float, default=1000)
    parser.add_argument("--many-files", type=int, default=10_000)
    parser.add_argument("--workers", type=int, nargs="*", default=[0, 1, 2], help="Of the DataLoader.")
    parts = ["speed", "bytes", "requests", "tokens", "padding"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    flags = parser.parse_args()
    vocab, task, figures = flags.data / "vocab", task_for(flags.data), dict[str, Any]()
    with tempfile.TemporaryDirectory() as scratch, serving(folder := Path(scratch)) as server:
        alone(partial(write_files, flags.data, folder, flags.megabytes))
        server.delay = _DELAY_SECONDS

        if "speed" in flags.only:
            sides: dict[str, Pipeline] = {"tfrecord": partial(loader, folder / f"tfrecord-{_FILES}", task)}
            for kind in _KINDS:
                files = folder / f"{kind}-{_FILES}"
                sides[kind] = partial(loader, files, task)
                sides[f"{kind} over HTTP"] = partial(loader, f"{server.url}/{files.name}/", task)
                for workers in flags.workers:
                    peer = partial(summaries_by_datasets, files, vocab, workers)
                    sides[f"{kind}, datasets, {workers} workers"] = peer
            figures["speed"] = report.as_json(timed(sides, flags))
        if "bytes" in flags.only:
            figures["bytes"] = {it: bytes_fetched(server, f"{it}-{_FILES}") for it in (*_KINDS, "jsonl.zst")}
        if "requests" in flags.only:
            figures["requests"] = {
                f"{kind}, {count} files": first_requests(server, link(folder, kind, count), task)
                for kind, count in itertools.product(_KINDS, (100, flags.many_files))
            }
        if "tokens" in flags.only:
            files = folder / f"jsonl-{_FILES}"
            sides = {"tfpipe": partial(tokens_by_tfpipe, files, flags.tokenizer)}
            for workers in flags.workers:
                sides[f"datasets, {workers} workers"] = partial(
                    tokens_by_datasets, files, flags.tokenizer, workers
                )
            figures["samples"] = report.as_json(timed(sides, flags))
        if "padding" in flags.only:
            figures["padding"] = alone(partial(padding, flags.pairs, flags.tokenizer))
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
