"""The commands that use a trained run, or score predictions."""

import contextlib
import itertools
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import tfpipe
from tfpipe import api
from tfpipe.cli.flags import (
    Encoding,
    Format,
    Json,
    Keep,
    OnError,
    RunFolder,
    SourceField,
    TargetField,
    with_decoding_settings,
)
from tfpipe.cli.output import print_json, print_scores, scores_as_json
from tfpipe.core.errors import ConfigError
from tfpipe.core.progress import console, printable
from tfpipe.core.storage import is_remote, local, require_unused
from tfpipe.files.fields import ALTERNATIVES, Field
from tfpipe.files.listing import require_present
from tfpipe.files.options import ReadOptions
from tfpipe.files.scan import Scan
from tfpipe.pairs import articles
from tfpipe.pairs.wanted import WantedPairs
from tfpipe.summarize.settings import SummarySettings
from tfpipe.training.run import Run


@with_decoding_settings
def summarize(
    run: RunFolder,
    file: Annotated[
        str, Argument(help="One article a line, or a data file. By default standard input.")
    ] = "-",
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

    With --keep, each line is a JSON object of those fields and `summary`.
    """
    options = ReadOptions(format, source_field, encoding=encoding, on_error=on_error, keep=keep or ())
    if file == "-" and options != ReadOptions(encoding=encoding):
        raise ConfigError(
            "--source-field, --keep, --format and --on-error need a FILE. Standard input is plain text."
        )
    if wrong := sorted({"summary", "summaries"}.intersection(options.keep)):
        raise ConfigError(f"{wrong[0]!r} cannot be kept, since the result has that name. Leave it out.")
    if html and n_best:
        raise ConfigError("--html shows the best summary alone. Leave --n-best out.")
    if n_best and n_best > (decoding["beams"] or n_best):
        raise ConfigError("--n-best cannot exceed --beams.")
    if html and (html.suffix not in (".html", ".htm") or html.is_dir()):
        raise ConfigError(f"--html names the file to write, which must end in .html, not {html}.")
    opened, chosen = _open(run, "summaries"), SummarySettings(**decoding).given
    require_present([] if file == "-" else [file])
    from tfpipe.data.shard_files import are_shards
    from tfpipe.pairs.reading import stream_to_show
    from tfpipe.summarize.page import attention_page

    if n_best and n_best > opened.decoding.get("beams", 1):
        chosen.setdefault("beams", n_best)
    predictor = tfpipe.Predictor.load(opened.folder, detokenize=not tokens, **chosen)
    records: Iterable[dict[str, Any]]
    if file == "-":
        records = ({"article": line} for line in articles.from_standard_input(encoding))
    elif is_remote(file) and are_shards([file]):
        records = stream_to_show([file], options)
    else:
        records = articles.from_files(file, options)
    typing = file == "-" and sys.stdin.isatty()
    _tell_device("Summarising")
    if typing:
        console.print("Type one article a line. Ctrl-D ends.")
    with attention_page(html) if html else contextlib.nullcontext() as show:
        for group in ([record] for record in records) if typing else [records]:
            for_model, for_output = itertools.tee(group)
            texts = (record["article"] for record in for_model)
            kept = ({name: record[name] for name in options.keep} for record in for_output)
            if n_best:
                for candidates in predictor.n_best(texts, n_best):
                    print_json(next(kept) | {"summaries": [each._asdict() for each in candidates]})
            else:
                for summary in map(show, predictor.explain(texts)) if show else predictor.stream(texts):
                    fields = next(kept)
                    if keep:
                        print_json(fields | {"summary": summary})
                    else:
                        print(printable(summary))
                    sys.stdout.flush()


def answer(
    run: RunFolder,
    question: Annotated[str, Option(metavar="TEXT", help="What is asked.")],
    support: Annotated[
        list[str] | None, Option(metavar="TEXT", help="A passage. Repeat it for more.")
    ] = None,
    candidate: Annotated[
        list[str] | None, Option(metavar="TEXT", help="One to choose from. By default the model's classes.")
    ] = None,
    top_k: Annotated[
        int | None, Option(metavar="N", min=1, help="Print the N likeliest answers and their probabilities.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Print a reader's answer to one question. With --json, the alternatives and their probabilities too."""
    opened = _open(run, "answers")
    answerer: Any = tfpipe.Predictor.load(opened.folder)
    (answers,) = answerer.n_best([{"question": question, "support": support, "candidates": candidate}], top_k)
    _tell_device("Answered")
    if as_json:
        print_json({"answer": answers[0].text, "answers": [each._asdict() for each in answers]})
    elif top_k:
        print(
            *(f"{each.probability:.4f}\t{printable(' '.join(each.text.split()))}" for each in answers),
            sep="\n",
        )
    else:
        print(printable(answers[0].text))


@with_decoding_settings
def evaluate(
    run: RunFolder,
    split: Annotated[str, Option(metavar="NAME", help="train, val or test.")] = "test",
    limit: Annotated[int | None, Option(metavar="N", min=1, help="Use the first N records only.")] = None,
    data: Annotated[
        str | None, Option(metavar="PATH", help="A prepared folder, or data files. By default the run's own.")
    ] = None,
    source_field: SourceField = None,
    target_field: TargetField = None,
    on_error: OnError = "fail",
    as_json: Json = False,
    **decoding: Any,
) -> None:
    """Print a run's scores: ROUGE F1 beside that of the articles' first sentences, or how well it answers."""
    options = ReadOptions(source_field=source_field, target_field=target_field, on_error=on_error)
    evaluation = api.evaluate(run, split, data, options, limit, decoding)
    count = len(evaluation.examples)
    _tell_device("Predicted")
    if as_json:
        print_json(
            {**scores_as_json(evaluation.scores, evaluation.baselines), "split": split, "records": count}
        )
    else:
        print(
            f"{'ROUGE F1' if 'rouge1' in evaluation.scores else 'Percentages'} on {count:,} {split} records:"
        )
        print_scores({"model": evaluation.scores, **evaluation.baselines})


@with_decoding_settings
def export(
    run: RunFolder, out: Annotated[Path, Option(metavar="DIR", help="A new folder.")], **decoding: Any
) -> None:
    """Write a SavedModel from `text` to `summary`, with its tokenizer, vocabulary and search inside."""
    opened, chosen = _open(run, "summaries"), SummarySettings(**decoding).given
    require_unused(local(out))
    os.environ["KERAS_BACKEND"] = "tensorflow"  # A run from any backend opens on it.
    import tensorflow as tf

    if tf.config.list_physical_devices("GPU"):  # Without one, the graph gets the CPU's faster LSTM.
        tf.config.set_visible_devices([], "GPU")
    tfpipe.Predictor.load(opened.folder, **chosen).export(out)
    print("To use it, import tensorflow as tf and tensorflow_text. Then:")
    print(
        f'tf.saved_model.load({str(out)!r}).signatures["serving_default"](text=tf.constant(["..."]))["summary"]'
    )


def score(
    file: Annotated[str, Argument(help="Records that hold a reference and a prediction.")],
    reference_field: Annotated[
        list[str], Option(metavar="F", help="The field with the reference. Repeat it for more.")
    ],
    prediction_field: Annotated[str, Option(metavar="F", help="The field with the summary to score.")],
    source_field: Annotated[
        str | None, Option(metavar="F", help="The field with the article, for the lead baseline.")
    ] = None,
    target_list: Annotated[
        Literal["sentences", "references"] | None, Option(help="What a list in the reference's field holds.")
    ] = None,
    format: Format = None,
    encoding: Encoding = None,
    on_error: OnError = "fail",
    as_json: Json = False,
) -> None:
    """Print the ROUGE F1 of anyone's output, as `evaluate` scores it."""
    from tfpipe.summarize.rouge import lead_length, rouge
    from tfpipe.text.sentences import guessed_sentences, summary_sentences

    keys = [f"reference {number}" for number, _ in enumerate(reference_field)]
    fields = [
        *(
            Field(key, "--reference-field", name, lists=target_list)
            for key, name in zip(keys, reference_field, strict=True)
        ),
        Field("prediction", "--prediction-field", prediction_field),
    ]
    if source_field:
        fields.append(Field("article", "--source-field", source_field))
    options = ReadOptions(format, encoding=encoding, on_error=on_error)
    records = list(Scan(file, options, WantedPairs(tuple(fields))).texts())
    references = [
        [summary_sentences(text) for text in (*map(record.__getitem__, keys), *record.get(ALTERNATIVES, ()))]
        for record in records
    ]
    scores, baselines = rouge(references, [summary_sentences(record["prediction"]) for record in records]), {}
    if source_field:
        lead = lead_length([len(first) for first, *_ in references])
        leads = [guessed_sentences(record["article"])[:lead] for record in records]
        baselines[f"lead-{lead}"] = rouge(references, leads)
    if as_json:
        print_json({**scores_as_json(scores, baselines), "records": len(records)})
    else:
        print(f"ROUGE F1 on {len(records):,} records:")
        print_scores({prediction_field: scores, **baselines})


def _open(folder: Path, subject: str) -> Run:
    handler, run = api.open_run(folder)
    if handler.subject != subject:
        command = "summarize" if handler.subject == "summaries" else "answer"
        raise ConfigError(
            f"The model of {folder} gives {handler.subject}, not {subject}.\nUse `tfpipe {command}`."
        )
    return run


def _tell_device(doing: str) -> None:
    from tfpipe.training.devices import one_device, warn_of_unused_gpu

    warn_of_unused_gpu()
    console.print(f"{doing} on {one_device()}.")
