"""The commands that answer with a run, export it or serve it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import tfpipe
from tfpipe import api
from tfpipe.cli.flags import (
    Json,
    RunFolder,
    with_decoding_settings,
)
from tfpipe.cli.output import print_json
from tfpipe.core.errors import ConfigError, import_extra
from tfpipe.core.progress import console, printable
from tfpipe.core.storage import local, require_unused
from tfpipe.training.run import Run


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
    open_run(run, "answers", {})
    answerer: Any = tfpipe.Predictor.load(run)
    (answers,) = answerer.n_best([{"question": question, "support": support, "candidates": candidate}], top_k)
    tell_device("Answered")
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
def export(
    run: RunFolder, out: Annotated[Path, Option(metavar="DIR", help="A new folder.")], **decoding: Any
) -> None:
    """Write a SavedModel from `text` to `summary` and `truncated`, with its tokenizer and search inside."""
    refuse_pretrained(
        run, "export", "Use `tfpipe serve`, or open the run's folder `model` with transformers."
    )
    _, chosen = open_run(run, "summaries", decoding)
    require_unused(local(out))
    os.environ["KERAS_BACKEND"] = "tensorflow"  # A run from any backend opens on it.
    import tensorflow as tf

    if tf.config.list_physical_devices("GPU"):  # Without one, the graph gets the CPU's faster LSTM.
        tf.config.set_visible_devices([], "GPU")
    tfpipe.Predictor.load(run, **chosen).export(out)
    print("To use it, import tensorflow as tf and tensorflow_text. Then:")
    print(
        f'tf.saved_model.load({str(out)!r}).signatures["serving_default"](text=tf.constant(["..."]))["summary"]'
    )


@with_decoding_settings
def serve(
    run: RunFolder,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="0.0.0.0 lets anyone who can reach this machine use the model.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 takes any free one.")] = 8000,
    **decoding: Any,
) -> None:
    """Summarise over HTTP: POST /summarize with {"articles": [...]}, and GET /health."""
    _, chosen = open_run(run, "summaries", decoding)
    for module in ("starlette", "uvicorn"):
        import_extra(module, "serve", "tfpipe serve")
    from tfpipe.serving.server import Server

    with Server(host, port) as server:
        console.print(f"Listening on {server.url}. Loading the model.")
        predictor = tfpipe.Predictor.load(run, **chosen)
        tell_device("Summarising")
        server.run(predictor.records)


def open_run(folder: Path, subject: str, decoding: Mapping[str, Any]) -> tuple[Run, dict[str, Any]]:
    """Checks a run and the decoding flags, before TensorFlow is loaded."""
    if (own := api.open_run(folder)[0].subject) != subject:
        command = "summarize" if own == "summaries" else "answer"
        raise ConfigError(f"The model of {folder} gives {own}, not {subject}.\nUse `tfpipe {command}`.")
    return api.open_to_predict(folder, decoding)[1:]


def refuse_pretrained(folder: Path, wish: str, fix: str) -> None:
    if api.open_run(folder)[0] is api.FINE_TUNING:
        raise ConfigError(f"{wish} is not for a pretrained model.\n{fix}")


def tell_device(doing: str) -> None:
    from tfpipe.training.devices import one_device, warn_of_unused_gpu

    warn_of_unused_gpu()
    console.print(f"{doing} on {one_device()}.")
