"""Generations, one after another, until there are enough or something is wrong that another would not mend."""

from collections.abc import Sequence
from statistics import median

from fishbowl_orchestrator.errors import Exit, FishbowlError
from fishbowl_orchestrator.events import Notice, Recorded, Report
from fishbowl_orchestrator.evolution.generation import run_generation
from fishbowl_orchestrator.evolution.steps import Steps, Void
from fishbowl_orchestrator.evolution.strand import Stages
from fishbowl_orchestrator.money import dollars
from fishbowl_orchestrator.store.records import Entry
from fishbowl_orchestrator.store.store import Store
from fishbowl_orchestrator.text import one_line

CORPSE_STREAK = 5
VOID_STREAK = 3
# A generation is called dear when it costs this many times the median of the last ten.
DEAR = 3


class Stuck(FishbowlError):
    exit_code = Exit.CORPSES

    def __init__(self, what: str, causes: Sequence[str]) -> None:
        super().__init__("\n".join([f"Stopped: {what}.", *(f"  {one_line(cause, 500)}" for cause in causes)]))


async def evolve(store: Store, stages: Stages, generations: int | None, *, demo: bool) -> None:
    done, report = 0, stages.report
    corpses: list[str] = []
    voids: list[str] = []
    while generations is None or done < generations:
        attempt = store.unfinished() or store.begin(store.sync(), demo=demo, helix=_two_strands(store, stages))
        try:
            verdict, commit = await run_generation(Steps(store, attempt), stages)
        except Void as void:
            report(Notice(f"Generation {attempt.generation} was not counted: {void}.", warning=True))
            voids += [] if void.for_money else [str(void)]
            if len(voids) == VOID_STREAK:
                raise Stuck(
                    f"{VOID_STREAK} attempts in a row got no usable answer, and none was counted", voids
                ) from None
            continue
        earlier = store.history.recent(10)
        entry = store.record(attempt, verdict, commit)
        report(Recorded(entry))
        _warn_if_dear(entry, earlier, report)
        store.sync()
        done, voids = done + 1, []
        dead = verdict.outcome in ("crashed", "invalid")
        corpses = [*corpses, f"Generation {entry.generation}, {verdict.outcome}: {verdict.reason}"] if dead else []
        if len(corpses) == CORPSE_STREAK:
            raise Stuck(f"{CORPSE_STREAK} generations in a row crashed or were invalid", corpses)


def _two_strands(store: Store, stages: Stages) -> bool:
    """`auto` is solo until that stagnates, and a helix from then on."""
    if (strands := stages.briefer.settings.strands) != "auto":
        return strands == "helix"
    if any(last.verdict and last.verdict.parts for last in store.history.recent(1)):
        return True
    if stagnation := store.history.stagnation():
        stages.report(Notice(f"Switching to two strands: {stagnation}."))
    return stagnation is not None


def _warn_if_dear(entry: Entry, earlier: Sequence[Entry], report: Report) -> None:
    usual = int(median(before.cost for before in earlier)) if len(earlier) >= 3 else 0
    if usual and entry.cost > DEAR * usual:
        text = f"Generation {entry.generation} cost {dollars(entry.cost)}, and recent ones about {dollars(usual)}."
        report(Notice(f"{text} budget.generation_usd can cap that.", warning=True))
