"""Two strands at once, each on its own copy of the parent, and one child from both."""

from dataclasses import dataclass, replace

from fishbowl_orchestrator.evolution.merge import merge
from fishbowl_orchestrator.evolution.steps import Proposal, Steps, Void
from fishbowl_orchestrator.evolution.strand import Candidate, Stages, Strand
from fishbowl_orchestrator.store.records import OTHER, Dropped, Part
from fishbowl_orchestrator.tasks import together
from fishbowl_orchestrator.text import clip


@dataclass(frozen=True)
class Braid:
    child: Candidate
    parts: tuple[Part, ...] = ()
    dropped: tuple[Dropped, ...] = ()


async def braid(steps: Steps, stages: Stages) -> Braid:
    """Raises `Void` if neither strand got an answer."""
    voids: list[Void] = []

    async def run(name: str) -> Candidate:
        try:
            return await Strand(name, steps, stages).run()
        except Void as void:
            voids.append(void)
            return Candidate(None, "", ("invalid", str(void)))

    strands = dict(zip(OTHER, await together(map(run, OTHER)), strict=True))
    for void in voids:
        if void.for_money or len(voids) == len(strands):
            raise void
    parts = tuple(Part(name, c.rationale, c.commit, c.fate[1] if c.fate else None) for name, c in strands.items())
    usable = {name: candidate for name, candidate in strands.items() if not candidate.fate}
    dropped: tuple[Dropped, ...] = ()
    if len(usable) == len(strands):
        child, dropped = await _merged(strands["yin"], strands["yang"], steps, stages)
    else:
        child = next(iter(usable.values()), None) or _neither(strands)
    retried = next(filter(None, (candidate.retried_after for candidate in (child, *strands.values()))), None)
    return Braid(replace(child, retried_after=retried), parts, dropped)


async def _merged(
    yin: Candidate, yang: Candidate, steps: Steps, stages: Stages
) -> tuple[Candidate, tuple[Dropped, ...]]:
    assert yin.commit
    assert yang.commit
    joint, genomes = Strand("merge", steps, stages), steps.store.genomes
    merged = merge(joint.parent, genomes.genome(yin.commit), genomes.genome(yang.commit))
    titles = (candidate.rationale.strip().partition("\n")[0] for candidate in (yin, yang))
    rationale = f"{' + '.join(titles)}\n\nYin: {yin.rationale}\n\nYang: {yang.rationale}"

    async def propose() -> Proposal:
        return joint.proposal(merged.genome, rationale)

    return await joint.checked(await steps.once("merge:propose", Proposal, propose)), merged.dropped


def _neither(strands: dict[str, Candidate]) -> Candidate:
    fates = {name: candidate.fate for name, candidate in strands.items() if candidate.fate}
    reason = "\n".join(f"{name}: {clip(why, 4000)}" for name, (_, why) in fates.items())
    crashed = next((c for c in strands.values() if c.fate and c.fate[0] == "crashed"), None)
    return replace(crashed, fate=("crashed", reason)) if crashed else Candidate(None, "", ("invalid", reason))
