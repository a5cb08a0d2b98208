"""What a user waits for: light commands, a stream's first batch, a first epoch for T5, and `prepare`.

    python -m benchmarks.start CNNDM_FOLDER [--against CHECKOUT] [--only PART...]

Each figure is the median of rounds in which the sides take turns. Each turn is a new process, with an empty
cache. The news is detokenised and repeated, as in `benchmarks.scaling`.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

Figures = dict[str, float]

_HERE = Path(__file__).parents[1]
_PREFIX, _LIMITS, _BATCH_SIZE, _SORTED_TOGETHER = "summarize: ", (512, 128), 16, 2048
_CHARACTERS_AN_ID = 6  # Enough for the news.
_PARTS = ["commands", "first-batch", "first-epoch", "prepare"]


def first_batch(files: str, vocab: str) -> Figures:
    started = time.perf_counter()
    import tensorflow  # noqa: F401

    imported = time.perf_counter()
    import tfpipe

    task = tfpipe.Summarize(tfpipe.Vocab.load(vocab, max_size=50_000))
    next(iter(tfpipe.Loader(tfpipe.stream(files), task, batch_size=_BATCH_SIZE)))
    return {"import": imported - started, "then": time.perf_counter() - imported}


def our_epoch(file: str, tokenizer: str) -> Figures:
    from tfpipe import Loader, TextToText, read

    started = time.perf_counter()
    task = TextToText(tokenizer, max_enc_steps=_LIMITS[0], max_dec_steps=_LIMITS[1], prefix=_PREFIX)
    return _consumed(iter(Loader(read(file), task, batch_size=_BATCH_SIZE)), started)


def plain_epoch(file: str, tokenizer: str) -> Figures:
    """The fastest tokenizer in a plain loop. It checks nothing, keeps nothing, and does not shuffle."""
    import numpy as np
    import tokie

    def encoded(texts: list[str], limit: int) -> list[Any]:
        starts = [text[: _CHARACTERS_AN_ID * limit] for text in texts]
        ids, lengths = engine.encode_batch_flat(starts, add_special_tokens=False)
        return [np.append(row[: limit - 1], 1) for row in np.split(ids, np.cumsum(lengths)[:-1].astype(int))]

    def padded(rows: list[Any], value: int) -> Any:
        batch = np.full((len(rows), max(map(len, rows))), value)
        for place, row in zip(batch, rows, strict=True):
            place[: len(row)] = row
        return batch

    def batches() -> Iterator[dict[str, Any]]:
        with open(file) as lines:
            while records := list(map(json.loads, islice(lines, _SORTED_TOGETHER))):
                articles = encoded([_PREFIX + record["article"] for record in records], _LIMITS[0])
                abstracts = encoded([record["abstract"] for record in records], _LIMITS[1])
                pairs = iter(sorted(zip(articles, abstracts, strict=True), key=lambda pair: len(pair[0])))
                while rows := list(islice(pairs, _BATCH_SIZE)):
                    ids, labels = padded([row[0] for row in rows], 0), padded([row[1] for row in rows], -100)
                    yield {"input_ids": ids, "attention_mask": (ids != 0).astype(int), "labels": labels}

    started = time.perf_counter()
    engine: Any = tokie.Tokenizer.from_json(tokenizer)
    return _consumed(batches(), started)


def _consumed(batches: Iterator[dict[str, Any]], started: float) -> Figures:
    tokens = sum(int(batch["attention_mask"].sum()) for batch in batches)
    return {"epoch": time.perf_counter() - started, "tokens": tokens}


def process(*arguments: object, checkout: Path = _HERE, status: int = 0) -> Figures:
    """Its seconds from start to exit, with any figures that it prints."""
    with tempfile.TemporaryDirectory() as cache:
        command, started = [sys.executable, *map(str, arguments)], time.perf_counter()
        environment = os.environ | {"TFPIPE_CACHE": cache, "TF_CPP_MIN_LOG_LEVEL": "3"}
        done = subprocess.run(command, cwd=checkout, env=environment, capture_output=True, check=False)
        figures = {"seconds": time.perf_counter() - started}
    if done.returncode != status:
        raise SystemExit(done.stderr.decode())
    return figures | (json.loads(done.stdout or "{}") if arguments[0] == "-c" else {})


def call(function: Callable[..., Figures], *arguments: Path | str) -> Figures:
    code = f"from benchmarks.start import *; print(json.dumps({function.__name__}(*sys.argv[1:])))"
    return process("-c", code, *arguments)


def medians(sides: dict[str, Callable[[], Figures]], rounds: int) -> dict[str, Figures]:
    turns = [{name: side() for name, side in sides.items()} for _ in range(rounds)]
    return {
        name: {figure: statistics.median(turn[name][figure] for turn in turns) for figure in turns[0][name]}
        for name in sides
    }


def main() -> None:
    # A turn imports this file before its clock starts, so at the top it imports nothing of ours.
    from huggingface_hub import hf_hub_download

    from benchmarks.raw_text import raw_records
    from benchmarks.scaling import write_corpus
    from benchmarks.streaming import write_shards

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="A folder with *.bin and vocab.")
    parser.add_argument("--against", type=Path, metavar="CHECKOUT", help="Another version, to prepare too.")
    parser.add_argument("--megabytes", type=float, default=200)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=_PARTS, default=_PARTS)
    flags = parser.parse_args()
    data, tfpipe, sides = flags.data.absolute(), partial(process, "-m", "tfpipe"), dict[str, Any]()
    with tempfile.TemporaryDirectory() as scratch:
        news, small = Path(scratch, "news.jsonl"), Path(scratch, "small.jsonl")
        write_corpus(records := raw_records(data / "*.bin"), news, flags.megabytes * 1e6)
        small.write_text("".join(f"{json.dumps(record)}\n" for record in records[:3]))
        if "commands" in flags.only:
            fields = "--reference-field", "abstract", "--prediction-field", "article"
            sides["import tensorflow"] = partial(process, "-c", "import tensorflow")
            sides["cat"], sides["score"] = (
                partial(tfpipe, "cat", small),
                partial(tfpipe, "score", small, *fields),
            )
            sides["a missing run"] = partial(tfpipe, "summarize", Path(scratch, "none"), small, status=2)
        if "first-batch" in flags.only:
            shards = write_shards(data, Path(scratch, "shards"), flags.megabytes)
            sides["first batch"] = partial(call, first_batch, shards, data / "vocab")
        if "first-epoch" in flags.only:
            t5 = hf_hub_download("google-t5/t5-small", "tokenizer.json")
            sides["first epoch"] = partial(call, our_epoch, news, t5)
            sides["first epoch, plain loop"] = partial(call, plain_epoch, news, t5)
        if "prepare" in flags.only:
            prepare = partial(tfpipe, "prepare", "--train", news, "--out", Path(scratch, "out"), "--force")
            gpt2 = hf_hub_download("openai-community/gpt2", "tokenizer.json")
            of_lm = "--task", "lm", "--source-field", "article", "--tokenizer", gpt2
            for name, more in {"prepare": (), "prepare --task lm": of_lm}.items():
                sides[name] = partial(prepare, *more)
                if flags.against:
                    sides[f"{name}, against"] = partial(prepare, *more, checkout=flags.against)
        figures = medians(sides, flags.rounds)
    if len({each["tokens"] for each in figures.values() if "tokens" in each}) > 1:
        raise SystemExit("The first epochs differ in their tokens.")
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
