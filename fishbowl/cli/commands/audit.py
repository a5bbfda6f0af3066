"""Reading and checking the audit log."""

import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from fishbowl.cli.output import AsJson, say, say_json, tell
from fishbowl.cli.traffic import line_fields, say_lines
from fishbowl.demo import NOTE
from fishbowl_orchestrator import control
from fishbowl_orchestrator.audit import verify as chains
from fishbowl_orchestrator.audit.traffic import read_traffic
from fishbowl_orchestrator.clock import seconds
from fishbowl_orchestrator.errors import Exit, UsageError
from fishbowl_orchestrator.project import Project
from fishbowl_proxy.audit import RequestRecord
from fishbowl_proxy.policy.hosts import BadHost, normal_host

commands = typer.Typer()
audit = typer.Typer(invoke_without_command=True)
commands.add_typer(audit, name="audit")


@audit.callback()
def requests(
    context: typer.Context,
    host: Annotated[str | None, typer.Option(help="Only requests to this host.")] = None,
    denied: Annotated[bool, typer.Option("--denied", help="Only requests that were denied.")] = False,
    since: Annotated[str | None, typer.Option(help="An age such as 2h, or a time such as 2027-01-31 09:00.")] = None,
    generation: Annotated[int | None, typer.Option(help="Only this generation's requests.")] = None,
    as_json: AsJson = False,
) -> None:
    """List every request that a sandbox or a verifier made."""
    if context.invoked_subcommand:
        return
    state, earliest = Project.find(Path.cwd()).state, _moment(since) if since else 0
    try:
        name = host and normal_host(host)
    except BadHost as error:
        raise UsageError(f"--host: {error}.") from None

    def wanted(request: RequestRecord) -> bool:
        chosen = name in (None, request.host) and generation in (None, request.generation)
        return chosen and request.time >= earliest and not (denied and request.decision == "allow")

    traffic = read_traffic(state, wanted)
    if as_json:
        for line in traffic.lines:
            say_json(line_fields(line))
    elif traffic.lines:
        say_lines(traffic.lines)
        if control.status(state).demo:
            tell((NOTE, "magenta"))
    else:
        tell("No request matches.")
    if traffic.omitted:
        tell((f"{traffic.omitted:,} more denials, in floods, were counted but not recorded.", "yellow"))
    for place in traffic.unreadable:
        tell((f"{place} cannot be read. See `fishbowl audit verify`.", "yellow"))


@audit.command()
def verify(as_json: AsJson = False) -> None:
    """Check that no record was changed, removed or moved. Prints each chain's head, to be stored elsewhere."""
    found = chains.verify(Project.find(Path.cwd()).state)
    for chain in found:
        if as_json:
            say_json({"ok": chain.fault is None, **vars(chain)})
        elif chain.fault:
            say(("BROKEN ", "red"), f"{chain.run}: {chain.fault}")
        else:
            torn = " (a crash cut its last line short)" * chain.torn
            say(("ok     ", "green"), f"{chain.run}: {chain.records:,} records, head {chain.head}{torn}")
    if not found:
        tell("There is no audit log here.")
    raise typer.Exit(Exit.NO if any(chain.fault for chain in found) else Exit.DONE)


def _moment(text: str) -> float:
    with suppress(ValueError):
        return datetime.fromisoformat(text).timestamp()
    with suppress(ValueError):
        return time.time() - seconds(text)
    raise UsageError(f"--since: {text!r} is neither an age such as 2h nor a time such as 2027-01-31 09:00.")
