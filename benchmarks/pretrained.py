"""Times `TextToText` against `datasets` with `DataCollatorForSeq2Seq` and `group_by_length`.

    python -m benchmarks.pretrained DATA [--tokenizer NAME] [--batch-size N]

Both sides are tokenised beforehand, and give the three PyTorch tensors that a model takes. The peer has the
sampler and the collator of `Seq2SeqTrainer`. It stops unless an epoch of each holds the same examples.
"""

import argparse
import itertools
import json
import os
import statistics
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import datasets
import torch
from transformers import AutoTokenizer, DataCollatorForSeq2Seq
from transformers.trainer_pt_utils import LengthGroupedSampler

import tfpipe

Batch = dict[str, Any]

_PREFIX, _SOURCE_IDS, _TARGET_IDS = "summarize: ", 512, 128


def ours(source: tfpipe.Source, tokenizer: Any, batch_size: int, epochs: int | None) -> Iterator[Batch]:
    task = tfpipe.TextToText(tokenizer, max_enc_steps=_SOURCE_IDS, max_dec_steps=_TARGET_IDS, prefix=_PREFIX)
    for batch in tfpipe.Loader(source, task, batch_size=batch_size, epochs=epochs):
        yield {key: torch.from_numpy(batch[key]) for key in ("input_ids", "attention_mask", "labels")}


def peers(source: tfpipe.Source, tokenizer: Any, batch_size: int) -> dict[str, Iterable[Batch]]:
    def tokenize(rows: Batch) -> Batch:
        articles = [_PREFIX + text for text in rows["article"]]
        labels = tokenizer(text_target=rows["abstract"], truncation=True, max_length=_TARGET_IDS)["input_ids"]
        return {**tokenizer(articles, truncation=True, max_length=_SOURCE_IDS), "labels": labels}

    texts = datasets.Dataset.from_list(
        [{key: each[key] for key in ("article", "abstract")} for each in source]
    )
    ids = texts.map(tokenize, batched=True, remove_columns=texts.column_names)
    sampler = LengthGroupedSampler(batch_size, lengths=list(map(len, ids["input_ids"])))
    options = {"sampler": sampler, "collate_fn": DataCollatorForSeq2Seq(tokenizer)}
    return {
        f"datasets, {workers} workers": torch.utils.data.DataLoader(
            ids, batch_size, num_workers=workers, persistent_workers=bool(workers), **options
        )
        for workers in (0, 2)
    }


def examples_and_padding(epoch: Iterable[Batch]) -> tuple[Counter[Any], float]:
    examples, positions = Counter[Any](), 0
    for batch in epoch:
        positions += batch["input_ids"].numel() + batch["labels"].numel()
        for ids, mask, labels in zip(
            batch["input_ids"], batch["attention_mask"], batch["labels"], strict=True
        ):
            examples[tuple(ids[mask > 0].tolist()), tuple(labels[labels >= 0].tolist())] += 1
    return examples, 1 - sum(count * sum(map(len, pair)) for pair, count in examples.items()) / positions


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data")
    parser.add_argument("--tokenizer", default="google-t5/t5-small")
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--batches", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    source, tokenizer = tfpipe.read(args.data), AutoTokenizer.from_pretrained(args.tokenizer)
    others = peers(source, tokenizer, args.batch_size)
    epochs = others | {"tfpipe": ours(source, tokenizer, args.batch_size, 1)}
    seen = {name: examples_and_padding(epoch) for name, epoch in epochs.items()}
    if any(examples != seen["tfpipe"][0] for examples, _ in seen.values()):
        raise SystemExit("The examples differ.")

    endless: dict[str, Iterator[Batch]] = {
        name: itertools.chain.from_iterable(itertools.repeat(loader)) for name, loader in others.items()
    }
    endless["tfpipe"], speeds = ours(source, tokenizer, args.batch_size, None), dict[str, list[float]]()
    for _, (name, batches) in itertools.product(range(args.rounds), endless.items()):
        time.sleep(0.2)  # So that nothing else works ahead during the timing.
        for count in (args.batches // 3, args.batches):  # The first stretch drains what was made ahead.
            started = time.perf_counter()
            for _ in itertools.islice(batches, count):
                pass
        speeds.setdefault(name, []).append(args.batches / (time.perf_counter() - started))
    medians = {name: statistics.median(values) for name, values in speeds.items()}
    padding = {name: share for name, (_, share) in seen.items()}
    speed = medians["tfpipe"] / max(medians[name] for name in others)
    print(json.dumps({"batches_per_second": speeds, "padding": padding, "speed": speed}))


if __name__ == "__main__":
    main()
