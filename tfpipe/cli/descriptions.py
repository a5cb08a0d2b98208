"""What `tfpipe inspect` says of anything but summaries."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tfpipe.config.description import describe_config, describe_tokens, is_config
from tfpipe.corpus.corpus import is_corpus, load
from tfpipe.errors import ConfigError
from tfpipe.sources.read import read_special
from tfpipe.sources.source import Source
from tfpipe.storage import is_remote
from tfpipe.training.inspection import InspectOptions
from tfpipe.training.settings import flag

_LABELS_SHOWN = 10


def description(paths: Sequence[str], options: InspectOptions, eod_id: int | None) -> dict[str, Any] | None:
    """Describes tokens, questions or a configuration. Returns None for summaries."""
    if any(map(is_remote, paths)):
        return None
    path, plain = Path(paths[0]).expanduser(), InspectOptions()
    given = {name for name, value in vars(options).items() if value != getattr(plain, name)}
    if len(paths) == 1 and is_config(path):
        _refuse(given - {"tokenizer", "batch_size"}, path)
        return describe_config(path, options.batch_size, tokenizer=options.tokenizer, eod_id=eod_id)
    if eod_id is not None:
        raise ConfigError("--eod-id is for a configuration. Leave it out.")
    if len(paths) == 1 and is_corpus(path):
        corpus = load(path)
        sources = [corpus[split] for split in corpus if corpus.task != "summarize"]
    else:
        sources, given = [*filter(None, [read_special(paths, options.read)])], given - {"read"}
    described: dict[str, Any] = {}
    for source in sources:
        _refuse(given, path)
        described |= (
            describe_tokens(source) if source.holds == "tokens" else {source.name: _questions(source)}
        )
    return described or None


def _refuse(names: set[str], path: Path) -> None:
    for name in sorted(names):
        raise ConfigError(
            f"{'A field or format' if name == 'read' else flag(name)} is not for {path}. Leave it out."
        )


def _questions(source: Source) -> dict[str, Any]:
    sizes, labels, spans, unanswered = [], Counter[str](), 0, 0
    for record in source:
        support = sum(len(passage.split()) for passage in record["support"])
        sizes.append((len(record["question"].split()), support, len(record["candidates"])))
        labels.update(answer["text"] for answer in record["answers"] if record["classes"])
        spans += any("span" in answer for answer in record["answers"])
        unanswered += not record["answers"]
    spreads = np.percentile(sizes, [0, 50, 100], axis=0).T.astype(int).tolist()
    return {
        "questions": len(source),
        "with_spans": spans,
        "without_an_answer": unanswered,
        **{
            name: dict(zip(("min", "median", "max"), values, strict=True))
            for name, values in zip(("question_words", "support_words", "candidates"), spreads, strict=True)
        },
        "commonest_classes": dict(labels.most_common(_LABELS_SHOWN)),
        "bad": source.skipped,
        "errors": [error.summary for error in source.errors],
    }
