"""Deciding whether the provider is really down, and noticing when it is back.

A failed call is only a suspicion, since a sandbox chose the request. What decides is the host's own probe.
"""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Sequence

from fishbowl_orchestrator.errors import UsageError
from fishbowl_orchestrator.events import Paused
from fishbowl_orchestrator.fuel.backoff import delay
from fishbowl_orchestrator.fuel.credentials import Credential
from fishbowl_orchestrator.fuel.pauses import Pauses
from fishbowl_orchestrator.text import one_line
from fishbowl_proxy.protocol import Failure

# A busy provider gets this many probes, or this many seconds of `retry-after`, before the wait is called a pause.
QUIET_PROBES = 3
QUIET_SECONDS = 5
POLL_SECONDS = 0.25

Probe = Callable[[str], Awaitable[Failure | None]]


def describe(failure: Failure, address: str, credential: Credential) -> Paused:
    assert failure.reason
    said = f"({f'{failure.status}: ' if failure.status else ''}{one_line(failure.message, 300)})"
    match failure.reason:
        case "auth" if failure.status is None:
            return Paused("auth", one_line(failure.message, 500), credential.remedy)
        case "auth":
            return Paused("auth", f"{address} refused {credential.origin} {said}.", credential.remedy)
        case "billing":
            message = f"{address} will not bill the account behind {credential.origin} {said}."
            return Paused("billing", message, "Add credit, or raise the limit, with the provider.")
        case "rate_limit":
            wait = f" It asks for a wait of {failure.retry_after:,.0f} s." if failure.retry_after else ""
            return Paused("rate_limit", f"{address} is limiting {credential.origin} {said}.{wait}", "Wait.")
    return Paused("unavailable", f"{address} gives no usable answer {said}.", "Check the server and provider.base_url.")


class Recovery:
    def __init__(self, models: Sequence[str], address: str, credential: Credential, pauses: Pauses) -> None:
        self._models, self._address, self._credential, self._pauses = list(models), address, credential, pauses
        self.healthy = asyncio.Event()
        # How many times a probe has confirmed a failure.
        self.outages = 0
        # Rounds of probing since a real call was last answered. Probes that pass while calls fail back off too.
        self.rounds = 0
        self._suspected = asyncio.Event()
        self._suspected.set()
        self._suspicion: Failure | None = None
        # Every model is probed at the start, and after that only the one in doubt.
        self._doubted = list(models)

    def suspect(self, model: str, failure: Failure) -> None:
        if self.healthy.is_set():
            self.healthy.clear()
            self._suspected.set()
            # The wait that another model asks for says nothing about the configured ones.
            self._doubted, self._suspicion = ([model], failure) if model in self._models else (self._models[:1], None)

    async def watch(self, probe: Probe) -> None:
        while True:
            await self._suspected.wait()
            await self._recover(probe, self._suspicion)
            self._suspected.clear()
            self.healthy.set()

    async def _recover(self, probe: Probe, failure: Failure | None) -> None:
        with self._pauses.possible() as declare:
            tried = self._credential.fingerprint()
            for failed in itertools.count():
                if failure and _lasting(failure, failed):
                    declare(describe(failure, self._address, self._credential))
                await self._wait(delay(self.rounds, failure.retry_after if failure else None), tried)
                tried = self._credential.fingerprint()
                self.rounds += 1
                if (failure := await self._probe_doubted(probe)) is None:
                    return
                self.outages += 1

    async def _probe_doubted(self, probe: Probe) -> Failure | None:
        while self._doubted:
            if failure := await probe(model := self._doubted[0]):
                if failure.reason is None:
                    said = one_line(failure.message, 500)
                    raise UsageError(f"{self._address} refused the model {model!r} ({failure.status}: {said}).")
                return failure
            del self._doubted[0]
        return None

    async def _wait(self, seconds: float, tried: object) -> None:
        """Ends early once there is a new credential to try."""
        while seconds > 0 and self._credential.fingerprint() == tried:
            await asyncio.sleep(min(seconds, POLL_SECONDS))
            seconds -= POLL_SECONDS


def _lasting(failure: Failure, failed_probes: int) -> bool:
    if (failure.retry_after or 0) > QUIET_SECONDS:
        return True
    return failed_probes >= (1 if failure.reason in ("auth", "billing") else QUIET_PROBES)
