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
from tfpipe.summarize.spans import spans_of


@contextmanager
def attention_page(path: Path) -> Iterator[Callable[[str, Explanation], object]]:
    """Yields a function that adds an article and its explanation to the page."""
    head, tail = (
        resources.files("tfpipe.summarize")
        .joinpath("page.html")
        .read_text("utf-8")
        .split("<!-- articles -->")
    )
    with atomic(path) as draft, draft.open("w", encoding="utf-8") as page:
        page.write(head)
        yield lambda article, explanation: page.write(_section(article, explanation))
        page.write(tail)


def _text(text: str) -> str:
    return escape(printable(text))


def _section(text: str, explanation: Explanation) -> str:
    if not explanation.tokens:
        return '<section><p class="figures">There is no summary of this line.</p></section>\n'
    article = _article(text.replace("\r\n", "\n"), explanation)
    summary = " ".join(_word(explanation, step) for step in range(len(explanation.tokens)))
    return (
        f'<section><h2 dir="auto">{_text(explanation.summary)}</h2>'
        f'<p class="summary" dir="auto">{summary}</p>'
        f'<p class="figures" aria-live="polite"></p><p class="article" dir="auto">{article}</p></section>\n'
    )


def _article(text: str, explanation: Explanation) -> str:
    """The user's own text, with a span around each token that the model read."""
    parts, at = [], 0
    for start, end in spans_of(explanation.article, text):
        parts += [_text(text[at:start]), f"<span>{_text(text[start:end])}</span>"]
        at = end
    rest = _text(text[at:])
    if explanation.truncated:
        rest = f'<b class="cut">The article is cut here. The model did not read the rest.</b><i>{rest}</i>'
    return "".join(parts) + rest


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
