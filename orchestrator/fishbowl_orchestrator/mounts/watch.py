"""A mount is live, so what was safe at the start may not stay so. This notices, a moment late."""

import asyncio
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from fishbowl_orchestrator.errors import UsageError
from fishbowl_orchestrator.mounts.hazards import Hazard, Hazards

SHORTEST_WAIT = 0.02
# A look at a large tree takes a while, so the wait grows to leave this share of a core to it.
SHARE = 0.2
# A file is made first and filled afterwards, so a folder that has changed is looked at for this long.
SETTLING_SECONDS = 1


class Watch:
    def __init__(self, hazards: Hazards) -> None:
        self._hazards = hazards
        self._folders: dict[Path, int | None] = {}
        self._unsettled: dict[Path, float] = {}
        self._covered: dict[Path, tuple[Hazard, int | None]] = {}
        self._held: list[int] = []
        # Files that are not there, and that this machine would obey if the sandbox made them.
        self.absent: list[Path] = []

    def survey(self, source: Path) -> Iterator[Hazard]:
        """What is in a mount now. Its folders are watched from here on."""
        self._enter(source)
        return self._hazards.below(source, self._enter)

    def cover(self, hazard: Hazard) -> None:
        """A cover falls off a file that is replaced from outside, as most editors do when they save."""
        # While the old file is open, its successor cannot be given the same inode number.
        with suppress(OSError):
            self._held.append(os.open(hazard.path, getattr(os, "O_PATH", os.O_NONBLOCK)))
        self._covered[hazard.path] = hazard, _stat(hazard.path, "st_ino")

    def close(self) -> None:
        while self._held:
            os.close(self._held.pop())

    async def run(self) -> None:
        while self._folders:
            began = time.monotonic()
            if news := await asyncio.to_thread(lambda: next(self.look(), None)):
                raise UsageError(f"The sandbox was stopped: {news}.")
            await asyncio.sleep(max(SHORTEST_WAIT, (time.monotonic() - began) / SHARE))

    def look(self) -> Iterator[str]:
        for path, (hazard, inode) in list(self._covered.items()):
            if (now := _stat(path, "st_ino")) is None and hazard.hide:
                del self._covered[path]
            elif now != inode:
                yield f"{path} was replaced, which uncovered it, and {hazard.why}"
        yield from (f"{path} was made, and git would obey it" for path in self.absent if os.path.lexists(path))
        for folder, seen in list(self._folders.items()):
            if (changed := _stat(folder, "st_ctime_ns")) != seen:
                self._folders[folder], self._unsettled[folder] = changed, time.monotonic() + SETTLING_SECONDS
        for folder, until in list(self._unsettled.items()):
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                for hazard in self._hazards.below(folder, self._enter_if_new):
                    if hazard.hide and hazard.path not in self._covered:
                        yield f"{hazard.path} appeared in a mount, and {hazard.why}"
            if time.monotonic() > until:
                del self._unsettled[folder]

    def _enter(self, folder: Path) -> bool:
        self._folders[folder] = _stat(folder, "st_ctime_ns")
        return True

    def _enter_if_new(self, folder: Path) -> bool:
        return folder not in self._folders and self._enter(folder)


def _stat(path: Path, field: str) -> int | None:
    try:
        return int(getattr(path.lstat(), field))
    except OSError:
        return None
