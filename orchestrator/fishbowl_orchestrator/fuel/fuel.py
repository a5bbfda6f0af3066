"""Holds calls while the provider or the money is out, and keeps what the gateway saw of each step."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from fishbowl_orchestrator.events import Paused
from fishbowl_orchestrator.fuel.credentials import NoToken
from fishbowl_orchestrator.fuel.ledger import Exhausted
from fishbowl_orchestrator.fuel.pauses import OutOfFuel, Pauses
from fishbowl_orchestrator.fuel.prices import Unpriced
from fishbowl_orchestrator.fuel.recovery import Recovery, describe
from fishbowl_orchestrator.fuel.till import Till, shortfall
from fishbowl_orchestrator.text import one_line
from fishbowl_proxy.protocol import Caller, Failure, Grant, Refusal, Reserve, Settle

HOST = "host"
PROBE = "probe"
# Failures in a row that no probe confirmed. The host's own callers then pause, and a sandbox loses its attempt.
HOST_STRIKES = 3
SANDBOX_STRIKES = {"auth": 3, "billing": 3, "rate_limit": 12, "unavailable": 12}
# One turn of the agent loop adds less than this to its prompt. Only such a call can pause the run for money.
ORDINARY_GROWTH = 200_000
POLL_SECONDS = 0.5
TRIAL_POLL_SECONDS = 0.1
BUDGET_REMEDY = {
    "total": "Raise budget.total_usd in fishbowl.toml.",
    "daily": "Wait for local midnight, or raise budget.daily_usd in fishbowl.toml.",
}


@dataclass
class Tab:
    """What the gateway saw of one caller. Nothing that a sandbox prints can change it."""

    answered: bool = False
    # How the latest call failed, if it did.
    failure: Failure | None = None
    # Whether the latest reply was cut short by the total or the daily cap.
    starved: bool = False
    # Why the attempt is `invalid`, once it has used up its own money.
    spoiled: str | None = None
    strikes: int = 0
    outages: int = 0
    waiting: int = 0
    # The bound on the longest prompt that was answered.
    prompt: int | None = None

    @property
    def out_of_fuel(self) -> bool:
        """Whether a step that ended now, and badly, would not be the caller's own doing."""
        return self.starved or bool(self.failure and self.failure.reason)


class Fuel:
    def __init__(self, till: Till, pauses: Pauses, models: Sequence[str]) -> None:
        self.till, self._pauses, self._proposer = till, pauses, models[0]
        self.recovery = Recovery(list(dict.fromkeys(models)), self._address, till.credential, pauses)
        self._tabs: dict[Caller, Tab] = {}
        # After a failure, one call goes alone until one is answered, since each that fails may be charged in full.
        self._trial: int | None = None
        self._stop: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    @property
    def _address(self) -> str:
        return self.till.provider.base_url

    @contextmanager
    def tab(self, caller: Caller) -> Iterator[Tab]:
        tab = self._tabs[caller] = Tab(outages=self.recovery.outages)
        try:
            yield tab
        finally:
            del self._tabs[caller]
            self._pauses.lift(caller)

    def holds(self, tab: Tab) -> bool:
        """Whether a pause is keeping this caller waiting, so that its clock should stand still."""
        return tab.waiting > 0 and self._pauses.active

    async def until_stopped(self) -> None:
        """Raises `OutOfFuel` when a run that may not wait comes to a pause."""
        await self._stop

    async def reserve(self, request: Reserve) -> Grant | Refusal:
        tab = self._tabs.get(request.caller, Tab())
        answer = None
        try:
            if request.caller.role != PROBE and (refusal := await self._after_failures(request, tab)):
                return refusal
            with self._pauses.possible() as declare:
                answer = await self._pay(request, tab, declare)
            return answer
        except Unpriced as error:
            tab.failure = Failure(None, str(error), 400)
            return Refusal(request.id, 400, "model_not_priced", str(error))
        except OutOfFuel as stop:
            # Raised here, it would end the control channel before the other calls were settled.
            if not self._stop.done():
                self._stop.set_exception(stop)
            return await asyncio.Future[Refusal]()
        finally:
            if self._trial == request.id and not isinstance(answer, Grant):
                self._trial = None

    def settle(self, bill: Settle) -> None:
        sale = self.till.settle(bill)
        caller, failure = sale.request.caller, bill.failure
        tab = self._tabs.get(caller, Tab())
        tab.answered |= bill.answered
        self._trial = None if self._trial == bill.id else self._trial
        if failure or bill.answered:
            tab.failure, tab.starved = failure, False
        if bill.truncated and sale.reservation and (cap := sale.reservation.clamped_by):
            tab.starved = cap != "generation"
            tab.spoiled = tab.spoiled if tab.starved else "a reply was cut short by budget.generation_usd"
        if failure and failure.reason and caller.role != PROBE:
            tab.strikes += 1
            self.recovery.suspect(sale.request.demand.model, failure)
        elif bill.answered and caller.role != PROBE:
            tab.strikes = self.recovery.rounds = 0
            tab.prompt = max(tab.prompt or 0, sale.request.demand.prompt.prompt)
        if failure is None or failure.reason is None:
            self._pauses.lift(caller)

    async def _after_failures(self, request: Reserve, tab: Tab) -> Refusal | None:
        """Waits for the provider, and deals with a caller whose calls keep failing although probes succeed."""
        recovery = self.recovery
        with _holding(tab):
            await recovery.healthy.wait()
            if tab.outages != recovery.outages:
                tab.outages, tab.strikes = recovery.outages, 0
            if tab.strikes and (failure := tab.failure) and failure.reason:
                if request.caller.sandbox == HOST:
                    if max(tab.strikes, recovery.rounds) >= HOST_STRIKES:
                        self._pauses.declare(request.caller, describe(failure, self._address, self.till.credential))
                elif tab.strikes >= (SANDBOX_STRIKES[failure.reason] if self._pauses.wait else HOST_STRIKES):
                    message = f"The provider answers others, but fails this sandbox: {one_line(failure.message)}"
                    return Refusal(request.id, 400, "calls_keep_failing", message)
            while self._trial is not None or not recovery.healthy.is_set():
                await asyncio.sleep(TRIAL_POLL_SECONDS)
        self._trial = request.id if recovery.rounds else None
        return None

    async def _pay(self, request: Reserve, tab: Tab, declare: Callable[[Paused], None]) -> Grant | Refusal:
        caller, demand = request.caller, request.demand
        # A sandbox's first call is the agent loop's own, since nothing of the genome has run by then.
        modest = tab.prompt is None or demand.prompt.prompt <= tab.prompt + ORDINARY_GROWTH
        ordinary = caller.sandbox == HOST or (demand.model == self._proposer and modest)
        while True:
            try:
                sold = await self.till.sell(request, whole=tab.starved)
            except NoToken as error:
                tab.failure = Failure(error.reason, str(error))
                if caller.role == PROBE:
                    return Refusal(request.id, 401, "no_credential", "There is no usable credential.")
                self.recovery.suspect(demand.model, tab.failure)
                with _holding(tab):
                    await self.recovery.healthy.wait()
                continue
            if not isinstance(sold, Exhausted):
                return sold
            if sold.cap not in BUDGET_REMEDY or not ordinary:
                tab.spoiled = f"it used up its money: {shortfall(sold)}"
                return Refusal(request.id, 402, "budget_exhausted", shortfall(sold))
            declare(Paused("budget", shortfall(sold), BUDGET_REMEDY[sold.cap]))
            with _holding(tab):
                await asyncio.sleep(POLL_SECONDS)


@contextmanager
def _holding(tab: Tab) -> Iterator[None]:
    tab.waiting += 1
    try:
        yield
    finally:
        tab.waiting -= 1
