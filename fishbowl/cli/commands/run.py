"""Running any command in a sandbox."""

import os
from collections import Counter
from collections.abc import Iterable
from typing import Annotated

import typer

import fishbowl
from fishbowl.cli.output import complain, tell
from fishbowl_orchestrator.errors import FishbowlError
from fishbowl_orchestrator.events import Event, Notice
from fishbowl_orchestrator.money import dollars, from_usd
from fishbowl_orchestrator.text import one_line
from fishbowl_proxy.policy.rules import Request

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
    try:
        finished = fishbowl.run(
            command,
            allow=allow or (),
            mounts=mount or (),
            env=_variables(env or ()),
            image=image,
            budget_usd=budget,
            timeout=timeout,
            name=name,
            ask=ask,
            capture=False,
            on_event=_show,
        )
    except FishbowlError as error:
        complain(str(error))
        raise typer.Exit(OWN_FAULT) from None
    _summarise(finished)
    raise typer.Exit(finished.exit_code)


def _variables(typed: Iterable[str]) -> dict[str, str]:
    """A bare name takes this machine's value, if it has one."""
    parts = (text.partition("=") for text in typed)
    return {name: value if given else os.environ[name] for name, given, value in parts if given or name in os.environ}


def _show(event: Event) -> None:
    if isinstance(event, Notice):
        tell(("fishbowl: ", "yellow" if event.warning else "bright_black"), event.text)


def _summarise(finished: "fishbowl.Finished") -> None:
    cost = "at most " * any(one.estimated for one in finished.requests) + dollars(from_usd(finished.cost_usd))
    denials = Counter((_place(one), one.reason) for one in finished.requests if one.decision != "allow")
    requests, denied = len(finished.requests) + finished.omitted, denials.total() + finished.omitted
    _show(Notice(f"{requests:,} request{'s' * (requests != 1)}, {denied:,} denied, {cost}"))
    for (place, reason), count in denials.most_common(LISTED_DENIALS):
        _show(Notice(one_line(f"denied {place} ({count:,}): {reason}"), warning=True))
    if denied:
        _show(Notice("`fishbowl audit --denied` lists them all, and `fishbowl policy suggest` drafts rules."))


def _place(one: "fishbowl.Request") -> str:
    return Request(one.method, one.scheme or "https", one.host, one.port, one.path).authority
