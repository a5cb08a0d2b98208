"""The `tfpipe` command, and those under it."""

from typing import Annotated

import typer
from typer import Option

import tfpipe
from tfpipe.cli import service
from tfpipe.cli.bench import bench
from tfpipe.cli.data_commands import cache, cat, inspect, prepare, upgrade
from tfpipe.cli.flags import DropsNoRepeat, TakesPathLists
from tfpipe.cli.run_commands import answer, export, serve
from tfpipe.cli.scoring_commands import evaluate, score
from tfpipe.cli.summarize import summarize
from tfpipe.cli.training_commands import demo, profile, train

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)

app.command(cls=DropsNoRepeat)(demo)
app.command(cls=TakesPathLists, context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(
    prepare
)
for _command in (upgrade, cat, inspect):
    app.command(cls=DropsNoRepeat)(_command)
app.command(cls=DropsNoRepeat, context_settings={"allow_extra_args": True})(train)
for _other in (profile, bench, summarize, answer, evaluate, score, serve, export, cache):
    app.command(cls=DropsNoRepeat)(_other)
app.add_typer(service.app, name="service")


@app.callback(invoke_without_command=True)
def _root(version: Annotated[bool, Option("--version", help="Print the version.")] = False) -> None:
    """Train a summariser that copies unknown words: prepare, train, summarize. Or try demo."""
    if version:
        print(f"tfpipe {tfpipe.__version__}")
        raise typer.Exit
