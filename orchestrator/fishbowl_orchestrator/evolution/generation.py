"""One attempt, taken to its outcome. A step that an earlier run finished is read back, not paid for again."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from msgspec.structs import replace

from fishbowl_orchestrator.events import Report, Stage, Voted
from fishbowl_orchestrator.evolution.check import Checker
from fishbowl_orchestrator.evolution.host_calls import Spoiled
from fishbowl_orchestrator.evolution.panel import VERIFIERS, Case, Panel, tally
from fishbowl_orchestrator.evolution.prompts import render
from fishbowl_orchestrator.evolution.propose import AgentProposer, Unusable
from fishbowl_orchestrator.evolution.steps import Checked, Proposal
from fishbowl_orchestrator.genome.diff import diff
from fishbowl_orchestrator.genome.genome import Genome
from fishbowl_orchestrator.store.records import Attempt, Verdict, Vote
from fishbowl_orchestrator.store.store import Store
from fishbowl_orchestrator.tasks import together
from fishbowl_orchestrator.text import one_line

T = TypeVar("T")
# Verifiers must read all of a change, so a longer one is refused rather than clipped.
LONGEST_DIFF = 200_000
SETBACK_WINDOW = 8


@dataclass(frozen=True)
class Stages:
    proposer: AgentProposer
    checker: Checker
    panel: Panel


class Generation:
    def __init__(self, attempt: Attempt, store: Store, stages: Stages, report: Report) -> None:
        self._attempt, self._store, self._stages, self._report = attempt, store, stages, report
        self._parent_entry = store.history.entry(attempt.parent)
        self._parent = store.genome(self._parent_entry)

    async def run(self) -> tuple[Verdict, str | None]:
        """The verdict, and the child's commit. Raises `Void`."""
        proposal = await self._propose("propose", self._parent, self._instructions())
        if proposal.commit is None:
            return Verdict("invalid", proposal.problem or "", proposal.rationale), None
        first_error = error = (await self._check("check", proposal.commit)).error
        if error:
            instructions = render(
                "repair", generation=self._attempt.generation, rationale=proposal.rationale, error=error
            )
            retry = await self._propose("retry", self._store.genomes.genome(proposal.commit), instructions)
            if retry.commit is None:
                reason = f"its retry failed ({retry.problem}) after: {error}"
                return Verdict("crashed", reason, proposal.rationale, retried_after=error), proposal.commit
            proposal, error = retry, (await self._check("recheck", retry.commit)).error
        assert proposal.commit
        verdict = Verdict("crashed", error) if error else await self._judge(proposal.commit, proposal.rationale)
        return replace(verdict, rationale=proposal.rationale, retried_after=first_error), proposal.commit

    def _instructions(self) -> str:
        recent = self._store.history.recent(SETBACK_WINDOW)
        setbacks = [entry for entry in recent if entry.verdict and entry.verdict.outcome != "accepted"]
        return render("propose", generation=self._attempt.generation, setbacks=setbacks)

    async def _propose(self, name: str, genome: Genome, instructions: str) -> Proposal:
        async def propose() -> Proposal:
            self._report(Stage(self._attempt.generation, name))
            try:
                child, rationale = await self._stages.proposer.propose(
                    self._attempt, genome, instructions, retry=name == "retry"
                )
            except Unusable as error:
                return Proposal(problem=str(error))
            if child == self._parent:
                return Proposal(None, rationale, "the child is identical to its parent")
            if len(diff(self._parent, child)) > LONGEST_DIFF:
                return Proposal(
                    None, rationale, f"its diff is over the {LONGEST_DIFF:,} characters that verifiers read"
                )
            title = f"Generation {self._attempt.generation}: {one_line(rationale.strip().partition(chr(10))[0], 100)}"
            return Proposal(self._store.genomes.commit(child, self._parent_entry.genome, title), rationale)

        return await self._once(name, Proposal, propose)

    async def _check(self, name: str, commit: str) -> Checked:
        async def check() -> Checked:
            self._report(Stage(self._attempt.generation, name))
            return await self._stages.checker.check(self._store.genomes.genome(commit))

        return await self._once(name, Checked, check)

    async def _judge(self, commit: str, rationale: str) -> Verdict:
        case = Case(self._attempt, self._parent, diff(self._parent, self._store.genomes.genome(commit)), rationale)

        async def vote(verifier: str) -> Vote:
            cast = await self._once(f"vote:{verifier}", Vote, lambda: self._stages.panel.vote(verifier, case))
            self._report(Voted(cast))
            return cast

        self._report(Stage(self._attempt.generation, "vote"))
        try:
            return tally(await together(map(vote, VERIFIERS)))
        except Spoiled as error:
            return Verdict("invalid", str(error))

    async def _once(self, name: str, shape: type[T], step: Callable[[], Awaitable[T]]) -> T:
        if (result := self._store.step(self._attempt, name, shape)) is None:
            self._store.save_step(self._attempt, name, result := await step())
        return result
