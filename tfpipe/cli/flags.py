"""The flags that several commands share."""

import inspect
import typing
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from tfpipe import api
from tfpipe.cli.output import tell
from tfpipe.core.errors import ConfigError
from tfpipe.training.settings import Settings

RunFolder = Annotated[
    Path,
    Argument(metavar="RUN", help="The folder that `tfpipe train` wrote, or a pretrained model as hf:NAME."),
]
DataPaths = Annotated[list[str], Argument(metavar="PATH...", help="Files, globs or folders.")]
SourceField = Annotated[
    str | None, Option(metavar="F", help="The article's field or column number. Usual names are found.")
]
TargetField = Annotated[
    list[str] | None, Option(metavar="F", help="The same for the summary. Repeat it for more references.")
]
TargetList = Annotated[
    Literal["sentences", "references"] | None, Option(help="What a list in the summary's field holds.")
]
Keep = Annotated[list[str] | None, Option(metavar="F", help="A field that goes along. Repeat it for more.")]
WeightField = Annotated[
    str | None, Option(metavar="F", help="The field with each record's weight in the loss.")
]
Format = Annotated[
    Literal["csv", "tsv", "jsonl", "json", "xlsx", "parquet", "arrow", "story", "tfrecord", "bin", "text"]
    | None,
    Option(help="By default each file's content tells."),
]
Encoding = Annotated[str | None, Option(metavar="NAME", help="By default UTF-8, UTF-16 or Windows-1252.")]
VocabFile = Annotated[Path | None, Option(metavar="FILE", help="Use this file's first words.")]
Tokenizer = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="words, whitespace, chars, wordpiece:FILE or sentencepiece:FILE. "
        "By default whitespace for text that is already tokenised, and otherwise words. "
        "For a language model also bytes, a tokenizer.json or hf:NAME.",
    ),
]
EodId = Annotated[int | None, Option(metavar="N", help="The id that ends a document, if no tokenizer says.")]
Preset = Annotated[Literal["small", "paper"], Option(help="small suits a laptop's CPU.")]
OnError = Annotated[Literal["fail", "skip"], Option(help="Stop at a bad record, or count it and go on.")]
OpenToNetwork = Annotated[
    bool,
    Option("--open-to-network", help="Start servers that run code for anyone who can reach this machine."),
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]


class DropsNoRepeat(typer.core.TyperCommand):
    """Click takes the last of a repeated flag in silence. For a number that is a usual way to override."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        values, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter[Any](given).items():
            if times > 1 and not (option.multiple or option.is_flag):
                repeat, last = f"{option.opts[0]} is given {times} times", values[option.name]
                if option.metavar not in ("N", "X", "S"):
                    raise ConfigError(f"{repeat}, and takes one value.\nGive it once.")
                tell("Warning", f"{repeat}. The last, {last}, is used.", "yellow")
        return super().parse_args(ctx, args)


class TakesPathLists(DropsNoRepeat):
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


def with_settings(names: Iterable[str]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command a flag for each of these settings, in the place of its `**settings`."""

    def parameter(name: str) -> inspect.Parameter:
        field = api.SETTINGS[name]
        kind: Any = typing.get_args(field.type)[0]
        kind = kind.__origin__ if typing.get_origin(kind) is Annotated else kind
        help = field.metadata["help"]
        if name == "model":
            help = f"hf:NAME, a pretrained model's folder, or one of {', '.join(api.MODELS)}. {help}"
        if not hasattr(Settings, name):
            help += (
                f" [{', '.join(each.model_kind for each in api.TRAINERS if hasattr(each.settings, name))}]"
            )
        option = Option(metavar={int: "N", float: "X", str: "TEXT"}.get(kind), help=help)
        annotation = Annotated[kind | None, option]
        return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)

    def decorate(command: Any) -> Callable[..., None]:
        *own, _ = inspect.signature(command).parameters.values()
        parameters = [*own, *map(parameter, names)]
        command.__signature__ = inspect.Signature(parameters)
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate


with_decoding_settings = with_settings(
    [name for name, field in api.SETTINGS.items() if field.metadata["kind"] == "decoding"]
)
