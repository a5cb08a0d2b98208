"""Fine-tunes one model with `tfpipe train`, and on the same settings with `transformers.Seq2SeqTrainer`.

    python -m benchmarks.fine_tuning TRAIN TEST [--model google-t5/t5-small] [--epochs 1] [--group-by-length]

Each time is that of a whole process, from its start to the saved model. Each side searches by its own code.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from tfpipe.files.fields import ALTERNATIVES
from tfpipe.files.options import ReadOptions
from tfpipe.pairs.wanted import scan_pairs
from tfpipe.summarize.rouge import rouge
from tfpipe.text.sentences import summary_sentences

_TFPIPE = [sys.executable, "-m", "tfpipe"]


def their_trainer(args: argparse.Namespace, name: str, path: str) -> tuple[Any, list[dict[str, Any]]]:
    """Returns a trainer with the settings of our run, and the examples of a file."""
    import transformers

    run = json.loads((args.folder / "ours" / "run.json").read_text())
    task, settings = run["task"], run["training"]
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
    records = list(scan_pairs(path, ReadOptions()).texts())
    articles, abstracts = (
        [task["prefix"] + it["article"] for it in records],
        [it["abstract"] for it in records],
    )
    sources = tokenizer(articles, truncation=True, max_length=task["max_enc_steps"])["input_ids"]
    targets = tokenizer(text_target=abstracts, truncation=True, max_length=task["max_dec_steps"])["input_ids"]
    examples = [
        {"input_ids": source, "labels": target} for source, target in zip(sources, targets, strict=True)
    ]
    arguments = transformers.Seq2SeqTrainingArguments(
        args.folder / "theirs",
        num_train_epochs=args.epochs,
        per_device_train_batch_size=settings["batch_size"],
        per_device_eval_batch_size=16,
        learning_rate=settings["learning_rate"],
        lr_scheduler_type="inverse_sqrt",
        warmup_steps=settings["warmup_steps"],
        max_grad_norm=settings["clip_norm"],
        train_sampling_strategy="group_by_length"
        if args.group_by_length and args.part == "train"
        else "random",
        predict_with_generate=True,
        seed=settings["seed"],
        report_to=[],
        disable_tqdm=True,
    )
    collator = transformers.DataCollatorForSeq2Seq(tokenizer, model)
    trainer = transformers.Seq2SeqTrainer(model, arguments, collator, examples, processing_class=tokenizer)
    return trainer, examples


def their_scores(args: argparse.Namespace) -> dict[str, float]:
    run = json.loads((args.folder / "ours" / "run.json").read_text())
    trainer, examples = their_trainer(args, str(args.folder / "theirs"), args.test)
    ids = trainer.predict(
        examples,
        num_beams=run["decoding"]["beams"],
        no_repeat_ngram_size=run["decoding"]["no_repeat_ngram"],
        max_length=run["task"]["max_dec_steps"] + 1,
    ).predictions
    ids[ids < 0] = trainer.processing_class.pad_token_id
    references = [
        [summary_sentences(text) for text in (record["abstract"], *record.get(ALTERNATIVES, ()))]
        for record in scan_pairs(args.test, ReadOptions()).texts()
    ]
    summaries = trainer.processing_class.batch_decode(ids, skip_special_tokens=True)
    return rouge(references, [summary_sentences(summary) for summary in summaries])


def seconds_of(*command: object) -> float:
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), stdout=sys.__stderr__, check=True)
    return time.perf_counter() - start


def compare(args: argparse.Namespace) -> dict[str, Any]:
    ours, flags = args.folder / "ours", ["--model", f"hf:{args.model}", "--epochs", args.epochs]
    our_seconds = seconds_of(*_TFPIPE, "train", args.train, "--out", ours, *flags)
    this = [sys.executable, "-m", "benchmarks.fine_tuning", *sys.argv[1:], "--folder", str(args.folder)]
    their_seconds = seconds_of(*this, "--part", "train")
    our_scores = json.loads(
        subprocess.check_output([*_TFPIPE, "evaluate", ours, "--data", args.test, "--json"])
    )
    theirs = json.loads(subprocess.check_output([*this, "--part", "score"]).splitlines()[-1])
    return {
        "tfpipe": {"seconds": our_seconds} | {name: our_scores[name] for name in theirs},
        "Seq2SeqTrainer": {"seconds": their_seconds} | theirs,
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("train")
    parser.add_argument("test")
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--group-by-length", action="store_true", help="have the Trainer sort by length too")
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--part", choices=["train", "score"], help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.part == "train":
        trainer, _ = their_trainer(args, args.model, args.train)
        trainer.train()
        trainer.save_model()
    elif args.part == "score":
        print(json.dumps(their_scores(args)))
    else:
        with tempfile.TemporaryDirectory() as folder:
            args.folder = Path(folder)
            print(json.dumps(compare(args), indent=1))


if __name__ == "__main__":
    main()
