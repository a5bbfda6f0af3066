"""What all that starts a sandbox does around its work: settings, a log and the provider."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from fishbowl_orchestrator.event_log import log
from fishbowl_orchestrator.events import Event, Report
from fishbowl_orchestrator.project import Project
from fishbowl_orchestrator.rig import Rig, Source, make_rig
from fishbowl_orchestrator.runs import begin_run
from fishbowl_orchestrator.settings.live import LiveSettings
from fishbowl_orchestrator.settings.load import Flags
from fishbowl_orchestrator.store.database import connect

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
