"""The scores of a run on a split."""

import itertools
from typing import Any

from tfpipe.decoding.predictor import Predictor
from tfpipe.metrics.scores import Evaluation
from tfpipe.runs.run import Run
from tfpipe.sources.selection import keep_usable
from tfpipe.sources.source import Source, require_kind
from tfpipe.tasks.summarize import Summarize


def evaluate(run: Run, source: Source, limit: int | None = None, **decoding: Any) -> Evaluation:
    holds = "questions" if run.subject == "answers" else "summaries"
    require_kind(source, holds, f"the model of {run.folder}", "Give other --data.")
    if run.subject == "answers":
        return Predictor.load(run.folder)._evaluate(list(itertools.islice(source, limit)))
    predictor = Predictor.load(run.folder, detokenize=is_scored_as_prose(run.vocab["tokenizer"]), **decoding)
    records = list(itertools.islice(keep_usable(source, predictor.task.usable, Summarize.unusable), limit))
    return predictor._evaluate(records, run.lead_sentences)


def is_scored_as_prose(tokenizer: str) -> bool:
    """The references of a tokenised corpus say "ca n't" and "-lrb-", and so must the summaries."""
    return tokenizer != "whitespace"
