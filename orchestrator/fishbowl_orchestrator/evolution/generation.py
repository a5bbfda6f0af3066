"""One attempt, taken to its outcome."""

from msgspec.structs import replace

from fishbowl_orchestrator.agent.host_calls import Spoiled
from fishbowl_orchestrator.events import Notice, Stage, Voted
from fishbowl_orchestrator.evolution.helix import Braid, braid
from fishbowl_orchestrator.evolution.panel import VERIFIERS, Case, tally
from fishbowl_orchestrator.evolution.steps import Steps
from fishbowl_orchestrator.evolution.strand import Stages, Strand
from fishbowl_orchestrator.genome.diff import changed, diff
from fishbowl_orchestrator.genome.shape import shape
from fishbowl_orchestrator.store.records import SOLO, Verdict, Vote
from fishbowl_orchestrator.tasks import together


async def run_generation(steps: Steps, stages: Stages) -> tuple[Verdict, str | None]:
    """The verdict, and the child's commit. Raises `Void`."""
    made = await braid(steps, stages) if steps.attempt.helix else Braid(await Strand(SOLO, steps, stages).run())
    for lost in made.dropped:
        stages.report(Notice(f"  The merge dropped {lost.strand}'s change to {lost.path}: {lost.why}."))
    child = made.child
    verdict = Verdict(*child.fate) if child.fate else await _judge(made, steps, stages)
    size = shape(steps.store.genomes.genome(child.commit)) if child.commit else None
    told = {"rationale": child.rationale, "retried_after": child.retried_after}
    return replace(verdict, **told, parts=made.parts, dropped=made.dropped, shape=size), child.commit


async def _judge(made: Braid, steps: Steps, stages: Stages) -> Verdict:
    assert made.child.commit
    store, attempt = steps.store, steps.attempt
    parent, child = store.genome(store.history.entry(attempt.parent)), store.genomes.genome(made.child.commit)
    lost = {(dropped.strand, dropped.path) for dropped in made.dropped}
    authors = {
        part.strand: [
            path for path in changed(parent, store.genomes.genome(part.commit)) if (part.strand, path) not in lost
        ]
        for part in made.parts
        if part.commit and not part.problem
    }
    evidence = stages.briefer.evidence(attempt, parent)
    case = Case(attempt, parent, diff(parent, child), made.child.rationale, evidence, authors)

    async def vote(verifier: str) -> Vote:
        cast = await steps.once(f"vote:{verifier}", Vote, lambda: stages.panel.vote(verifier, case))
        stages.report(Voted(cast))
        return cast

    stages.report(Stage(attempt.generation, "vote"))
    try:
        return tally(await together(map(vote, VERIFIERS)))
    except Spoiled as error:
        return Verdict("invalid", str(error))
