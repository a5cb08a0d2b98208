"""Signs that text is tokenised, and that it and a vocabulary do not belong together."""

import itertools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace

from tfpipe.data.source import Source
from tfpipe.files.fields import Texts
from tfpipe.files.input import Record, RecordFile
from tfpipe.files.length_prefixed import LENGTH_PREFIXED
from tfpipe.files.scan import Scan
from tfpipe.text.counting import count_words
from tfpipe.text.sentences import has_marks
from tfpipe.text.vocab import Vocab

_LONGEST_WORD = 30
_FEW_ABBREVIATIONS = 2  # They keep their full stops in tokenised text too.
_SPLIT_OFF = re.compile(r"(?i)(?<!\S)(?:[,.]|-[lr][rsc]b-|<unk>)(?!\S)")
_ATTACHED = re.compile(r"\S[,.](?!\S)|[\u3002\uff0c]\S")


def is_tokenised(records: Sequence[Texts], are_classic: bool = False) -> bool:
    """Whether most articles' commas and full stops stand alone. In doubt, marks or a `.bin` say yes."""
    votes = 0
    for record in records:
        lead = len(_SPLIT_OFF.findall(record["article"])) - len(_ATTACHED.findall(record["article"]))
        votes += lead > 0 or (lead >= -_FEW_ABBREVIATIONS and (are_classic or has_marks(record["abstract"])))
    return 2 * votes > len(records)


def find_mismatches(texts: Iterable[str], vocab: Vocab) -> list[str]:
    counts = {word.decode(): count for word, count in count_words(texts, vocab.splitter)}

    def share(words: Iterable[str]) -> float:
        return sum(map(counts.__getitem__, words)) / max(1, sum(counts.values()))

    problems = []
    unknown = [word for word in counts if word not in vocab]
    if (cased := share(word for word in unknown if word.lower() in vocab)) > 0.03:
        problems.append(
            f"The text is cased, but the vocabulary is lowercase: {cased:.0%} of the words are unknown for "
            "their capitals alone. Use --tokenizer words, or a vocabulary made from this text."
        )
    if vocab.tokenizer == "whitespace":
        if (raw := share(filter(_ends_in_punctuation, counts))) > 0.03:
            problems.append(
                f"The text looks raw, but is taken as tokenised: {raw:.0%} of the words have punctuation "
                "attached. Use --tokenizer words."
            )
        elif share(word for word in counts if len(word) > _LONGEST_WORD and not word.isascii()) > 0.2:
            problems.append("The text has few spaces, but is taken as tokenised. Use --tokenizer words.")
    if not problems and share(unknown) > 0.3:
        problems.append(
            f"The vocabulary lacks {share(unknown):.0%} of the words. Check that it is for this language and "
            "tokenizer, and large enough."
        )
    return problems


def _ends_in_punctuation(word: str) -> bool:
    return len(word) > 2 and word[-2].isalpha() and unicodedata.category(word[-1]) in ("Po", "Pe", "Pf")


def default_tokenizer(scan: Scan) -> str:
    """Goes by the first records."""
    items = ((input, item) for input in scan.inputs for item in input.records(replace(scan.wanted, kept=())))
    records, classic = [], 0
    for input, item in itertools.islice(items, 100):
        if isinstance(item, Record):
            records.append(item.texts)
            classic += isinstance(input, RecordFile) and input.format is LENGTH_PREFIXED
        elif scan.faults.on_error == "fail":
            break
    return "whitespace" if is_tokenised(records, 2 * classic > len(records)) else "words"


def usual_tokenizer(sample: Source) -> str:
    return "whitespace" if is_tokenised(list(itertools.islice(sample, 100))) else "words"
