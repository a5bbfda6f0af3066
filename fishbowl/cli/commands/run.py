"""Running any command in a sandbox."""

import math
import re
import secrets
import sqlite3
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from fishbowl.cli.output import complain, tell
from fishbowl.demo import NOTE
from fishbowl_orchestrator.audit.traffic import Traffic, read_traffic
from fishbowl_orchestrator.errors import FishbowlError, UsageError
from fishbowl_orchestrator.events import Event, Notice
from fishbowl_orchestrator.money import dollars, from_usd
from fishbowl_orchestrator.presets import check_rule
from fishbowl_orchestrator.project import Project
from fishbowl_orchestrator.text import one_line
from fishbowl_proxy.policy.rules import BadRule

commands = typer.Typer()
OWN_FAULT = 125
LISTED_DENIALS = 10


@commands.command(context_settings={"allow_interspersed_args": False})
def run(
    command: Annotated[list[str], typer.Argument(metavar="-- CMD...")],
    image: Annotated[str | None, typer.Option(help="Any Linux image. The default has python3 and coreutils.")] = None,
    allow: Annotated[list[str] | None, typer.Option(metavar="RULE", help="Add an allow rule for this run.")] = None,
    mount: Annotated[list[str] | None, typer.Option(metavar="PATH[:DEST][:rw]", help="Read-only unless :rw.")] = None,
    env: Annotated[list[str] | None, typer.Option(metavar="K[=V]", help="Set a variable, or pass one on.")] = None,
    budget: Annotated[float | None, typer.Option(metavar="USD", help="Stop the command at this spend.")] = None,
    ask: Annotated[bool, typer.Option("--ask", help="Hold an unlisted request for `approve` or `deny`.")] = False,
    timeout: Annotated[str | None, typer.Option(help="A time limit such as 90s or 8h.")] = None,
    name: Annotated[str | None, typer.Option(help="The sandbox's name in the audit log.")] = None,
) -> None:
    """Run a command in a sandbox. Exits with its code; 124 at the time limit, 6 at the budget, 125 for our fault."""
    from fishbowl.cli.session import rigged, until_interrupted
    from fishbowl_orchestrator.command.job import Job
    from fishbowl_orchestrator.command.run import run_command

    flags = {"sandbox": {key: value for key, value in {"image": image, "timeout": timeout}.items() if value}}
    try:
        job = Job(command, _name(name), [check_rule(rule) for rule in allow or ()], mount or (), env or (), ask)
        project = Project.find(Path.cwd())
        with rigged(project, "run", flags, _show, _cap(budget)) as (rig, db):
            code = until_interrupted(run_command(rig, db, job))
    except (FishbowlError, BadRule, OSError, sqlite3.DatabaseError) as error:
        complain(str(error))
        raise typer.Exit(OWN_FAULT) from None
    _summarise(read_traffic(project.state, run=rig.run.id), demo=rig.source.demo)
    raise typer.Exit(code)


def _name(name: str | None) -> str:
    if name is not None and (name == "host" or not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}", name)):
        raise UsageError("--name takes up to 63 letters, digits, dots, dashes and underscores, and not `host`.")
    return name or f"run-{secrets.token_hex(3)}"


def _cap(budget: float | None) -> int | None:
    if budget is not None and not (math.isfinite(budget) and budget >= 0):
        raise UsageError("--budget takes dollars, such as 2.50.")
    return None if budget is None else from_usd(budget)


def _show(event: Event) -> None:
    if isinstance(event, Notice):
        tell(("fishbowl: ", "yellow" if event.warning else "bright_black"), event.text)


def _summarise(traffic: Traffic, *, demo: bool) -> None:
    results = [line.result for line in traffic.lines if line.result]
    cost = "at most " * any(result.estimated for result in results) + dollars(sum(r.cost or 0 for r in results))
    denials = Counter((line.asked.authority, line.request.reason) for line in traffic.lines if line.denied)
    requests, denied = len(traffic.lines) + traffic.omitted, denials.total() + traffic.omitted
    _show(Notice(f"{requests:,} request{'s' * (requests != 1)}, {denied:,} denied, {cost}"))
    for (place, reason), count in denials.most_common(LISTED_DENIALS):
        _show(Notice(one_line(f"denied {place} ({count:,}): {reason}"), warning=True))
    if denied:
        _show(Notice("`fishbowl audit --denied` lists them all, and `fishbowl policy suggest` drafts rules."))
    if demo and any(result.cost for result in results):
        _show(Notice(NOTE))
