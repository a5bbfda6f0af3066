"""What all that starts a sandbox does around its work: settings, a log, the provider, and signals."""

import asyncio
import signal
import sqlite3
import threading
from collections.abc import Coroutine, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any, TypeVar

from fishbowl_orchestrator.errors import UsageError
from fishbowl_orchestrator.events import Event, Report
from fishbowl_orchestrator.log import log
from fishbowl_orchestrator.project import Project
from fishbowl_orchestrator.rig import Rig, Source, make_rig
from fishbowl_orchestrator.runs import begin_run
from fishbowl_orchestrator.settings.live import LiveSettings
from fishbowl_orchestrator.settings.load import Flags
from fishbowl_orchestrator.store.database import connect

T = TypeVar("T")
DEMO: Flags = {"provider": {"kind": "demo"}}


@contextmanager
def rigged(
    project: Project, command: str, flags: Flags, show: Report | None, cap: int | None = None
) -> Iterator[tuple[Rig, sqlite3.Connection]]:
    def report(event: Event) -> None:
        log(run, type(event).__name__.lower(), **vars(event))
        if show:
            show(event)

    settings = LiveSettings(project, flags, report)
    with ExitStack() as stack:
        db = stack.enter_context(closing(connect(project.state)))
        run = stack.enter_context(begin_run(project.state, command))
        if settings.initial.provider.kind == "demo":
            from fishbowl.demo.server import private_demo

            server = stack.enter_context(private_demo(settings.initial.evolution.seed))
            source = Source.demo_at(server.url, server.token or "")
        else:
            source = Source.configured(project, settings.initial)
        yield make_rig(run, db, settings, source, report, cap), db


def until_interrupted(work: Coroutine[Any, Any, T]) -> T:
    """SIGTERM and a closed terminal stop the work as Ctrl-C does: in order, and then with `KeyboardInterrupt`."""
    if asyncio._get_running_loop():
        work.close()
        raise UsageError("This call blocks. Inside an event loop, make it through asyncio.to_thread.")
    # Under nohup, SIGHUP stays ignored.
    stoppers = [signal.SIGINT, signal.SIGTERM, *[signal.SIGHUP] * (signal.getsignal(signal.SIGHUP) != signal.SIG_IGN)]
    in_main_thread = threading.current_thread() is threading.main_thread()
    handlers = {number: signal.getsignal(number) for number in stoppers if in_main_thread}

    async def main() -> T:
        task = asyncio.ensure_future(work)
        for number in handlers:
            asyncio.get_running_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
        return await task

    try:
        return asyncio.run(main())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler or signal.SIG_DFL)
