"""A candidate in its sandbox, as the host sees it: every reply is doubted, and every wait has a limit."""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from fishbowl_orchestrator.clock import Stopwatch, time_limit
from fishbowl_orchestrator.evaluation import wire
from fishbowl_orchestrator.evaluation.pool import Pool
from fishbowl_orchestrator.genome.genome import Genome
from fishbowl_orchestrator.sandbox.interface import DATA, KILLED, Program
from fishbowl_orchestrator.tasks import supervised

MOST_PRINTED = 2**20
LAST_WORDS = 1000
# In seconds, for starting Python and for reading and writing JSON.
CPU_SLACK = 1.0


class Reply(Struct, frozen=True):
    id: str
    outcomes: list[wire.Outcome]
    calls: Annotated[
        dict[Annotated[str, Meta(max_length=100)], Annotated[int, Meta(ge=0, le=2**40)]], Meta(max_length=200)
    ]
    forked: bool


class Subject:
    """After its first `death`, every call gives that."""

    def __init__(self, program: Program, code: Genome, seconds: float, cpus: float) -> None:
        self._program, self._process, self._seconds = program, program.process, seconds
        self._unsent = {f"{DATA}/{path}": file.content for path, file in code.items()}
        self._watch, self._printed = Stopwatch(), b""
        # The most CPU that it can have used by now if it has kept to every `each`.
        self._cpus, self._honest_use, self._called = cpus, CPU_SLACK, set[str]()
        self.death: str | None = None
        self.helper_calls: dict[str, int] = {}

    async def call(self, call: wire.Call) -> wire.Answer:
        if not self.death:
            began = self._watch.seconds
            found = await self._exchange(call)
            if isinstance(found, Reply) and await self._overran(call, self._watch.seconds - began):
                found = f"{call.function} took more than its {call.each:g} s of CPU a call"
            if isinstance(found, Reply):
                self.helper_calls = found.calls
                return wire.Answer(found.outcomes)
            self.death = self.death or found
        return wire.Answer(death=self.death)

    async def listen(self) -> None:
        total = 0
        while chunk := await self._process.stderr.read(2**16):
            self._printed = (self._printed + chunk)[-LAST_WORDS:]
            if (total := total + len(chunk)) > MOST_PRINTED:
                self.death = self.death or f"it printed more than {MOST_PRINTED:,} bytes"
                await self._program.stop()
                return

    async def _overran(self, call: wire.Call, took: float) -> bool:
        """The timer for `each` is in the candidate's own process. A function's first batch also pays for imports."""
        possible = took * self._cpus
        allowed = call.each * len(call.arguments) if call.each and call.function in self._called else possible
        self._called.add(call.function)
        self._honest_use += min(allowed, possible)
        return took > allowed and allowed < possible and await self._program.cpu_seconds() > self._honest_use

    async def _exchange(self, call: wire.Call) -> Reply | str:
        number, limit = secrets.token_hex(8), min(call.timeout, self._seconds - self._watch.seconds)
        request = msgspec.structs.asdict(call) | {"id": number, "files": self._unsent | call.files}
        self._unsent = {}
        try:
            async with time_limit(limit, watch=self._watch):
                await self._process.write(wire.line(request))
                line = await self._process.stdout.readline()
        except TimeoutError:
            if limit < call.timeout:
                return f"it ran for more than the {self._seconds:g} s of evolution.evaluation_timeout"
            return f"{call.function} ran past its time limit of {call.timeout:g} s"
        except ValueError:
            return f"{call.function} returned more than a sandbox may"
        if not line.endswith(b"\n"):
            return await self._why_it_ended(call.function)
        try:
            reply = msgspec.json.decode(line, type=Reply)
        except (ValueError, RecursionError):
            reply = None
        if reply is None or reply.id != number or len(reply.outcomes) != len(call.arguments):
            return f"it wrote a result of its own making, where {call.function} should have returned one"
        return f"{call.function} forked, and left a process behind" if reply.forked else reply

    async def _why_it_ended(self, function: str) -> str:
        ended = await self._program.stop()
        if ended.limit:
            return f"{function} was stopped at the sandbox's {ended.limit} limit"
        if ended.exit_code == KILLED:
            return f"it was killed before {function} returned, probably for its memory"
        printed = self._printed.decode(errors="replace").strip()
        return f"it exited with code {ended.exit_code} before {function} returned\n{printed}".strip()


@asynccontextmanager
async def subject(pool: Pool, code: Genome, seconds: float) -> AsyncIterator[Subject]:
    """`seconds` is what all its calls together may take."""
    async with pool.lend() as program:
        found = Subject(program, code, seconds, pool.cpus)
        async with supervised(found.listen()):
            yield found
