"""A running gateway, as the host sees it: doors to open, calls to pay for, and questions to answer."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import aclosing, asynccontextmanager, closing, suppress
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from fishbowl_orchestrator.errors import UsageError
from fishbowl_orchestrator.gateway.link import GatewayLost, Link
from fishbowl_orchestrator.gateway.route import Route
from fishbowl_orchestrator.runs import Run
from fishbowl_orchestrator.sandbox.container import Container
from fishbowl_orchestrator.sandbox.engine import Engine
from fishbowl_orchestrator.tasks import supervised
from fishbowl_proxy import protocol
from fishbowl_proxy.protocol import Access, Caller, Grant, Question, Refusal, Reserve, Ruling, Settle

Ask = Callable[[Question], Awaitable[Ruling]]


class Attendant(Protocol):
    """Whoever pays for model calls."""

    async def reserve(self, request: Reserve) -> Grant | Refusal:
        """May wait, and may be cancelled while it does."""

    def settle(self, bill: Settle) -> None: ...


@dataclass(frozen=True)
class Door:
    volume: str
    # Replaces what the door opens. When it returns, the new rules are live.
    amend: Callable[[Access], Awaitable[None]]


async def nobody(question: Question) -> Ruling:
    return Ruling(question.id, False, "there is nobody to ask")


class Gateway:
    def __init__(self, link: Link, container: Container, volumes: Sequence[str]) -> None:
        self.link, self.container, self.volumes = link, container, volumes
        self._free: asyncio.Queue[int] = asyncio.Queue()
        for index in range(len(volumes)):
            self._free.put_nowait(index)

    @asynccontextmanager
    async def door(self, caller: Caller, access: Access) -> AsyncIterator[Door]:
        """Destroy the door's sandbox before leaving, since the volume goes to another. Its calls are then settled."""
        index = await self._free.get()

        async def amend(access: Access) -> None:
            await self.order(partial(protocol.Amend, door=index, access=access))

        try:
            await self.order(partial(protocol.Open, door=index, caller=caller, access=access))
            yield Door(self.volumes[index], amend)
        finally:
            with suppress(GatewayLost):
                await self.order(partial(protocol.Close, door=index))
            self._free.put_nowait(index)

    async def order(self, order: Callable[[int], protocol.FromHost]) -> None:
        done = await self.link.ask(order)
        if isinstance(done, protocol.Done) and done.error:
            raise UsageError(done.error)


@asynccontextmanager
async def open_gateway(
    engine: Engine, run: Run, route: Route, attendant: Attendant, *, doors: int, ask: Ask = nobody
) -> AsyncIterator[Gateway]:
    """If the gateway dies, or the attendant raises, the body is cancelled and that error is raised in its place."""
    audit = run.state / "audit"
    audit.mkdir(mode=0o700, exist_ok=True)
    started = await engine.start_gateway(doors=doors, audit=audit)
    link = Link(started.process, run)
    gateway = Gateway(link, started.container, started.doors)
    way_out = route.provider, route.extra_ca, route.proxy, route.no_proxy, started.host_alias
    with closing(started.process):
        async with supervised(_attend(link, attendant, ask)):
            # It is not waited for. Later orders queue behind this one, and other work goes on while it loads.
            await link.send(protocol.Start(0, run.id, *way_out, route.capture))
            yield gateway


async def _attend(link: Link, attendant: Attendant, ask: Ask) -> None:
    pending: dict[int, asyncio.Task[None]] = {}

    async def answer(message: Reserve | Question) -> None:
        reply = await (attendant.reserve(message) if isinstance(message, Reserve) else ask(message))
        # From here it cannot be withdrawn: the gateway settles a grant that it no longer wants.
        del pending[message.id]
        await link.send(reply)

    async with asyncio.TaskGroup() as tasks, aclosing(link.messages()) as messages:
        async for message in messages:
            match message:
                case Reserve() | Question():
                    pending[message.id] = tasks.create_task(answer(message))
                case protocol.Withdraw() if message.id in pending:
                    pending.pop(message.id).cancel()
                case Settle():
                    attendant.settle(message)
