"""The scores of any summariser on some records."""

from collections.abc import Callable, Iterable, Sequence

from tfpipe.core.checks import Positive, checked
from tfpipe.core.errors import ConfigError
from tfpipe.core.progress import Progress
from tfpipe.files.fields import ALTERNATIVES, PAIR_KEYS, Texts
from tfpipe.files.objects import is_endless
from tfpipe.summarize.baselines import Baselines
from tfpipe.summarize.rouge import rouge
from tfpipe.text.sentences import summary_sentences
from tfpipe.training.scores import Evaluation, Scores

SummaryFunction = Callable[[list[str]], Iterable[str]]


@checked
def evaluate(summarize: SummaryFunction, records: Iterable[Texts], *, batch_size: Positive = 32) -> Scores:
    """Scores any summariser by ROUGE.

    Example:
        ```python
        scores = tfpipe.metrics.evaluate(predictor, tfpipe.read("dev.csv"))
        scores["rouge1"], scores.intervals["rouge1"]
        ```

    Args:
        summarize: A `Predictor`, or any function from a list of articles to as many summaries.
        records: A `Source`, a `Stream` that ends, or dicts with an "article" and an "abstract".
        batch_size: The most articles that it is given at once.

    Returns:
        A dict of `rouge1`, `rouge2`, `rougeL` and `rougeLsum`, as F1 percentages. Its attribute `intervals`
        has the 95% bootstrap interval of each.

    Raises:
        ConfigError: If `summarize` does not return one text for each article.
    """
    if is_endless(records):
        raise ConfigError("These records never end. Give some of them, with itertools.islice.")
    listed = list(records)
    summaries = summaries_by(summarize, listed, batch_size)
    return rouge(_references(listed), [summary_sentences(summary) for summary in summaries])


def summaries_by(summarize: SummaryFunction, records: Sequence[Texts], batch_size: int) -> list[str]:
    if not records or not all(isinstance(each, dict) and each.keys() >= set(PAIR_KEYS) for each in records):
        raise ConfigError('Give records with an "article" and an "abstract", as tfpipe.read does.')
    summaries: list[str] = []
    with Progress("Summarising", len(records)) as progress:
        for start in range(0, len(records), batch_size):
            articles = [record["article"] for record in records[start : start + batch_size]]
            given = summarize(articles)
            texts = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else []
            if len(texts) != len(articles) or not all(isinstance(text, str) for text in texts):
                raise ConfigError(
                    f"Expected a str for each of {len(articles):,} articles, not {given!r:.80}."
                )
            summaries += texts
            progress.update(len(summaries))
    return summaries


def scored(records: Sequence[Texts], summaries: Sequence[str], baselines: Baselines) -> Evaluation:
    """Scores summaries by ROUGE, beside the baselines."""
    references = _references(records)
    theirs = baselines.summaries([record["article"] for record in records], [each[0] for each in references])
    return Evaluation(
        scores := rouge(references, [summary_sentences(summary) for summary in summaries]),
        [(r["article"], r["abstract"], summary) for r, summary in zip(records, summaries, strict=True)],
        {name: rouge(references, written) for name, written in theirs.items()},
        {"rouge": sum(scores[f"rouge{n}"] for n in "12L") / 3},
        {number: record[ALTERNATIVES] for number, record in enumerate(records) if record.get(ALTERNATIVES)},
    )


def _references(records: Sequence[Texts]) -> list[list[list[str]]]:
    return [
        [summary_sentences(text) for text in (record["abstract"], *record.get(ALTERNATIVES, ()))]
        for record in records
    ]
