"""The entry point: gathers the commands, and turns each known fault into a message and an exit code."""

import sqlite3
import sys

import typer

from fishbowl.cli.commands import (
    archive,
    assistant,
    audit,
    compare,
    dashboard,
    evolve,
    history,
    inheritance,
    machine,
    policy,
    project,
    run,
    status,
)
from fishbowl.cli.output import complain
from fishbowl_orchestrator.errors import Exit, FishbowlError

app = typer.Typer(
    help="Run an untrusted, self-evolving AI agent in a sandbox whose only way out is a filtering gateway.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for topic in (
    project,
    evolve,
    assistant,
    status,
    history,
    archive,
    inheritance,
    compare,
    run,
    policy,
    audit,
    dashboard,
    machine,
):
    app.add_typer(topic.commands)


def main() -> None:
    try:
        app(prog_name="fishbowl")
    except FishbowlError as error:
        complain(str(error))
        sys.exit(error.exit_code)
    except sqlite3.DatabaseError as error:
        complain(f"state.db cannot be used: {error}. What was committed to it is intact unless it says `malformed`.")
        sys.exit(Exit.USAGE)
    except OSError as error:
        complain(f"{error.filename or 'A file'} cannot be used: {error.strerror or error}.")
        sys.exit(Exit.USAGE)
