"""The commands and their flags."""

import dataclasses
import difflib
import sys
import tempfile
from pathlib import Path
from shlex import quote
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

import tfpipe
from tfpipe.cli import service as service_commands
from tfpipe.cli.output import print_diagnosis, print_evaluation, print_json, print_scores, printable, tell
from tfpipe.errors import ConfigError

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)

app.add_typer(service_commands.app, name="service")

RunFolder = Annotated[Path, Argument(metavar="RUN", help="The folder that `tfpipe train` wrote.")]
DataPaths = Annotated[list[str], Argument(metavar="PATH...", help="Files, globs or folders.")]
SourceField = Annotated[
    str | None, Option(metavar="F", help="The article's field or column number. Usual names are found.")
]
TargetField = Annotated[str | None, Option(metavar="F", help="The same for the summary.")]
TargetList = Annotated[
    Literal["sentences", "references"] | None, Option(help="What a list in the summary's field holds.")
]
Format = Annotated[
    Literal["csv", "tsv", "jsonl", "json", "parquet", "story", "tfrecord", "bin", "text"] | None,
    Option(help="By default each file's content tells."),
]
Encoding = Annotated[str | None, Option(metavar="NAME", help="By default UTF-8, UTF-16 or Windows-1252.")]
VocabFile = Annotated[Path | None, Option(metavar="FILE", help="Use this file's first words.")]
Tokenizer = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="words, whitespace, chars, wordpiece:FILE or sentencepiece:FILE. "
        "By default whitespace for tokenised text (.bin, or <s> marks), and otherwise words.",
    ),
]
Preset = Annotated[Literal["small", "paper"], Option(help="small suits a laptop's CPU.")]
OnError = Annotated[Literal["fail", "skip"], Option(help="Stop at a bad record, or count it and go on.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]


class _TakesPathLists(typer.core.TyperCommand):
    """Reads `--train a b`, which is what a shell makes of a glob, as `--train a --train b`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        repeated: list[str] = []
        flag = ""
        for arg in args:
            if arg.startswith("-"):
                flag = arg.partition("=")[0]
            elif flag in ("--train", "--val", "--test") and repeated[-1] != flag:
                repeated.append(flag)
            repeated.append(arg)
        return super().parse_args(ctx, repeated)


@app.callback(invoke_without_command=True)
def _root(version: Annotated[bool, Option("--version", help="Print the version.")] = False) -> None:
    """Train a summariser that copies unknown words: prepare, train, summarize. Or try demo."""
    if version:
        print(f"tfpipe {tfpipe.__version__}")
        raise typer.Exit


@app.command()
def demo(
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Keep the data and the run in this folder.")
    ] = None,
) -> None:
    """Prepare, train and summarise on a built-in corpus."""
    from tfpipe.cli.demo import demo

    if out is None:
        with tempfile.TemporaryDirectory(prefix="tfpipe-demo-") as folder:
            demo(Path(folder))
        print("To keep the model and try your own stories: tfpipe demo --out DIR")
    else:
        demo(out)
        print(f"To try your own stories, one a line: tfpipe summarize {quote(str(out / 'run'))}")


@app.command(cls=_TakesPathLists, context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def prepare(
    context: typer.Context,
    train: Annotated[list[str], Option(metavar="PATH...", help="Files, globs or folders to train on.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder for the result.")],
    val: Annotated[list[str] | None, Option(metavar="PATH...", help="To choose the best model by.")] = None,
    test: Annotated[list[str] | None, Option(metavar="PATH...", help="For `tfpipe evaluate`.")] = None,
    val_share: Annotated[
        float | None, Option(metavar="S", help="Instead of --val, hold out a share of --train, such as 0.05.")
    ] = None,
    test_share: Annotated[float | None, Option(metavar="S", help="The same, instead of --test.")] = None,
    source_field: SourceField = None,
    target_field: TargetField = None,
    target_list: TargetList = None,
    format: Format = None,
    encoding: Encoding = None,
    vocab: VocabFile = None,
    vocab_size: Annotated[int, Option(metavar="N", help="The most ids in the vocabulary.")] = 50_000,
    tokenizer: Tokenizer = None,
    seed: Annotated[int, Option(metavar="N", help="Decides the shuffle, and what is held out.")] = 0,
    on_error: OnError = "fail",
    force: Annotated[bool, Option("--force", help="Replace DIR, once the new one is whole.")] = False,
    runner: Annotated[
        str | None,
        Option(metavar="NAME", help="Run on Apache Beam, such as FnApiRunner. Its own options may follow."),
    ] = None,
) -> None:
    """Turn your files into shuffled shards and a vocabulary.

    It reads CSV, TSV, JSON, Parquet, .story folders, line-aligned text files, TFRecord and .bin.
    """
    from tfpipe.corpus.prepare import PrepareOptions, prepare
    from tfpipe.sources.scan import ReadOptions

    if context.args and not runner:
        flags = [flag for parameter in context.command.params for flag in parameter.opts]
        hints = [f" Did you mean {flag}?" for flag in difflib.get_close_matches(context.args[0], flags, 1)]
        raise ConfigError(f"There is no option {context.args[0]}.{''.join(hints)}")
    splits = {name: paths for name, paths in (("train", train), ("val", val), ("test", test)) if paths}
    read = ReadOptions(format, source_field, target_field, target_list, encoding, on_error)
    options = PrepareOptions(
        read, vocab, vocab_size, tokenizer, val_share, test_share, seed, force, runner, context.args
    )
    manifest = prepare(splits, out, options)
    for name, split in manifest.splits.items():
        print(f"{name}: {split.records:,} records" + f", {split.skipped:,} skipped" * bool(split.skipped))
    print(f"vocabulary: {manifest.vocab_size:,} ids, {manifest.tokenizer} tokenizer")
    if (out / "skipped.txt").exists():
        print(f"The bad records are listed in {out / 'skipped.txt'}")
    print(f"Next: tfpipe train {quote(str(out))} --out RUN")


@app.command()
def cat(
    paths: DataPaths,
    source_field: SourceField = None,
    target_field: TargetField = None,
    target_list: TargetList = None,
    format: Format = None,
    encoding: Encoding = None,
    on_error: OnError = "fail",
) -> None:
    """Print records as they are read, one JSON object a line."""
    from tfpipe.sources.scan import ReadOptions, Scan

    options = ReadOptions(format, source_field, target_field, target_list, encoding, on_error)
    for texts in Scan(paths, options, label=None).texts():
        print_json(texts)


@app.command()
def inspect(
    paths: Annotated[list[str], Argument(metavar="PATH...", help="Files, or a folder that `train` takes.")],
    source_field: SourceField = None,
    target_field: TargetField = None,
    target_list: TargetList = None,
    format: Format = None,
    encoding: Encoding = None,
    vocab: VocabFile = None,
    tokenizer: Tokenizer = None,
    preset: Preset = "small",
    vocab_size: Annotated[int | None, Option(metavar="N", help="Instead of the preset's.")] = None,
    max_enc_steps: Annotated[int | None, Option(metavar="N", help="Instead of the preset's.")] = None,
    max_dec_steps: Annotated[int | None, Option(metavar="N", help="Instead of the preset's.")] = None,
    batch_size: Annotated[int | None, Option(metavar="N", help="Instead of the preset's.")] = None,
    as_json: Json = False,
) -> None:
    """Show what training would make of some data: lengths, unknown words, padding and problems."""
    from tfpipe.cli.inspection import print_inspection
    from tfpipe.sources.scan import ReadOptions
    from tfpipe.training.inspection import InspectOptions, inspect

    read = ReadOptions(format, source_field, target_field, target_list, encoding, "skip")
    options = InspectOptions(
        read, preset, vocab, vocab_size, tokenizer, max_enc_steps, max_dec_steps, batch_size
    )
    inspection = inspect(paths, options)
    print_json(dataclasses.asdict(inspection)) if as_json else print_inspection(inspection)
    for warning in inspection.warnings:
        tell("Warning", warning, "yellow")


@app.command()
def train(
    data: Annotated[Path, Argument(help="A prepared folder, or one with train_*.bin, val_*.bin and vocab.")],
    out: Annotated[Path, Option(metavar="RUN", help="A new folder, or a run to resume.")],
    preset: Preset = "small",
    epochs: Annotated[int | None, Option(metavar="N", help="Stop after this many epochs.")] = None,
    steps: Annotated[int | None, Option(metavar="N", help="Stop after this many batches.")] = None,
    minutes: Annotated[float | None, Option(metavar="M", help="Stop after this long.")] = None,
    seed: Annotated[int, Option(metavar="N", help="Decides the order and the first weights.")] = 0,
    batching: Annotated[Literal["window", "bucket"], Option(help="window is the faster.")] = "window",
    checkpoint_every: Annotated[int, Option(metavar="N", help="The steps between checkpoints.")] = 200,
    service: Annotated[
        str | None, Option(metavar="ADDRESS", help="Have this tf.data service encode.")
    ] = None,
    on_error: OnError = "fail",
) -> None:
    """Train a pointer-generator, and keep the model that validates best.

    It stops at the first limit that it reaches. With none, it stops when validation no longer improves.
    The same command resumes a run that was interrupted, and a larger limit extends it.
    """
    from tfpipe.training.train import TrainOptions, train

    options = TrainOptions(preset, epochs, steps, minutes, seed, batching, checkpoint_every, service)
    corpus = tfpipe.load(data, on_error=on_error)
    outcome = train(corpus, out, options)
    name = "val_loss" if "val_loss" in outcome.metrics else "loss"
    print(
        f"Stopped at step {outcome.steps:,}. {out / 'model.keras'} is the model of epoch "
        f"{outcome.best_epoch}, with {name} {outcome.metrics[name]:.3f}."
    )
    print(f"Next: tfpipe {'evaluate' if 'test' in corpus else 'summarize'} {quote(str(out))}")


@app.command()
def profile(
    data: Annotated[Path, Argument(help="A folder that `train` takes.")],
    logdir: Annotated[Path, Option(metavar="DIR", help="Where to write the profile for TensorBoard.")],
    preset: Preset = "small",
    steps: Annotated[int, Option(metavar="N", min=1, help="The training steps to time.")] = 30,
    batching: Annotated[Literal["window", "bucket"], Option(help="As for `train`.")] = "window",
    as_json: Json = False,
) -> None:
    """Show where the time of a training step goes, and whether it waits for its input."""
    from tfpipe.profiling.diagnosis import diagnose
    from tfpipe.training.train import Training, TrainOptions

    logdir.mkdir(parents=True, exist_ok=True)
    training = Training(tfpipe.load(data), TrainOptions(preset, batching=batching))
    diagnosis = diagnose(
        training.model, training.loader, training.share(training.loader.dataset(0)), logdir, steps
    )
    if as_json:
        print_json(dataclasses.asdict(diagnosis))
    else:
        print_diagnosis(diagnosis)
        print(f"To see it, with the profile extra installed: tensorboard --logdir {quote(str(logdir))}")


@app.command()
def summarize(
    run: RunFolder,
    file: Annotated[
        str, Argument(help="One article a line, or a data file. By default standard input.")
    ] = "-",
    source_field: SourceField = None,
    format: Format = None,
    encoding: Encoding = None,
    on_error: OnError = "fail",
    tokens: Annotated[
        bool, Option("--tokens", help="Print the model's own tokens, not readable text.")
    ] = False,
) -> None:
    """Print one summary a line, in the order of the articles."""
    from tfpipe.sources import articles
    from tfpipe.sources.scan import ReadOptions

    options = ReadOptions(format, source_field, encoding=encoding, on_error=on_error)
    if file == "-" and options != ReadOptions(encoding=encoding):
        raise ConfigError(
            "--source-field, --format and --on-error need a FILE. Standard input is plain text."
        )
    predictor = tfpipe.Predictor.load(run, detokenize=not tokens)
    texts = articles.from_standard_input(encoding) if file == "-" else articles.from_files(file, options)
    typing = file == "-" and sys.stdin.isatty()
    if typing:
        print("Type one article a line. Ctrl-D ends.", file=sys.stderr)
    for group in ([text] for text in texts) if typing else [list(texts)]:
        for summary in predictor(group):
            print(printable(summary), flush=typing)


@app.command()
def evaluate(
    run: RunFolder,
    split: Annotated[str, Option(metavar="NAME", help="train, val or test.")] = "test",
    limit: Annotated[int | None, Option(metavar="N", min=1, help="Use the first N records only.")] = None,
    data: Annotated[
        Path | None, Option(metavar="DIR", help="By default what the run was trained on.")
    ] = None,
    on_error: OnError = "fail",
    as_json: Json = False,
) -> None:
    """Print the run's ROUGE F1, beside that of the articles' first sentences."""
    from tfpipe.runs.run import Run
    from tfpipe.training.evaluate import evaluate

    opened = Run.open(run)
    if data is None and not Path(opened.data).exists():
        raise ConfigError(f"{run} was trained on {opened.data}, which is gone.\nSay where it is with --data.")
    evaluation = evaluate(opened, tfpipe.load(data or opened.data, on_error=on_error)[split], limit)
    count = len(evaluation.records)
    if as_json:
        print_json({**evaluation.scores, "lead": evaluation.lead_scores, "split": split, "records": count})
    else:
        print(f"ROUGE F1 on {count:,} {split} records:")
        print_evaluation(evaluation, opened.lead_sentences)


@app.command()
def score(
    file: Annotated[str, Argument(help="Records that hold a reference and a prediction.")],
    reference_field: Annotated[str, Option(metavar="F", help="The field with the reference.")],
    prediction_field: Annotated[str, Option(metavar="F", help="The field with the summary to score.")],
    target_list: Annotated[
        Literal["sentences", "references"] | None, Option(help="What a list in the reference's field holds.")
    ] = None,
    format: Format = None,
    encoding: Encoding = None,
    on_error: OnError = "fail",
    as_json: Json = False,
) -> None:
    """Print the ROUGE F1 of anyone's output. For rougeLsum, line breaks or <s> marks end sentences."""
    from tfpipe.metrics.rouge import rouge
    from tfpipe.sources.fields import ALTERNATIVES, Field
    from tfpipe.sources.scan import ReadOptions, Scan
    from tfpipe.text.sentences import marked_sentences

    fields = [
        Field("reference", "--reference-field", reference_field, lists=target_list),
        Field("prediction", "--prediction-field", prediction_field),
    ]
    records = list(Scan(file, ReadOptions(format, encoding=encoding, on_error=on_error), fields).texts())
    references = [[record["reference"], *record.get(ALTERNATIVES, ())] for record in records]
    scores = rouge(
        [[*map(marked_sentences, texts)] for texts in references],
        [marked_sentences(record["prediction"]) for record in records],
    )
    if as_json:
        print_json({**scores, "records": len(records)})
    else:
        print(f"ROUGE F1 on {len(records):,} records:")
        print_scores({prediction_field: scores})
