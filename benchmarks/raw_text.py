"""Real records as raw text. Those that were published tokenised get their punctuation and capitals back."""

import re
from pathlib import Path

import tfpipe
from tfpipe.files.paths import find_files
from tfpipe.text.sentences import has_marks, marked_sentences

_MARKS = {"-lrb- ": "(", " -rrb-": ")", "`` ": "\u201c", " ''": "\u201d", "` ": "\u2018", "$ ": "$"}
_ATTACHED = re.compile(r" ([,.;:!?%]|(?:n't|'s|'re|'ve|'ll|'d|'m)\b)")
_SENTENCE_START = re.compile(r"(?:^|(?<=[.!?] ))\w")


def raw_records(path: Path) -> list[dict[str, str]]:
    """Those that have both texts."""
    records = (
        record
        for record in tfpipe.read(find_files(str(path)))
        if record["article"].strip() and record["abstract"].strip()
    )
    return [
        {
            key: _detokenised(record[key]) if has_marks(record["abstract"]) else record[key]
            for key in ("article", "abstract")
        }
        for record in records
    ]


def _detokenised(text: str) -> str:
    text = " ".join(marked_sentences(text))
    for tokenised, raw in _MARKS.items():
        text = text.replace(tokenised, raw)
    return _SENTENCE_START.sub(lambda letter: letter[0].upper(), _ATTACHED.sub(r"\1", text))
