"""One self-contained page that shows where each word of a summary came from."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape
from importlib import resources
from pathlib import Path

from tfpipe.core.progress import printable
from tfpipe.core.storage import atomic
from tfpipe.summarize.decoding.predictor import Explanation


@contextmanager
def attention_page(path: Path) -> Iterator[Callable[[Explanation], str]]:
    """Yields a function that adds an article to the page, and returns its summary."""
    head, tail = (
        resources.files("tfpipe.summarize")
        .joinpath("page.html")
        .read_text("utf-8")
        .split("<!-- articles -->")
    )
    with atomic(path) as draft, draft.open("w", encoding="utf-8") as page:

        def add(explanation: Explanation) -> str:
            page.write(_section(explanation))
            return explanation.summary

        page.write(head)
        yield add
        page.write(tail)


def _text(text: str) -> str:
    return escape(printable(text))


def _section(explanation: Explanation) -> str:
    if not explanation.tokens:
        return '<section><p class="figures">There is no summary of this line.</p></section>\n'
    article = " ".join(f"<span>{_text(token)}</span>" for token in explanation.article)
    summary = " ".join(_word(explanation, step) for step in range(len(explanation.tokens)))
    return (
        f'<section><h2 dir="auto">{_text(explanation.summary)}</h2>'
        f'<p class="summary" dir="auto">{summary}</p>'
        f'<p class="figures" aria-live="polite"></p><p class="article" dir="auto">{article}</p></section>\n'
    )


def _word(explanation: Explanation, step: int) -> str:
    percents = (100 * explanation.attention[step]).round().astype(int)
    attention = json.dumps(
        [[int(at), int(percents[at])] for at in percents.nonzero()[0]], separators=(",", ":")
    )
    return (
        f'<span tabindex="0" class="{"word unknown" if explanation.is_unknown[step] else "word"}" '
        f'data-attention="{attention}" data-copy="{1 - explanation.p_gen[step]:.0%}" '
        f'data-copied="{explanation.copied[step]:.0%}">{_text(explanation.tokens[step])}</span>'
    )
