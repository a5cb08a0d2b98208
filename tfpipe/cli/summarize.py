"""The command that prints summaries."""

import contextlib
import itertools
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import tfpipe
from tfpipe.cli.flags import (
    Encoding,
    Format,
    Keep,
    OnError,
    RunFolder,
    SourceField,
    with_decoding_settings,
)
from tfpipe.cli.output import print_json, tell
from tfpipe.cli.run_commands import open_run, refuse_pretrained, tell_device
from tfpipe.core.errors import ConfigError, counted
from tfpipe.core.progress import console, printable
from tfpipe.core.storage import is_remote
from tfpipe.files.fields import Texts
from tfpipe.files.listing import require_present
from tfpipe.files.options import ReadOptions
from tfpipe.pairs import articles

_NAMED_CUTS = 10


@with_decoding_settings
def summarize(
    run: RunFolder,
    files: Annotated[
        list[str] | None,
        Argument(metavar="[FILE]...", help="One article a line, or data files. By default standard input."),
    ] = None,
    whole_file: Annotated[
        bool, Option("--whole-file", help="Each file is one article. --keep file gives its name.")
    ] = False,
    source_field: SourceField = None,
    keep: Keep = None,
    format: Format = None,
    encoding: Encoding = None,
    on_error: OnError = "fail",
    tokens: Annotated[
        bool, Option("--tokens", help="Print the model's own tokens, not readable text.")
    ] = False,
    n_best: Annotated[
        int | None,
        Option(
            metavar="N",
            min=1,
            help="Print a line of JSON with N summaries."
            " Scores are log probabilities, or with consensus overlaps.",
        ),
    ] = None,
    html: Annotated[
        Path | None, Option(metavar="FILE", help="Also write a page that shows attention and copying.")
    ] = None,
    **decoding: Any,
) -> None:
    """Print one summary a line, in the order of the articles. Flags replace the run's decoding.

    With --keep, each line is a JSON object of those fields, `summary` and `truncated`.
    """
    options = ReadOptions(format, source_field, encoding=encoding, on_error=on_error, keep=keep or ())
    files = files or ["-"]
    _check_input(files, options, whole_file)
    if html and n_best:
        raise ConfigError("--html shows the best summary alone. Leave --n-best out.")
    if n_best and n_best > (decoding["beams"] or n_best):
        raise ConfigError("--n-best cannot exceed --beams.")
    if html and (html.suffix not in (".html", ".htm") or html.is_dir()):
        raise ConfigError(f"--html names the file to write, which must end in .html, not {html}.")
    if html or tokens:
        refuse_pretrained(run, "--html" if html else "--tokens", "Leave it out.")
    opened, chosen = open_run(run, "summaries", decoding)
    require_present(file for file in files if file != "-")
    if n_best and n_best > opened.decoding.get("beams", 1):
        chosen.setdefault("beams", n_best)
    if tokens:
        chosen["detokenize"] = False
    predictor = tfpipe.Predictor.load(run, **chosen)
    from tfpipe.summarize.page import attention_page

    records = (record for file in files for record in _records(file, options, whole_file))
    typing = files == ["-"] and sys.stdin.isatty() and not whole_file
    tell_device("Summarising")
    if typing:
        console.print("Type one article a line. Ctrl-D ends.")
    cuts = _Cuts()
    with attention_page(html) if html else contextlib.nullcontext() as show:
        for group in ([record] for record in records) if typing else [records]:
            for_model, for_output = itertools.tee(group)
            texts = (record["article"] for record in for_model)
            results = _shown(predictor, texts, show) if show else predictor.records(texts, n_best)
            for result, record in zip(results, for_output, strict=True):
                cuts.add(result["truncated"], record.get("file") if whole_file else None)
                if n_best:
                    result["summaries"] = [candidate._asdict() for candidate in result["summaries"]]
                if keep or n_best:
                    print_json({name: record[name] for name in options.keep} | result)
                else:
                    print(printable(result["summary"]))
                sys.stdout.flush()
    cuts.tell(predictor.task.max_enc_steps)


def _check_input(files: Sequence[str], options: ReadOptions, whole_file: bool) -> None:
    if "-" in files and options != ReadOptions(encoding=options.encoding):
        raise ConfigError(
            "--source-field, --keep, --format and --on-error need a FILE. Standard input is plain text."
        )
    if whole_file and (options.source_field or options.format or set(options.keep) - {"file"}):
        raise ConfigError(
            "--whole-file reads plain text, whose only field to --keep is file. Leave the rest out."
        )
    if wrong := sorted({"summary", "summaries", "truncated"}.intersection(options.keep)):
        raise ConfigError(f"{wrong[0]!r} cannot be kept, since the result has that name. Leave it out.")


def _records(file: str, options: ReadOptions, whole_file: bool) -> Iterable[Texts]:
    from tfpipe.data.shard_files import are_shards
    from tfpipe.pairs.reading import stream_to_show

    if file == "-":
        lines = articles.from_standard_input(options.encoding)
        return ({"article": text} for text in (["\n".join(lines)] if whole_file else lines))
    if whole_file:
        return articles.from_whole_files(file, options)
    if is_remote(file) and are_shards([file]):
        return stream_to_show([file], options)
    return articles.from_files(file, options)


def _shown(predictor: Any, texts: Iterable[str], show: Any) -> Iterator[Texts]:
    """The same as `predictor.records`, while it adds each article to a page."""
    for_model, for_page = itertools.tee(texts)
    for explanation, text in zip(predictor.explain(for_model), for_page, strict=True):
        show(text, explanation)
        yield {"summary": explanation.summary, "truncated": explanation.truncated}


class _Cuts:
    """Counts the articles that were cut, and names the first few."""

    def __init__(self) -> None:
        self._articles, self._cut, self._names = 0, 0, list[str]()

    def add(self, is_cut: bool, name: str | None) -> None:
        self._articles += 1
        self._cut += is_cut
        if is_cut and self._cut <= _NAMED_CUTS:
            self._names.append(name or f"article {self._articles}")

    def tell(self, limit: int) -> None:
        if self._cut:
            names = ", ".join(self._names) + (", ..." if self._cut > _NAMED_CUTS else "")
            share = f"{self._cut:,} of {counted(self._articles, 'article')}"
            tell("Warning", f"The model reads {limit:,} tokens, so it cut {share}: {names}", "yellow")
