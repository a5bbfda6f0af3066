"""One strand's work: a proposal, its check, and one retry with the real error."""

from dataclasses import dataclass

from fishbowl_orchestrator.agent.driver import Unusable
from fishbowl_orchestrator.events import Report, Stage
from fishbowl_orchestrator.evolution.brief import Briefer, sizes
from fishbowl_orchestrator.evolution.check import Checker
from fishbowl_orchestrator.evolution.panel import Panel
from fishbowl_orchestrator.evolution.propose import AgentProposer, Commission
from fishbowl_orchestrator.evolution.steps import Checked, Proposal, Steps
from fishbowl_orchestrator.genome.diff import diff
from fishbowl_orchestrator.genome.genome import Genome
from fishbowl_orchestrator.prompts import render
from fishbowl_orchestrator.store.records import Outcome
from fishbowl_orchestrator.text import one_line

# Verifiers must read all of a change, so a longer one is refused rather than clipped.
LONGEST_DIFF = 200_000


@dataclass(frozen=True)
class Stages:
    briefer: Briefer
    proposer: AgentProposer
    checker: Checker
    panel: Panel
    report: Report


@dataclass(frozen=True)
class Candidate:
    """A child that passed its check, unless it has a `fate`."""

    commit: str | None
    rationale: str
    fate: tuple[Outcome, str] | None = None
    retried_after: str | None = None


class Strand:
    """`name` is solo, yin, yang, or merge for the work of mending a merged child."""

    def __init__(self, name: str, steps: Steps, stages: Stages) -> None:
        self._name, self._steps, self._stages = name, steps, stages
        self._attempt, self._genomes = steps.attempt, steps.store.genomes
        self._parent_entry = steps.store.history.entry(self._attempt.parent)
        self.parent = steps.store.genome(self._parent_entry)

    async def run(self) -> Candidate:
        """Raises `Void`."""
        instructions = self._stages.briefer.instructions(self._attempt, self.parent, self._name)
        return await self.checked(await self._propose("propose", self.parent, instructions))

    async def checked(self, proposal: Proposal) -> Candidate:
        if proposal.commit is None:
            return Candidate(None, proposal.rationale, ("invalid", proposal.problem or ""))
        if not (error := await self._check("check", proposal.commit)):
            return Candidate(proposal.commit, proposal.rationale)
        instructions = render("repair", generation=self._attempt.generation, rationale=proposal.rationale, error=error)
        retry = await self._propose("retry", self._genomes.genome(proposal.commit), instructions)
        if retry.commit is None:
            reason = f"its retry failed ({retry.problem}) after: {error}"
            return Candidate(proposal.commit, proposal.rationale, ("crashed", reason), error)
        again = await self._check("recheck", retry.commit)
        return Candidate(retry.commit, retry.rationale, ("crashed", again) if again else None, error)

    def proposal(self, child: Genome, rationale: str) -> Proposal:
        if child == self.parent:
            return Proposal(None, rationale, "the child is identical to its parent")
        if len(diff(self.parent, child)) > LONGEST_DIFF:
            return Proposal(None, rationale, f"its diff is over the {LONGEST_DIFF:,} characters that verifiers read")
        title = one_line(rationale.strip().partition("\n")[0], 100)
        message = f"Generation {self._attempt.generation}: {title}"
        return Proposal(self._genomes.commit(child, self._parent_entry.genome, message), rationale)

    async def _propose(self, step: str, genome: Genome, instructions: str) -> Proposal:
        async def propose() -> Proposal:
            self._stages.report(Stage(self._attempt.generation, step, self._name))
            work = Commission(self._attempt, self._name, genome, instructions, retry=step == "retry")
            try:
                return self.proposal(*await self._stages.proposer.propose(work))
            except Unusable as error:
                return Proposal(problem=str(error))

        return await self._steps.once(f"{self._name}:{step}", Proposal, propose)

    async def _check(self, step: str, commit: str) -> str | None:
        async def check() -> Checked:
            self._stages.report(Stage(self._attempt.generation, step, self._name))
            child = self._genomes.genome(commit)
            return self._oversized(child) or await self._stages.checker.check(child)

        return (await self._steps.once(f"{self._name}:{step}", Checked, check)).error

    def _oversized(self, child: Genome) -> Checked | None:
        """A file that a person made too long may stay so, but may not grow."""
        settings = self._stages.briefer.settings
        for was, now in zip(sizes(self.parent, settings), sizes(child, settings), strict=True):
            if now.used > max(now.limit, was.used):
                return Checked(f"{now.name} has {now.used:,} characters, and its limit is {now.limit:,}. Compress it.")
        return None
