"""The main job on a built-in corpus, through the code of the other commands."""

import itertools
import json
import re
import textwrap
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from tfpipe import api
from tfpipe.cli.demo_corpus import SIZES, stories
from tfpipe.cli.output import print_scores
from tfpipe.core.progress import console
from tfpipe.core.storage import require_unused
from tfpipe.files.options import ReadOptions
from tfpipe.text.vocab import Vocab
from tfpipe.training.corpus.options import PrepareOptions
from tfpipe.training.scores import Evaluation

# The stories are simple, so a small model learns them in one quick epoch.
_SETTINGS: dict[str, Any] = {
    "epochs": 1,
    "batch_size": 24,
    "emb_dim": 48,
    "hidden_dim": 48,
    "dropout": 0.1,
    "learning_rate": 0.02,
    "warmup_steps": 40,
    "scored_records": 16,
}
_SHOWN = 3


def demo(folder: Path) -> None:
    require_unused(folder)
    console.print(f"Writing {sum(SIZES.values()):,} invented news stories, each with names of its own.")
    newswire = stories(seed=0)
    splits = {split: list(itertools.islice(newswire, size)) for split, size in SIZES.items()}
    files = {split: folder / f"{split}.jsonl" for split in splits}
    folder.mkdir(parents=True, exist_ok=True)
    for split, records in splits.items():
        files[split].write_text("".join(f"{json.dumps(record)}\n" for record in records), "utf-8")

    api.prepare(files, folder / "prepared", PrepareOptions())
    corpus = api.load(folder / "prepared")
    api.train(folder / "prepared", folder / "run", **_SETTINGS)
    evaluation = api.evaluate(folder / "run", "test", None, ReadOptions(), None, {})
    _print_samples(evaluation, corpus.vocab)
    print(f"ROUGE F1 on {len(evaluation.examples)} held-out stories:")
    print_scores({"model": evaluation.scores, **evaluation.baselines})
    copied = [
        name in re.findall(r"\w+", summary)
        for story, (_, _, summary) in zip(splits["test"], evaluation.examples, strict=True)
        for name in story["names"].split()
        if name.lower() not in corpus.vocab
    ]
    print(f"\nUnseen names copied: {sum(copied)} of {len(copied)} ({sum(copied) / len(copied):.1%})")


def _print_samples(evaluation: Evaluation, vocab: Vocab) -> None:
    out = Console(highlight=False, soft_wrap=True)
    print("\nHeld-out stories. A [word] is in no vocabulary: the model copied it from the article.\n")
    for article, reference, summary in evaluation.examples[:_SHOWN]:
        parts = [
            (f"[{part}]", "bold green") if part.isalpha() and part.lower() not in vocab else part
            for part in re.split(r"(\w+)", summary)
        ]
        print(textwrap.fill(article, 100, initial_indent="Article    ", subsequent_indent=" " * 11))
        print(f"Reference  {reference}")
        out.print(Text.assemble("Summary    ", *parts, "\n"))
