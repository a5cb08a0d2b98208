"""The commands that train."""

import dataclasses
import tempfile
from pathlib import Path
from shlex import quote
from typing import Annotated, Any, Literal

from typer import Argument, Context, Option

from tfpipe import api
from tfpipe.cli.flags import (
    Json,
    OnError,
    with_settings,
)
from tfpipe.cli.output import print_diagnosis, print_json
from tfpipe.core.errors import ConfigError
from tfpipe.core.storage import local


def demo(
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Keep the data and the run in this folder.")
    ] = None,
    data_only: Annotated[
        bool, Option("--data-only", help="Only write the corpus into --out, as CSV, JSON Lines and TFRecord.")
    ] = False,
) -> None:
    """Prepare, train and summarise on a built-in corpus."""
    if data_only:
        if out is None:
            raise ConfigError("--data-only needs --out DIR.")
        from tfpipe.cli.demo_corpus import write_stories

        write_stories(out)
        print(f"Wrote {out / 'stories.csv'}, and the same stories in {out / 'jsonl'} and {out / 'shards'}.")
        return
    from tfpipe.cli.demo import demo

    if out is None:
        with tempfile.TemporaryDirectory(prefix="tfpipe-demo-") as folder:
            demo(Path(folder))
        print("To keep the model and try your own stories: tfpipe demo --out DIR")
    else:
        demo(out)
        print(f"To try your own stories, one a line: tfpipe summarize {quote(str(out / 'run'))}")


@with_settings(api.SETTINGS)
def train(
    context: Context,
    data: Annotated[
        str,
        Argument(help="Files to stream (a path or a URL, a folder, or a quoted glob), or a prepared folder."),
    ],
    out: Annotated[Path, Option(metavar="RUN", help="A new folder, or a run to resume.")],
    config: Annotated[
        Path | None, Option(metavar="FILE", help="YAML with any settings below, or a run.json. Flags win.")
    ] = None,
    on_error: OnError = "fail",
    new_order: Annotated[
        bool,
        Option("--new-order", help="If the run's batches cannot be given again, go on with a new pass."),
    ] = False,
    **settings: Any,
) -> None:
    """Train a model, and keep the one that validates best.

    It stops at the first limit that it reaches. With none, it stops when validation no longer improves.
    The same command resumes a run that was interrupted, and a larger limit extends it.
    """
    if context.args:
        raise ConfigError(
            f"{context.args[0]} is a path too many.\nPut a glob in quotes, as in 'shards/train-*'."
        )
    job = api.training_job(data, settings, config, on_error, local(out))
    job.check_paths(out)
    from tfpipe.training.train import train

    outcome = train(job, out, new_order)
    print(
        f"Stopped at step {outcome.steps:,}. {outcome.model} is the model of epoch "
        f"{outcome.best_epoch}, with {outcome.chosen_by} {outcome.value:.3f}."
    )
    use = "answer {} --question TEXT --support TEXT" if outcome.subject == "answers" else "summarize {}"
    print("Next: tfpipe", ("evaluate {}" if outcome.has_test_split else use).format(quote(str(out))))


@with_settings(
    [
        "batch_size",
        "max_enc_steps",
        "max_dec_steps",
        "hidden_dim",
        "vocab_size",
        "vocab",
        "tokenizer",
        "source_field",
        "target_field",
    ]
)
def profile(
    data: Annotated[str, Argument(help="Shards or a folder that `train` takes.")],
    logdir: Annotated[Path, Option(metavar="DIR", help="Where to write the profile for TensorBoard.")],
    preset: Annotated[Literal["small", "paper"] | None, Option(help="As for `train`.")] = None,
    steps: Annotated[int, Option(metavar="N", min=1, help="The training steps to time.")] = 30,
    batching: Annotated[Literal["window", "bucket"] | None, Option(help="As for `train`.")] = None,
    config: Annotated[Path | None, Option(metavar="FILE", help="As for `train`, without its limits.")] = None,
    as_json: Json = False,
    **settings: Any,
) -> None:
    """Show where the time of a training step goes, and whether it waits for its input."""
    job = api.training_job(data, settings | {"preset": preset, "batching": batching}, config)
    job.check_paths()
    (logdir := local(logdir)).mkdir(parents=True, exist_ok=True)
    from tfpipe.training.diagnosis import diagnose
    from tfpipe.training.train import Training

    training = Training(job)
    with training.loader.explaining_errors():
        diagnosis = diagnose(
            training.model, training.loader, training.batches(0), logdir, steps, training.recipe.length_flag
        )
    if as_json:
        print_json(dataclasses.asdict(diagnosis))
    else:
        print_diagnosis(diagnosis)
        print(f"To see it, with the profile extra installed: tensorboard --logdir {quote(str(logdir))}")
