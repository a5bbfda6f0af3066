"""`up`: everything that can be wrong is found before anything is paid for, and then the loop runs."""

import asyncio
from contextlib import closing
from statistics import fmean

from fishbowl_agent.models import load
from fishbowl_orchestrator.access import Permit
from fishbowl_orchestrator.errors import CredentialError, UsageError
from fishbowl_orchestrator.events import Started
from fishbowl_orchestrator.evolution.check import Checker
from fishbowl_orchestrator.evolution.generation import Stages
from fishbowl_orchestrator.evolution.host_calls import HostCalls
from fishbowl_orchestrator.evolution.loop import evolve
from fishbowl_orchestrator.evolution.panel import Panel
from fishbowl_orchestrator.evolution.propose import AgentProposer
from fishbowl_orchestrator.fuel.credentials import ApiKey, NoToken
from fishbowl_orchestrator.fuel.fuel import Fuel
from fishbowl_orchestrator.fuel.pauses import Pauses
from fishbowl_orchestrator.fuel.prices import Unpriced
from fishbowl_orchestrator.gateway.gateway import open_gateway
from fishbowl_orchestrator.money import dollars
from fishbowl_orchestrator.mounts.source import with_source
from fishbowl_orchestrator.rig import Rig
from fishbowl_orchestrator.store.store import Store
from fishbowl_orchestrator.tasks import supervised


async def up(rig: Rig, store: Store, generations: int | None, *, wait: bool) -> None:
    await _check_before_docker(rig, store)
    models, sandbox = rig.settings.initial.models, rig.settings.initial.sandbox
    with closing(Pauses(store.db, rig.run.id, rig.report, wait=wait)) as pauses:
        fuel = Fuel(rig.till, pauses, models.proposer, models.verifier)
        async with rig.engine() as engine:
            await engine.prepare(sandbox.image, sandbox.runtime)
            checker = Checker(rig, engine)
            await checker.require_python()
            # The SDK is imported while the gateway starts.
            sdk = asyncio.create_task(asyncio.to_thread(load, rig.source.provider.dialect))
            async with open_gateway(engine, rig.run, rig.route, fuel, doors=1) as gateway:
                await sdk
                calls = HostCalls(gateway, fuel)
                stages = Stages(AgentProposer(rig, engine, gateway, fuel), checker, Panel(calls, models.verifier))
                rig.report(Started(_forecast(rig, store)))
                async with supervised(fuel.recovery.watch(calls.probe)), supervised(fuel.until_stopped()):
                    try:
                        await fuel.recovery.healthy.wait()
                        await evolve(store, stages, rig.report, generations, demo=rig.source.demo)
                    finally:
                        pauses.close()


async def _check_before_docker(rig: Rig, store: Store) -> None:
    settings, credential = rig.settings.initial, rig.source.credential
    if (attempt := store.unfinished()) and attempt.demo != rig.source.demo:
        if not attempt.demo:
            raise UsageError(
                f"Generation {attempt.generation} is partly paid for. Finish it with the real provider first."
            )
        store.abandon()
    if not store.unfinished():
        store.sync()
    try:
        rig.till.price(settings.models.proposer)
        rig.till.price(settings.models.verifier)
    except Unpriced as error:
        raise UsageError(str(error)) from None
    Permit(rig.project).access(settings)
    with_source(rig.spec("proposer"), rig.project, settings)
    if isinstance(credential, ApiKey):
        try:
            await credential.token()
        except NoToken as error:
            others = 'A server that needs no key takes api_key_env = "", and `fishbowl up --demo` needs none.'
            raise CredentialError(f"{error}\n{credential.remedy}\n{others}") from None


def _forecast(rig: Rig, store: Store) -> str:
    ledger, caps = rig.till.ledger, rig.till.caps()
    ledger.settle_dead_runs()
    left = {cap: max(0, limit - ledger.spent(cap)) for cap, limit in caps.items()}
    text = f"Budget: {dollars(left['total'])} of {dollars(caps['total'])} left"
    text += f", and {dollars(left['daily'])} of {dollars(caps['daily'])} today." if "daily" in left else "."
    costs = [entry.cost for entry in store.history.recent(10) if entry.demo == rig.source.demo]
    if not any(costs):
        return f"{text} A forecast needs one paid generation."
    each = round(fmean(costs))
    return (
        f"{text} At the recent {dollars(each)} each, that is about {left['total'] // max(each, 1):,} more generations."
    )
