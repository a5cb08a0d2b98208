"""Times `TextToText` against `datasets` with `DataCollatorForSeq2Seq` and `group_by_length`.

    python -m benchmarks.pretrained DATA [--tokenizer NAME] [--batch-size N]

Both sides are tokenised beforehand, and give the three PyTorch tensors that a model takes. The peer has the
sampler and the collator of `Seq2SeqTrainer`. It stops unless an epoch of each holds the same examples.
"""

import json
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import torch

import tfpipe
from benchmarks.command import parser_for, timed
from tfpipe.bench import report
from tfpipe.bench.batches import Pipeline

Batch = dict[str, Any]

_PREFIX, _SOURCE_IDS, _TARGET_IDS = "summarize: ", 512, 128


def ours(data: str, tokenizer: Any, batch_size: int, epochs: int | None) -> Iterator[Batch]:
    task = tfpipe.TextToText(tokenizer, max_enc_steps=_SOURCE_IDS, max_dec_steps=_TARGET_IDS, prefix=_PREFIX)
    for batch in tfpipe.Loader(tfpipe.read(data), task, batch_size=batch_size, epochs=epochs):
        yield {key: torch.from_numpy(batch[key]) for key in ("input_ids", "attention_mask", "labels")}


def write_for_peer(data: str, tokenizer: Any, folder: str) -> None:
    import datasets

    def tokenize(rows: Batch) -> Batch:
        articles = [_PREFIX + text for text in rows["article"]]
        labels = tokenizer(text_target=rows["abstract"], truncation=True, max_length=_TARGET_IDS)["input_ids"]
        return {**tokenizer(articles, truncation=True, max_length=_SOURCE_IDS), "labels": labels}

    records = [{key: each[key] for key in ("article", "abstract")} for each in tfpipe.read(data)]
    texts = datasets.Dataset.from_list(records)
    texts.map(tokenize, batched=True, remove_columns=texts.column_names).save_to_disk(folder)


def peer(folder: str, tokenizer: Any, batch_size: int, workers: int) -> Iterable[Batch]:
    import datasets
    from transformers import DataCollatorForSeq2Seq
    from transformers.trainer_pt_utils import LengthGroupedSampler

    ids = datasets.load_from_disk(folder)
    sampler = LengthGroupedSampler(batch_size, lengths=list(map(len, ids["input_ids"])))
    options = {"sampler": sampler, "collate_fn": DataCollatorForSeq2Seq(tokenizer), "num_workers": workers}
    return torch.utils.data.DataLoader(ids, batch_size, persistent_workers=bool(workers), **options)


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
    from transformers import AutoTokenizer

    parser = parser_for(__doc__)
    parser.add_argument("data")
    parser.add_argument("--tokenizer", default="google-t5/t5-small")
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--workers", type=int, nargs="+", default=[0, 2], help="of the DataLoader")
    args = parser.parse_args()
    tokenizer = AutoTokenizer.from_pretrained(args.tokenizer)
    with tempfile.TemporaryDirectory() as folder:
        write_for_peer(args.data, tokenizer, folder)
        own = partial(ours, args.data, tokenizer, args.batch_size)
        other = partial(peer, folder, tokenizer, args.batch_size)
        (examples, padding), (its_examples, its_padding) = map(examples_and_padding, (own(1), other(0)))
        if examples != its_examples:
            raise SystemExit("The examples differ.")
        pipelines: dict[str, Pipeline] = {"tfpipe": partial(own, None)}
        pipelines |= {f"datasets, {workers} workers": partial(other, workers) for workers in args.workers}
        speeds = report.as_json(timed(pipelines, args))
    print(json.dumps({"speed": speeds, "padding": {"tfpipe": padding, "datasets": its_padding}}, indent=1))


if __name__ == "__main__":
    main()
