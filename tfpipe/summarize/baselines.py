"""Two summarisers that learn nothing: an article's first sentences, and one text for all articles."""

import statistics
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from tfpipe.summarize.rouge import Sentences, Tokenizer
from tfpipe.text.sentences import guessed_sentences, summary_sentences

_MOST_LEAD_SENTENCES = 3
_COMPARED = 500  # Each is compared with all the others.


class Baselines(NamedTuple):
    """What is not given is chosen from the references that are scored."""

    lead_sentences: int = 0
    fixed_summary: str | None = None

    @classmethod
    def of_training(cls, abstracts: Sequence[str]) -> "Baselines":
        sentences = [summary_sentences(text) for text in abstracts]
        return cls(_lead_length(sentences), "\n".join(sentences[_most_typical(sentences)[0]]))

    def summaries(
        self, articles: Sequence[str], references: Sequence[Sentences]
    ) -> dict[str, list[Sentences]]:
        """What each writes, by its name."""
        if self.fixed_summary is not None:
            fixed: list[Sentences] = [summary_sentences(self.fixed_summary)] * len(references)
        else:
            best, *others = _most_typical(references)
            fixed = [references[best]] * len(references)
            fixed[best] = references[others[0]] if others else []  # No record is given its own reference.
        count = self.lead_sentences or _lead_length(references)
        leads: list[Sentences] = [guessed_sentences(article)[:count] for article in articles]
        return {f"lead-{count}": leads, "fixed": fixed}


def _lead_length(abstracts: Sequence[Sentences]) -> int:
    return min(max(1, round(statistics.median(map(len, abstracts)))), _MOST_LEAD_SENTENCES)


def _most_typical(abstracts: Sequence[Sentences]) -> list[int]:
    """The numbers of an even sample of them, by their ROUGE-1 against the rest of it, best first."""
    tokenizer, numbers = Tokenizer(), range(0, len(abstracts), -(-len(abstracts) // _COMPARED))
    counts = [Counter(tokenizer.tokenize(" ".join(abstracts[number]))) for number in numbers]
    uses = [{(word, use) for word, count in each.items() for use in range(count)} for each in counts]
    overlaps = [
        sum(len(own & other) / (len(own) + len(other)) for other in uses if own and other is not own)
        for own in uses
    ]
    return [number for _, number in sorted(zip(overlaps, numbers, strict=True), key=lambda it: -it[0])]
