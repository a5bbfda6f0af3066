"""A run is one fishbowl process at work. It holds a file lock, so others can tell whether it is still alive."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout


@dataclass(frozen=True)
class Run:
    id: str
    state: Path

    @property
    def lock_file(self) -> Path:
        return self.state / "runs" / f"{self.id}.lock"

    def is_alive(self) -> bool:
        if not self.lock_file.exists():
            return False
        try:
            with FileLock(self.lock_file, blocking=False):
                self.lock_file.unlink(missing_ok=True)
        except Timeout:
            return True
        return False


@contextmanager
def begin_run(state: Path) -> Iterator[Run]:
    """Ids sort by the time at which their runs began."""
    run = Run(f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(4)}", state)
    run.lock_file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(run.lock_file, thread_local=False):
        try:
            yield run
        finally:
            run.lock_file.unlink(missing_ok=True)
