"""The scores of any summariser on some records."""

from collections.abc import Callable, Iterable, Sequence

from tfpipe.core.checks import Positive, checked
from tfpipe.core.errors import ConfigError
from tfpipe.core.progress import Progress
from tfpipe.files.fields import ALTERNATIVES, PAIR_KEYS, Texts
from tfpipe.files.objects import is_endless
from tfpipe.summarize.rouge import lead_length, rouge
from tfpipe.text.sentences import guessed_sentences, summary_sentences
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
    return scored(listed, summaries_by(summarize, listed, batch_size)).scores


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


def scored(records: Sequence[Texts], summaries: Sequence[str], lead: int | None = None) -> Evaluation:
    """Scores summaries by ROUGE, beside a baseline of each article's first `lead` sentences."""
    references = [
        [summary_sentences(text) for text in (record["abstract"], *record.get(ALTERNATIVES, ()))]
        for record in records
    ]
    lead = lead or lead_length([len(alternatives[0]) for alternatives in references])
    return Evaluation(
        scores := rouge(references, [summary_sentences(summary) for summary in summaries]),
        [(r["article"], r["abstract"], summary) for r, summary in zip(records, summaries, strict=True)],
        {f"lead-{lead}": rouge(references, [guessed_sentences(r["article"])[:lead] for r in records])},
        {"rouge": sum(scores[f"rouge{n}"] for n in "12L") / 3},
    )
