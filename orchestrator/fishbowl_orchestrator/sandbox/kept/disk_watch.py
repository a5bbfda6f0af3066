"""Notices when a kept sandbox has passed its limit on disk. A mounted folder has no quota, so this is a moment late.

Adding up a large tree takes seconds, but asking the disk how much of it is taken takes no time. So that is polled, and
the tree is added up whenever it has risen by enough to matter. Others write to that disk too, so a rise is not
blamed on the sandbox unless a part of its tree cannot be read.

A sandbox can hide bytes from any such sum, as in a file that it has deleted and holds open. So it is also stopped,
whoever is writing, when the disk itself is about to fill.
"""

import asyncio
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fishbowl_orchestrator.errors import UsageError
from fishbowl_orchestrator.events import Notice, Report
from fishbowl_orchestrator.process.concurrency import supervised, together
from fishbowl_orchestrator.sandbox.kept.record import Kept
from fishbowl_orchestrator.sandbox.kept.usage import LEAST_FILE_BYTES, measure
from fishbowl_orchestrator.text import shown, size

POLL_SECONDS = 0.05
# A deletion elsewhere can mask a rise on the disk, so the tree is also added up now and then.
SECONDS_BETWEEN_SUMS = 10
SHARE_OF_A_CORE = 0.02
# What a sandbox that starts over its limit may add, so that it can be tidied from inside.
ROOM_TO_TIDY = 16 * 2**20
LEAST_FREE = 2**30


def free_bytes(path: Path) -> int:
    """Returns the room on a disk: its free bytes, or what its free files stand for if that is less."""
    disk = os.statvfs(path)
    free = disk.f_bavail * disk.f_frsize
    # A filesystem with no fixed number of files reports none at all.
    return min(free, disk.f_favail * LEAST_FILE_BYTES) if disk.f_files else free


def taken_bytes(path: Path) -> int:
    """Returns how much of a disk is taken. It rises with each block that is written, and with each new file."""
    disk = os.statvfs(path)
    return (disk.f_blocks - disk.f_bfree) * disk.f_frsize + (disk.f_files - disk.f_ffree) * LEAST_FILE_BYTES


class DiskWatch:
    """Watches one folder. Make it before the sandbox starts, since it takes the first sum. That blocks."""

    def __init__(self, folder: Path, limit: int) -> None:
        self._folder = folder
        self._limit = limit
        self.used = measure(folder, open_closed=True).bytes
        self._most = limit if self.used <= limit else self.used + ROOM_TO_TIDY
        self._taken_at_sum = taken_bytes(folder)
        self._least_free = min(LEAST_FREE, free_bytes(folder) // 2)
        self._next_sum = time.monotonic() + SECONDS_BETWEEN_SUMS
        # How much of the disk was not this folder's, at the last sum that could read all of it.
        self._taken_by_others = self._taken_at_sum - self.used

    async def run(self) -> None:
        """Raises `UsageError` once the sandbox must be stopped."""
        await together([self._watch_limit(), self._watch_free_space()])

    async def _watch_free_space(self) -> None:
        while free_bytes(self._folder) >= self._least_free:
            await asyncio.sleep(POLL_SECONDS)
        raise UsageError(
            f"The sandbox was stopped: the disk that holds {shown(self._folder)} has under {size(self._least_free)} "
            "free. Make room on it."
        )

    async def _watch_limit(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            risen = taken_bytes(self._folder) - self._taken_at_sum
            is_due = self.used + risen > self._most or time.monotonic() > self._next_sum
            if is_due and (reason := await asyncio.to_thread(self._sum)):
                raise UsageError(f"The sandbox was stopped: {reason}")

    def _sum(self) -> str | None:
        """Adds up the tree, and returns the reason to stop the sandbox if there is one."""
        began = time.monotonic()
        self._taken_at_sum = taken_bytes(self._folder)
        usage = measure(self._folder)
        took = time.monotonic() - began
        self._next_sum = began + max(SECONDS_BETWEEN_SUMS, took / SHARE_OF_A_CORE)
        if usage.unread:
            self.used = max(usage.bytes, self._taken_at_sum - self._taken_by_others)
        else:
            self.used = usage.bytes
            self._taken_by_others = self._taken_at_sum - self.used
        if self.used <= self._most:
            return None
        held = f"holds {size(self.used)}"
        if usage.bytes <= self._most and usage.unread:
            held = f"may hold {size(self.used)}, since {shown(usage.unread)} cannot be read"
        return (
            f"it {held}, and its limit is {size(self._limit)}. Nothing was deleted. "
            "Start it again and delete files, or raise sandbox.kept_disk."
        )


@asynccontextmanager
async def watch_disk(kept: Kept | None, limit: int, report: Report) -> AsyncIterator[None]:
    """Cancels the body, and raises `UsageError`, if a kept sandbox passes the limit. Start the sandbox in the body."""
    if kept is None:
        yield
        return
    watch = await asyncio.to_thread(DiskWatch, kept.path, limit)
    if watch.used > limit:
        text = f"{kept.name} holds {size(watch.used)}, over its limit of {size(limit)} (sandbox.kept_disk)."
        report(Notice(f"{text} Delete some files: it is stopped if it grows by {size(ROOM_TO_TIDY)}.", warning=True))
    async with supervised(watch.run()):
        yield
