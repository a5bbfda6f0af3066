"""Time limits that count only time in which work was possible."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

UNITS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
TICK = 0.1
# A tick that took longer than this means that the machine slept or the process was stopped.
LONGEST_TICK = 2.0


def seconds(value: object) -> float:
    """A length of time as a person writes it."""
    if not (found := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?(s|min|m|h|d|)", str(value).strip().lower())):
        raise ValueError('it should be a time, such as "90s", "30m" or "2h"')
    return float(found[1]) * UNITS[found[2]]


def never() -> bool:
    return False


@asynccontextmanager
async def time_limit(limit: float, held: Callable[[], bool] = never) -> AsyncIterator[None]:
    """Like `asyncio.timeout`, but the clock stands still while `held()` is true and while the machine sleeps."""

    async def count(timeout: asyncio.Timeout) -> None:
        left = limit
        while left > 0:
            began = time.monotonic()
            await asyncio.sleep(min(TICK, left))
            if not held():
                left -= min(time.monotonic() - began, LONGEST_TICK)
        timeout.reschedule(0)

    async with asyncio.timeout(None) as timeout:
        counter = asyncio.create_task(count(timeout))
        try:
            yield
        finally:
            counter.cancel()
