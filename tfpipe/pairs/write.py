"""`tfpipe.write`: records as files for other people's code."""

import glob
import itertools
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import tensorflow as tf

from tfpipe.core.checks import Positive, checked, one_of
from tfpipe.core.errors import ConfigError, DataWarning
from tfpipe.core.groups import groups
from tfpipe.core.storage import PathLike, atomic, local
from tfpipe.data.stream import Stream
from tfpipe.files.fields import Texts
from tfpipe.files.kept import kept_arguments
from tfpipe.files.length_prefixed import to_length_prefixed
from tfpipe.files.options import ReadOptions
from tfpipe.files.tfrecord import to_tfrecord
from tfpipe.pairs.reading import read_pairs
from tfpipe.pairs.wanted import scan_pairs
from tfpipe.text.sentences import guessed_sentences, has_marks
from tfpipe.text.tokenizers.treebank import CNN_DAILY_MAIL, Treebank

_ENCODERS = {"tfrecord": to_tfrecord, "bin": to_length_prefixed}


@checked
def write(
    records: Any,
    path: PathLike,
    *,
    format: Annotated[str, one_of(*_ENCODERS)] | None = None,
    records_per_file: Positive | None = None,
    classic: bool = False,
    force: bool = False,
    keep: Sequence[str] = (),
    weight_field: str | None = None,
) -> list[Path]:
    """Writes `tf.train.Example`s with the features `article` and `abstract`.

    Kept fields become features too, and a weight becomes `sample_weight`.

    Example:
        ```python
        tfpipe.write(tfpipe.read("news.csv"), "chunked/train.bin", records_per_file=1000, classic=True)
        ```

    Args:
        records: A source or a stream, or anything that `tfpipe.read` takes.
        path: The file. No file appears unless all can be written.
        format: "tfrecord" or "bin". By default "bin" if `path` ends in `.bin`.
        records_per_file: Writes chunks instead: for train.bin, train_000.bin, train_001.bin and so on.
        classic: Tokenises raw text as the classic code expects: lowercase, Treebank brackets and quotes,
            and `<s>` marks around the abstract's sentences. Otherwise text is written as it is.
        force: Replaces the files of an earlier call, and removes its further chunks.
        keep: Further fields to write, as for `tfpipe.read`. A source or a stream brings its own.
        weight_field: The field with each record's weight, likewise.

    Returns:
        The paths of the files.

    Raises:
        ConfigError: If a file exists and `force` is off, or `path` names another format.
        DataError: If a record is bad.
    """
    path = local(path)
    format = format or ("bin" if path.suffix == ".bin" else "tfrecord")
    if path.is_dir() or path.suffix in (".csv", ".gz", ".json", ".jsonl", ".parquet", ".tsv", ".txt"):
        raise ConfigError(f"{path} cannot be written. Name a file such as train.tfrecord or train.bin.")
    earlier = _chunks(path) if records_per_file else [*filter(Path.exists, [path])]
    if earlier and not force:
        raise ConfigError(f"{earlier[0]} exists.\nGive another path, or pass force=True to replace it.")

    if keep or weight_field:  # Only a whole pass tells their types, which must be the same in all records.
        records = read_pairs(records, keep=keep, weight_field=weight_field)
    kept = records.kept if isinstance(records, Stream) else ()
    texts = scan_pairs(records, ReadOptions(**kept_arguments(kept)), label=None).texts()
    if classic:
        texts = _tokenised(texts, kept)
    written = []
    with ExitStack() as drafts:
        for number, first in enumerate(texts):
            if number == 0 and format == "bin" and not has_marks(first["abstract"]):
                message = "The abstracts have no <s> marks, which the classic code needs. Pass classic=True."
                warnings.warn(message, DataWarning, stacklevel=2)
            written.append(path.with_stem(f"{path.stem}_{number:03}") if records_per_file else path)
            rest = itertools.islice(texts, records_per_file and records_per_file - 1)
            with drafts.enter_context(atomic(written[-1])).open("wb") as file:
                file.writelines(map(_ENCODERS[format], itertools.chain([first], rest)))
    if len(written) > 1000:  # So that they still sort in order.
        digits = len(str(len(written) - 1))
        written = [
            file.replace(path.with_stem(f"{path.stem}_{number:0{digits}}"))
            for number, file in enumerate(written)
        ]
    for stale in set(earlier) - set(written):
        stale.unlink(missing_ok=True)
    return written


def _chunks(path: Path) -> list[Path]:
    near = sorted(path.parent.glob(f"{glob.escape(path.stem)}_*{glob.escape(path.suffix)}"))
    return [file for file in near if re.fullmatch(r"_\d{3,}", file.stem.removeprefix(path.stem))]


def _tokenised(records: Iterable[Texts], kept: Sequence[str]) -> Iterator[Texts]:
    treebank = Treebank(CNN_DAILY_MAIL)

    def conform(texts: list[str]) -> Iterator[str]:
        return map(bytes.decode, treebank.conform(tf.constant(texts, tf.string)).numpy())

    for group in groups(records):
        abstracts = [guessed_sentences(record["abstract"]) for record in group]
        sentences = conform([sentence for abstract in abstracts for sentence in abstract])
        articles = conform([record["article"] for record in group])
        for record, article, abstract in zip(group, articles, abstracts, strict=True):
            ended = (
                text if text.endswith(tuple(".?!'")) else f"{text} ."
                for text in itertools.islice(sentences, len(abstract))
            )
            texts = {"article": article, "abstract": " ".join(f"<s> {text} </s>" for text in ended)}
            yield texts | {name: record[name] for name in kept}
