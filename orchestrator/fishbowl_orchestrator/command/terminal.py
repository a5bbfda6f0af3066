"""Joins this process's streams, terminal and signals to a container's, as `docker run` does."""

import asyncio
import os
import select
import signal
import termios
import threading
import tty
from collections.abc import Coroutine, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

from fishbowl_orchestrator.sandbox.container import Container
from fishbowl_orchestrator.sandbox.interface import Process
from fishbowl_orchestrator.signals import handling
from fishbowl_orchestrator.tasks import together

FORWARDED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
CHUNK = 2**16


class OwnStreams:
    def __init__(self) -> None:
        # A terminal joins stdout and stderr, so the command gets one only if none of the three is redirected.
        self.terminal = all(map(os.isatty, (0, 1, 2)))

    async def join(self, container: Container, process: Process) -> int:
        with _signals(container, self.terminal), _raw(self.terminal):
            # A read of stdin cannot be cancelled, so its thread must not be waited for.
            threading.Thread(target=_feed, args=(process, asyncio.get_running_loop()), daemon=True).start()
            await together([_drain(process.stdout, 1, container), _drain(process.stderr, 2, container)])
            return await process.wait()


def _feed(process: Process, loop: asyncio.AbstractEventLoop) -> None:
    with suppress(RuntimeError, CancelledError):
        with suppress(OSError):
            while select.select([0], [], []) and (data := os.read(0, CHUNK)):
                asyncio.run_coroutine_threadsafe(process.write(data), loop).result()
        if not loop.is_closed():
            asyncio.run_coroutine_threadsafe(process.close_stdin(), loop)


async def _drain(stream: asyncio.StreamReader, descriptor: int, container: Container) -> None:
    def write(data: bytes) -> None:
        while data:
            select.select([], [descriptor], [])
            data = data[os.write(descriptor, data) :]

    while data := await stream.read(CHUNK):
        try:
            await asyncio.to_thread(write, data)
        except OSError:
            await container.signal(signal.SIGPIPE)


@contextmanager
def _signals(container: Container, terminal: bool) -> Iterator[None]:
    loop, sending = asyncio.get_running_loop(), set()

    def send(job: Coroutine[Any, Any, None]) -> None:
        sending.add(task := loop.create_task(job))
        task.add_done_callback(sending.discard)

    def resize(_: int = 0) -> None:
        send(container.resize(*termios.tcgetwinsize(1)))

    if terminal:
        resize()
    with (
        handling(FORWARDED, lambda number: send(container.signal(number))),
        handling([signal.SIGWINCH] if terminal else [], resize),
    ):
        yield


@contextmanager
def _raw(terminal: bool) -> Iterator[None]:
    if not terminal:
        yield
        return
    saved = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSADRAIN)
    try:
        yield
    finally:
        with suppress(termios.error):
            termios.tcsetattr(0, termios.TCSADRAIN, saved)
