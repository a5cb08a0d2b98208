"""ROUGE of a run on a split, beside the lead baseline."""

import itertools
from dataclasses import dataclass

from tfpipe.decoding.predictor import Predictor
from tfpipe.loader.selection import Usable
from tfpipe.metrics.rouge import rouge
from tfpipe.runs.run import Run
from tfpipe.sources.source import Source
from tfpipe.text.sentences import guessed_sentences


@dataclass(frozen=True)
class Evaluation:
    records: list[dict[str, str]]
    summaries: list[str]
    scores: dict[str, float]
    lead_scores: dict[str, float]


def evaluate(run: Run, source: Source, limit: int | None = None) -> Evaluation:
    predictor = Predictor.load(run.folder)
    records = list(itertools.islice(Usable(source, predictor.task), limit))
    summaries = predictor(record["article"] for record in records)
    references = [guessed_sentences(record["abstract"]) for record in records]
    leads = [guessed_sentences(record["article"])[: run.lead_sentences] for record in records]
    scores = rouge(references, [guessed_sentences(summary) for summary in summaries])
    return Evaluation(records, summaries, scores, rouge(references, leads))
