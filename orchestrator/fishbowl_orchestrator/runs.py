"""A run is one fishbowl process at work. It holds a file lock, so others can tell whether it is still alive."""

import fcntl
import json
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path


@dataclass(frozen=True)
class Run:
    id: str
    state: Path

    def file(self, suffix: str) -> Path:
        """A file that lasts as long as the run."""
        return self.state / "runs" / f"{self.id}.{suffix}"

    def is_alive(self) -> bool:
        # A shared lock, so that two who ask at once do not take each other for the run.
        try:
            with self.file("lock").open() as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    def tidy(self) -> None:
        for path in self.file("lock").parent.glob(f"{self.id}.*"):
            path.unlink(missing_ok=True)


@dataclass(frozen=True)
class LiveRun:
    run: Run
    command: str
    pid: int
    since: float

    def __str__(self) -> str:
        since = datetime.fromtimestamp(self.since).astimezone()
        return f"`fishbowl {self.command}` (process {self.pid}, since {since:%Y-%m-%d %H:%M:%S})"


@contextmanager
def begin_run(state: Path, command: str) -> Iterator[Run]:
    """Ids sort by the time at which their runs began."""
    run = Run(f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(4)}", state)
    state.mkdir(mode=0o700, parents=True, exist_ok=True)
    (state / "runs").mkdir(exist_ok=True)
    for other in _runs(state):
        if not other.is_alive():
            other.tidy()
    with run.file("new").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        json.dump({"command": command, "pid": os.getpid(), "since": time.time()}, lock)
        lock.flush()
        # Others first see it already locked and whole.
        run.file("new").rename(run.file("lock"))
        try:
            yield run
        finally:
            run.tidy()


def live_runs(state: Path, command: str | None = None) -> list[LiveRun]:
    found = []
    for run in filter(Run.is_alive, _runs(state)):
        with suppress(FileNotFoundError):
            found.append(LiveRun(run, **json.loads(run.file("lock").read_text())))
    return [live for live in found if command in (None, live.command)]


def _runs(state: Path) -> list[Run]:
    return [Run(path.stem, state) for path in sorted(state.glob("runs/*.lock"))]
