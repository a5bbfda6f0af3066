"""Time limits that count only time in which work was possible."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

TICK = 0.1
# A tick that took longer than this means that the machine slept or the process was stopped.
LONGEST_TICK = 2.0


def never() -> bool:
    return False


@asynccontextmanager
async def time_limit(seconds: float, held: Callable[[], bool] = never) -> AsyncIterator[None]:
    """Like `asyncio.timeout`, but the clock stands still while `held()` is true and while the machine sleeps."""

    async def count(timeout: asyncio.Timeout) -> None:
        left = seconds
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
