"""Where sentences end: the `<s>` or `<t>` marks of tokenised summaries, line breaks and punctuation."""

import regex

SPACES = " \t\n\v\f\r"  # Those that `tf.strings.strip` removes.
SENTENCE_MARK = "</?[stS]>"  # Many published outputs have <t> for <s>, and arXiv's abstracts <S>.
CAPITAL_MARK = regex.compile(rb"</?S>")

_MARKED_END = regex.compile(rf"{SENTENCE_MARK}|\n")
_ABBREVIATION = r"\b(?:\pL|mrs?|ms|dr|prof|st|jr|sr|gen|gov|sen|rep|lt|sgt|vs)\."
_PUNCTUATED_END = regex.compile(rf"(?i)(?<=[.!?])(?<!{_ABBREVIATION})\s+|(?<=[\u3002\uff01\uff1f])")


def marked_sentences(text: str) -> list[str]:
    """Splits at marks and line breaks."""
    return _stripped(_MARKED_END.split(text))


def summary_sentences(text: str) -> list[str]:
    """Splits a summary where it marks its sentences, with `<s>` or line breaks, and otherwise guesses."""
    lines = marked_sentences(text)
    return lines if len(lines) > 1 or has_marks(text) else guessed_sentences("".join(lines))


def guessed_sentences(text: str) -> list[str]:
    """Splits at `<s>` marks if there are any, and otherwise at line breaks and closing punctuation."""
    if has_marks(text):
        return marked_sentences(text)
    return _stripped([part for line in text.split("\n") for part in _PUNCTUATED_END.split(line)])


def has_marks(text: str) -> bool:
    return any(f"<{tag}>" in text and f"</{tag}>" in text for tag in "stS")


def _stripped(parts: list[str]) -> list[str]:
    return [part.strip() for part in parts if part.strip()]
