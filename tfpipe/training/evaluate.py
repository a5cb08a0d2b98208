"""The scores of a run on a split."""

import itertools
from collections.abc import Sequence
from typing import Any

from tfpipe.corpus.corpus import is_corpus, load
from tfpipe.corpus.shard_corpus import are_shards, open_records
from tfpipe.decoding.predictor import Predictor
from tfpipe.errors import ConfigError
from tfpipe.metrics.scores import Evaluation
from tfpipe.runs.run import Run
from tfpipe.sources.read import read
from tfpipe.sources.selection import keep_usable
from tfpipe.sources.stream import Stream, require_kind
from tfpipe.storage import local
from tfpipe.tasks.summarize import Summarize


def evaluate(run: Run, source: Stream, limit: int | None = None, **decoding: Any) -> Evaluation:
    holds = "questions" if run.subject == "answers" else "summaries"
    require_kind(source, holds, f"the model of {run.folder}", "Give other --data.")
    if run.subject == "answers":
        return Predictor.load(run.folder)._evaluate(list(itertools.islice(source, limit)))
    predictor = Predictor.load(run.folder, detokenize=is_scored_as_prose(run.vocab["tokenizer"]), **decoding)
    records = list(itertools.islice(keep_usable(source, predictor.task.usable, Summarize.unusable), limit))
    return predictor._evaluate(records, run.lead_sentences)


def open_split(
    run: Run,
    split: str,
    data: str | None,
    on_error: str,
    source_field: str | None = None,
    target_field: Sequence[str] | None = None,
) -> Stream:
    """Opens a split of a prepared folder, by default the run's own. Other files are one split."""
    if data is None and split == "val" and run.training.get("val"):
        data = run.training["val"]
    elif data is None and are_shards([run.data]) and split != "train":
        raise ConfigError(
            f"{run.folder} was trained on shards, which have no {split} split.\nGive one with --data."
        )
    elif data is None and not (are_shards([run.data]) or local(run.data).exists()):
        raise ConfigError(
            f"{run.folder} was trained on {run.data}, which is gone.\nSay where it is with --data."
        )
    path = data or run.data
    given = {"source_field": source_field, "target_field": target_field}
    if not are_shards([path]) and path != run.training.get("val") and (not data or is_corpus(local(path))):
        if any(given.values()):
            raise ConfigError(f"{path} has its own fields and references. Leave those flags out.")
        return load(path, on_error=on_error, keep=())[split]
    fields: dict[str, Any] = {name: value or run.training.get(name) for name, value in given.items()}
    return open_records(path, **fields) if on_error == "fail" else read(path, on_error=on_error, **fields)


def is_scored_as_prose(tokenizer: str) -> bool:
    """The references of a tokenised corpus say "ca n't" and "-lrb-", and so must the summaries."""
    return tokenizer != "whitespace"
