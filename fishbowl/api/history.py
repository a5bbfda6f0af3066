"""Reading a project's history."""

from contextlib import closing
from pathlib import Path

from fishbowl_orchestrator.project import Project
from fishbowl_orchestrator.store.database import connect
from fishbowl_orchestrator.store.history import History
from fishbowl_orchestrator.store.records import Entry

__all__ = ["Entry", "history"]


def history(folder: str | Path = ".") -> list[Entry]:
    """The seed, each generation, and every edit and rollback, oldest first. It can be read while a run goes on."""
    with closing(connect(Project.find(Path(folder)).state)) as db:
        return list(History(db))
