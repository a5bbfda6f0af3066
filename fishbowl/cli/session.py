"""What `up`, `run` and `doctor` do around their work: settings, a log, the provider, and signals."""

import asyncio
import signal
import sqlite3
from collections.abc import Awaitable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TypeVar

import structlog
import typer

from fishbowl_orchestrator.errors import Exit
from fishbowl_orchestrator.events import Event, Report
from fishbowl_orchestrator.project import Project
from fishbowl_orchestrator.rig import Rig, Source, make_rig
from fishbowl_orchestrator.runs import begin_run
from fishbowl_orchestrator.settings.live import LiveSettings
from fishbowl_orchestrator.settings.load import Flags
from fishbowl_orchestrator.store.database import connect

T = TypeVar("T")
LOG_NAME = "events.log"
LOG_BYTES = 32 * 2**20


@contextmanager
def rigged(
    project: Project, command: str, flags: Flags, show: Report, cap: int | None = None
) -> Iterator[tuple[Rig, sqlite3.Connection]]:
    def report(event: Event) -> None:
        structlog.get_logger().info(type(event).__name__.lower(), **vars(event))
        show(event)

    settings = LiveSettings(project, flags, report)
    with ExitStack() as stack:
        db = stack.enter_context(closing(connect(project.state)))
        run = stack.enter_context(begin_run(project.state, command))
        stack.enter_context(_log(project, run.id))
        if settings.initial.provider.kind == "demo":
            from fishbowl.demo.server import private_demo

            server = stack.enter_context(private_demo(settings.initial.evolution.seed))
            source = Source.demo_at(server.url, server.token or "")
        else:
            source = Source.configured(project, settings.initial)
        yield make_rig(run, db, settings, source, report, cap), db


@contextmanager
def _log(project: Project, run: str) -> Iterator[None]:
    path = project.state / LOG_NAME
    if path.exists() and path.stat().st_size > LOG_BYTES:
        path.replace(path.with_suffix(".old"))
    with path.open("a") as file:
        stamp = structlog.processors.TimeStamper("iso")
        structlog.configure(
            processors=[stamp, lambda _, __, event: {"run": run, **event}, structlog.processors.JSONRenderer()],
            logger_factory=structlog.WriteLoggerFactory(file),
        )
        yield


def until_interrupted(work: Awaitable[T]) -> T:
    """SIGTERM and a closed terminal stop the work as Ctrl-C does: in order, and with exit code 130."""

    async def main() -> T:
        task = asyncio.ensure_future(work)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            # Under nohup, SIGHUP stays ignored.
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                asyncio.get_running_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
        return await task

    try:
        return asyncio.run(main())
    except asyncio.CancelledError:
        raise typer.Exit(Exit.INTERRUPTED) from None
