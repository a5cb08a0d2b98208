"""`tfpipe bench`."""

import tempfile
import textwrap
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tfpipe import api
from tfpipe.bench import report
from tfpipe.bench.harness import Results, compare, cores
from tfpipe.bench.own_function import OwnFunction
from tfpipe.cli.flags import (
    Encoding,
    Format,
    Json,
    OnError,
    SourceField,
    TargetField,
    TargetList,
    Tokenizer,
    VocabFile,
)
from tfpipe.cli.output import print_json
from tfpipe.core.errors import ConfigError, counted
from tfpipe.core.progress import printable
from tfpipe.files.listing import require_present
from tfpipe.files.options import ReadOptions

_COMPARED = {"rows_in_a_batch": "rows in a batch", "tokens_in_an_example": "tokens in an example's masks"}
_SAME_WORK = 0.05  # The share by which those may differ.


def bench(
    paths: Annotated[list[str], Argument(metavar="DATA...", help="Files, globs, or a prepared folder.")],
    against: Annotated[
        str | None,
        Option(metavar="MODULE:FUNCTION", help="Also time your own FUNCTION(data, batch_size)."),
    ] = None,
    batch_size: Annotated[int, Option(metavar="N", min=1, help="The rows in a batch.")] = 16,
    max_enc_steps: Annotated[int, Option(metavar="N", min=1, help="The tokens kept of an article.")] = 400,
    max_dec_steps: Annotated[int, Option(metavar="N", min=1, help="The tokens kept of an abstract.")] = 100,
    vocab: VocabFile = None,
    tokenizer: Tokenizer = None,
    source_field: SourceField = None,
    target_field: TargetField = None,
    target_list: TargetList = None,
    format: Format = None,
    encoding: Encoding = None,
    on_error: OnError = "fail",
    rounds: Annotated[int, Option(metavar="N", min=1, help="The turns of each pipeline.")] = 3,
    seconds: Annotated[float, Option(metavar="X", min=0.01, max=3600, help="How long a turn is timed.")] = 2,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Draw it, as .png, .svg or .pdf.")] = None,
    as_json: Json = False,
) -> None:
    """Time your articles and abstracts through tfpipe, a textbook tf.data pipeline, and your own code."""
    options = ReadOptions(format, source_field, target_field, target_list, encoding, on_error)
    owner = api.owner_of_corpus(paths)
    if (holds := (owner or api.handler_of_files(paths, options)).holds) != "summaries":
        raise ConfigError(f"{paths[0]} holds {holds}, and `tfpipe bench` takes articles and abstracts.")
    if owner and options.names_fields:
        raise ConfigError(f"{paths[0]} has its own fields. Leave those flags out.")
    require_present([*paths, *([str(vocab)] if vocab else [])])
    if plot:
        report.require_drawable(plot)
    if against and len(paths) > 1:
        raise ConfigError("With --against, give DATA as one path. Put a glob in quotes.")
    own = {against: OwnFunction(against, paths[0], batch_size)} if against else {}

    from tfpipe.bench.own_data import OwnData, pipelines_for

    with tempfile.TemporaryDirectory() as scratch:
        data, limits = OwnData(paths, options, bool(owner)), (max_enc_steps, max_dec_steps)
        pipelines, notes = pipelines_for(data, batch_size, limits, vocab, tokenizer, Path(scratch))
        timed = compare(own | pipelines, rounds, seconds)  # A fault in the user's own shows first.
    results = {name: timed[name] for name in (*pipelines, *own)}
    notes += [note for name in own for note in _how_it_differs(name, results)]

    title = f"batches of {batch_size:,}, on {cores()} cores"
    if as_json:
        settings = {"batch_size": batch_size, "cores": cores(), "rounds": rounds, "seconds": seconds}
        print_json(settings | {"pipelines": report.as_json(results), "notes": notes})
    else:
        print(f"With {title}, pulled from Python. Medians of {counted(rounds, 'turn')} of {seconds:g} s.\n")
        print(report.as_table(results), end="\n\n")
        print("\n".join(textwrap.fill(printable(f"- {it}"), 100, subsequent_indent="  ") for it in notes))
    if plot:
        report.draw(results, f"Examples a second: {title}", plot)


def _how_it_differs(name: str, results: Results) -> list[str]:
    theirs, ours = results[name], results["tfpipe"]
    notes = [
        f"What work {name} does is not known. It is restarted for each epoch unless it is endless, as the "
        "others are. Imports inside it count towards its first batch, so compare that with start-up."
    ]
    for figure, what in _COMPARED.items():
        if figure not in theirs:
            notes.append("Its batches have no attention_mask or padding_mask, so its tokens are not counted.")
        elif abs(theirs[figure].median / ours[figure].median - 1) > _SAME_WORK:
            notes.append(
                f"It has {theirs[figure].median:,.1f} {what}, and tfpipe {ours[figure].median:,.1f}."
            )
    return notes
