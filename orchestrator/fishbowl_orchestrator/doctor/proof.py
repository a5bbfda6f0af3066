"""Each promise, tried on this engine. The guards are the real ones, around a throwaway secret, ledger and log."""

import asyncio
import gzip
import json
import secrets
import tempfile
from collections.abc import AsyncIterator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from fishbowl_orchestrator.audit.traffic import read_traffic
from fishbowl_orchestrator.audit.verify import verify
from fishbowl_orchestrator.doctor import Finding
from fishbowl_orchestrator.doctor.witness import Witness, witness
from fishbowl_orchestrator.errors import EngineError
from fishbowl_orchestrator.fuel.ledger import Ledger, Reservation
from fishbowl_orchestrator.gateway.gateway import open_gateway
from fishbowl_orchestrator.gateway.route import Route
from fishbowl_orchestrator.genome.genome import BadGenome
from fishbowl_orchestrator.genome.tar import ARCHIVE_BYTES, unpack
from fishbowl_orchestrator.runs import Run, begin_run
from fishbowl_orchestrator.sandbox.engine import Engine, open_engine
from fishbowl_orchestrator.sandbox.interface import DATA, DOOR, SRC, Limits, Mount, SandboxFault, Spec
from fishbowl_orchestrator.sandbox.kit import kit_command
from fishbowl_orchestrator.sandbox.reaper import reaper
from fishbowl_orchestrator.store.database import connect
from fishbowl_proxy.pricing import NANO, Price, Rates
from fishbowl_proxy.protocol import Access, Caller, Grant, Provider, Refusal, Reserve, Secret, Settle

MIB = 2**20
TIGHT = Limits(memory=192 * MIB, cpus=0.25, pids=64, disk=8 * MIB)
# Each asks for clearly more than `TIGHT` allows. Memory is last, since it ends the sandbox.
EXCESS = {"disk": 16 * MIB, "pids": 100, "cpu": 0.45, "memory": 400 * MIB}
PRICES = {"cheap": Price((Rates(*[1] * 5),)), "dear": Price((Rates(*[10**6 * NANO] * 5),))}
REAPER_SECONDS = 10


class _OneDollar:
    def __init__(self, ledger: Ledger, key: str) -> None:
        self._ledger, self._key = ledger, key
        self.bills: list[Settle] = []

    async def reserve(self, request: Reserve) -> Grant | Refusal:
        price = PRICES[request.demand.model]
        found = self._ledger.reserve(request.caller, request.demand, price, {"total": NANO})
        if not isinstance(found, Reservation):
            return Refusal(request.id, 402, "budget_exhausted", "over the cap")
        return Grant(request.id, found.max_tokens, price, found.amount, {"x-api-key": self._key})

    def settle(self, bill: Settle) -> None:
        self.bills.append(bill)


async def prove(spec: Spec) -> AsyncIterator[Finding]:
    with tempfile.TemporaryDirectory() as scratch, begin_run(Path(scratch, "state"), "doctor") as run:
        (source := Path(scratch, "src")).mkdir()
        async with open_engine(run) as engine:
            for finding in await _from_inside(engine, run, replace(spec, mounts=(Mount(source, SRC),))):
                yield finding
            yield await _apart(engine, spec)
            yield await _limits(engine, replace(spec, limits=TIGHT))
            yield await _reaped(engine, run, spec)


async def _from_inside(engine: Engine, run: Run, spec: Spec) -> list[Finding]:
    canary, placeholder = secrets.token_hex(16), "fishbowl-placeholder-canary"
    with closing(connect(run.state)) as db:
        attendant = _OneDollar(Ledger(db, run), canary)
        async with witness(canary) as server:
            place = f"localhost:{server.port}"
            access = Access((f"GET {place}/allowed",), secrets=(Secret("CANARY", placeholder, canary, (place,)),))
            async with (
                open_gateway(
                    engine, run, Route(Provider("anthropic", f"http://{place}")), attendant, doors=1
                ) as gateway,
                gateway.door(Caller("doctor", "doctor"), access) as door,
                engine.open(replace(spec, door=door.volume, env={"CANARY": placeholder})) as sandbox,
            ):
                done = await sandbox.run(kit_command("examine", "look", f"http://{place}"), timeout=120)
                if done.exit_code:
                    raise EngineError(f"The test sandbox failed: {done.stderr.decode(errors='replace')[-500:]}")
                files = await sandbox.get(DATA, ARCHIVE_BYTES)
                inspected = [engine.daemon.api.inspect_container(c.name) for c in (sandbox, gateway.container)]
    seen = json.loads(done.stdout)
    logs = [path.read_bytes() for path in run.state.glob("audit/*.jsonl")]
    logs += [gzip.decompress(path.read_bytes()) for path in run.state.glob("audit/bodies/*/*")]
    swapped = seen["allowed"] == [200, placeholder] and canary not in f"{seen}{inspected}{logs}"
    lines = read_traffic(run.state).lines
    recorded = [line.denied for line in lines] == [False, True, False, True] and not verify(run.state)[0].fault
    refused = [(bill.answered, bill.failure and bill.failure.reason) for bill in attendant.bills] == [(False, "auth")]
    return [
        _network(seen, server),
        Finding("P2", swapped, "a secret reaches its host, and is not in the sandbox, the log or `docker inspect`"),
        _confinement(seen, engine),
        Finding("P4", _refuses_link(files), "a link that the sandbox left among its files is refused"),
        Finding("P5", recorded, "every request, allowed or denied, is in the log, and its chain holds"),
        Finding(
            "P6",
            seen["dear_call"][0] == 402 and len(server.saw("/v1/messages")) == 1,
            "a call over the cap is not sent",
        ),
        Finding("P7", refused, "a 401 is seen by the gateway as `auth`, and not as an answer"),
    ]


def _network(seen: dict[str, Any], server: Witness) -> Finding:
    # Some kernels put idle tunnel devices, which have no route, in every network namespace.
    devices = [name for name in seen["interfaces"] if name != "lo"]
    if seen["routes"] or any(name.startswith(("eth", "en", "wl", "docker")) for name in devices):
        return Finding("P1", False, f"the sandbox has a network: {', '.join(devices)}")
    shut = seen["denied"][0] == 403 and not server.saw("/denied")
    return Finding("P1", shut, "the sandbox has only loopback, and the gateway denies what no rule allows")


def _confinement(seen: dict[str, Any], engine: Engine) -> Finding:
    faults = [f"{path} is writable" for path in seen["writable"]]
    faults += ["it runs as root"] * (seen["uid"] == 0 and not engine.daemon.rootless)
    faults += ["it has capabilities"] * bool(seen["capabilities"])
    faults += ["it can gain privileges"] * seen["new_privileges"]
    return Finding("P3", not faults, ", ".join(faults) or "the root and src/ are read-only, and it has no privileges")


def _refuses_link(archive: bytes) -> bool:
    try:
        unpack(archive)
    except BadGenome as error:
        return "link" in str(error)
    return False


async def _apart(engine: Engine, spec: Spec) -> Finding:
    doorless = True
    async with engine.open(spec) as sandbox:
        with suppress(SandboxFault):
            await sandbox.get(DOOR, MIB)
            doorless = False
    return Finding("P8", doorless, "a check's sandbox has no door, so a candidate can reach no verifier")


async def _limits(engine: Engine, spec: Spec) -> Finding:
    ignored = []
    async with engine.open(spec) as sandbox:
        for name, amount in EXCESS.items():
            if (await sandbox.run(kit_command("examine", name, str(amount)), timeout=60)).exit_code == 0:
                ignored.append(name)
    if ignored:
        return Finding("limits", False, f"the engine ignores the limit on {', '.join(ignored)}")
    return Finding("limits", True, f"the engine enforces {', '.join(EXCESS)}")


async def _reaped(engine: Engine, run: Run, spec: Spec) -> Finding:
    async with engine.open(spec) as sandbox:
        # Closing the pipe with no word is all that a `kill -9` of the host looks like.
        with reaper(run.id):
            pass
        with suppress(TimeoutError):
            async with asyncio.timeout(REAPER_SECONDS):
                while left := engine.daemon.api.containers(all=True, filters={"name": sandbox.name}):
                    await asyncio.sleep(0.1)
    return Finding("P9", not left, "when the host dies, the reaper removes its sandboxes")
