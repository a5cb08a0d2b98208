"""ROUGE of a run on a split, beside the lead baseline."""

import itertools
from dataclasses import dataclass

from tfpipe.decoding.predictor import Predictor
from tfpipe.metrics.rouge import rouge
from tfpipe.runs.run import Run
from tfpipe.sources.fields import ALTERNATIVES, Texts
from tfpipe.sources.selection import keep_usable
from tfpipe.sources.source import Source
from tfpipe.tasks.summarize import Summarize
from tfpipe.text.sentences import guessed_sentences


@dataclass(frozen=True)
class Evaluation:
    records: list[Texts]
    summaries: list[str]
    scores: dict[str, float]
    lead_scores: dict[str, float]


def evaluate(run: Run, source: Source, limit: int | None = None) -> Evaluation:
    # The references of a tokenised corpus say "ca n't" and "-lrb-", and so must the summaries.
    predictor = Predictor.load(run.folder, detokenize=run.vocab["tokenizer"] != "whitespace")
    records = list(itertools.islice(keep_usable(source, predictor.task.usable, Summarize.unusable), limit))
    summaries = predictor(record["article"] for record in records)
    references = [
        [guessed_sentences(text) for text in (record["abstract"], *record.get(ALTERNATIVES, ()))]
        for record in records
    ]
    leads = [guessed_sentences(record["article"])[: run.lead_sentences] for record in records]
    scores = rouge(references, [guessed_sentences(summary) for summary in summaries])
    return Evaluation(records, summaries, scores, rouge(references, leads))
