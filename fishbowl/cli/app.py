"""The entry point: gathers the commands, and turns each known fault into a message and an exit code."""

import importlib
import pkgutil
import sys

import typer

from fishbowl.cli import commands
from fishbowl.cli.output import complain
from fishbowl_orchestrator.errors import FishbowlError

app = typer.Typer(
    help="Run an untrusted, self-evolving AI agent in a sandbox whose only way out is a filtering gateway.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in pkgutil.iter_modules(commands.__path__):
    app.add_typer(importlib.import_module(f"{commands.__name__}.{module.name}").commands)


def main() -> None:
    try:
        app(prog_name="fishbowl")
    except FishbowlError as error:
        complain(str(error))
        sys.exit(error.exit_code)
