"""`up`: sets the stages up, and runs the loop."""

from statistics import fmean

from fishbowl_orchestrator.agent.driver import open_driver
from fishbowl_orchestrator.errors import UsageError
from fishbowl_orchestrator.events import Started
from fishbowl_orchestrator.evolution.brief import Briefer
from fishbowl_orchestrator.evolution.check import Checker
from fishbowl_orchestrator.evolution.loop import evolve
from fishbowl_orchestrator.evolution.panel import Panel, rubric
from fishbowl_orchestrator.evolution.propose import AgentProposer
from fishbowl_orchestrator.evolution.strand import Stages
from fishbowl_orchestrator.money import dollars
from fishbowl_orchestrator.prompts import render
from fishbowl_orchestrator.rig import Rig
from fishbowl_orchestrator.store.records import OTHER
from fishbowl_orchestrator.store.store import Store


async def up(rig: Rig, store: Store, generations: int | None, *, wait: bool) -> None:
    settings, overrides = rig.settings.initial, rig.project.prompts
    _take_up_history(store, demo=rig.source.demo)
    # A fault in the project's own templates is found now, and not after a proposal has been paid for.
    rubric("user", list(OTHER), overrides)
    for strand, other in OTHER.items():
        render(strand, overrides, strand=strand, other=other, generation=1)
    models = [settings.models.proposer, settings.models.verifier]
    async with open_driver(rig, store.db, models, doors=len(OTHER), wait=wait) as driver:
        stages = Stages(
            Briefer(store, settings.evolution, overrides),
            AgentProposer(driver, store),
            Checker(rig, driver.sandboxes),
            Panel(driver.calls, settings.models.verifier, overrides),
            rig.report,
        )
        rig.report(Started(_forecast(rig, store)))
        await driver.fuel.recovery.healthy.wait()
        await evolve(store, stages, generations, demo=rig.source.demo)


def _take_up_history(store: Store, *, demo: bool) -> None:
    """The demo's steps and paid ones never meet in one attempt."""
    if (attempt := store.unfinished()) and attempt.demo != demo:
        if demo:
            raise UsageError(f"Generation {attempt.generation} is partly paid for. Finish it without --demo first.")
        store.abandon()
    if not store.unfinished():
        store.sync()


def _forecast(rig: Rig, store: Store) -> str:
    ledger, caps = rig.till.ledger, rig.till.caps()
    ledger.settle_dead_runs()
    left = {cap: max(0, limit - ledger.spent(cap)) for cap, limit in caps.items()}
    text = f"Budget: {dollars(left['total'])} of {dollars(caps['total'])} left"
    text += f", and {dollars(left['daily'])} of {dollars(caps['daily'])} today." if "daily" in left else "."
    costs = [entry.cost for entry in store.history.recent(10) if entry.demo == rig.source.demo]
    if not any(costs):
        return f"{text} A forecast needs one paid generation."
    each = max(round(fmean(costs)), 1)
    return f"{text} At the recent {dollars(each)} each, that is about {left['total'] // each:,} more generations."
