"""Short commands on a long history, beside `python -c "import docker"`."""

import sys
from contextlib import closing

from benchmarks.pairs import in_turns, report, seconds
from fishbowl_orchestrator.store.database import connect
from support.cli import FISHBOWL, Folder

GENERATIONS, REAL = 10_000, 4


def lengthen(db):
    """Repeats the real generations, each with its votes and its calls."""
    for table, moved in (
        ("attempts", "id generation"),
        ("entries", "id generation attempt"),
        ("calls", "attempt generation"),
    ):
        columns = [row["name"] for row in db.execute(f"PRAGMA table_info({table})")]
        values = [f"{name} + ?1" if name in moved.split() else "NULL" if name == "id" else name for name in columns]
        copy = f"INSERT INTO {table} SELECT {', '.join(values)} FROM {table} WHERE generation BETWEEN 1 AND {REAL}"
        db.executemany(copy, [(shift,) for shift in range(REAL, GENERATIONS, REAL)])


def main(home):
    folder = Folder(home / "project").init()
    folder("up", "--generations", REAL)
    with closing(connect(folder.project.state)) as db, db:
        db.execute("BEGIN")
        lengthen(db)
    assert folder.status().generation == GENERATIONS
    for command in ("status", "history", "--help"):
        ours, theirs = [*FISHBOWL, command], [sys.executable, "-c", "import docker"]
        pairs = in_turns(lambda ours=ours: seconds(ours, cwd=folder.path), lambda theirs=theirs: seconds(theirs), 11)
        report(f"{command}, at {GENERATIONS:,} generations", pairs, "s", "at most 2")
