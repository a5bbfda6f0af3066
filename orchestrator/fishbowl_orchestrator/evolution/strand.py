"""One strand's work: a proposal, its check, and one retry with the real error."""

from dataclasses import dataclass, field, replace

from fishbowl_orchestrator.agent.driver import Unusable
from fishbowl_orchestrator.evaluation.code import fingerprint
from fishbowl_orchestrator.events import Stage
from fishbowl_orchestrator.evolution import library
from fishbowl_orchestrator.evolution.brief import sizes
from fishbowl_orchestrator.evolution.propose import Commission
from fishbowl_orchestrator.evolution.stages import Stages
from fishbowl_orchestrator.evolution.steps import Checked, Proposal, Steps
from fishbowl_orchestrator.genome.diff import diff
from fishbowl_orchestrator.genome.genome import BadGenome, Genome, admit
from fishbowl_orchestrator.store.records import Outcome, Stumble
from fishbowl_orchestrator.text import clip, one_line

# Verifiers must read all of a change, so a longer one is refused rather than clipped.
LONGEST_DIFF = 200_000
LONGEST_FIX = 3000


@dataclass(frozen=True)
class Child:
    """It passed its check, unless it has a `fate`."""

    commit: str | None
    rationale: str
    fate: tuple[Outcome, str] | None = None
    retried_after: str | None = None
    checked: Checked = field(default_factory=Checked)
    helpers: dict[str, bytes] = field(default_factory=dict)
    stumbles: tuple[Stumble, ...] = ()


class Strand:
    """`name` is solo, yin, yang, or merge for the work of mending a merged child."""

    def __init__(self, name: str, steps: Steps, stages: Stages) -> None:
        self._name, self._steps, self._stages = name, steps, stages
        self._attempt, self._genomes = steps.attempt, steps.store.genomes
        self._parent_entry = steps.store.history.entry(self._attempt.parent)
        self.parent = steps.store.inheritance(self._attempt)

    async def run(self) -> Child:
        """Raises `Void`."""
        instructions = self._stages.briefer.instructions(self._attempt, self.parent, self._name)
        return await self.checked(await self._propose("propose", self.parent, instructions))

    async def checked(self, proposal: Proposal) -> Child:
        if proposal.commit is None:
            return Child(None, proposal.rationale, ("invalid", proposal.problem or ""))
        first = await self._check("check", proposal, proposal.commit)
        if not (error := first.checked.error) or not self._stages.settings.retry:
            return first
        broken = self._genomes.genome(proposal.commit)
        instructions = self._stages.briefer.repair(self._attempt, broken, proposal.rationale, error)
        retry = await self._propose("retry", broken, instructions)
        if retry.commit is None:
            reason = f"its retry failed ({retry.problem}) after: {error}"
            return replace(first, fate=("crashed", reason), retried_after=error)
        second = await self._check("recheck", retry, retry.commit)
        fix = None if second.fate else clip(diff(broken, self._genomes.genome(retry.commit)), LONGEST_FIX)
        stumbles = (Stumble(error, fix), *second.stumbles)
        return replace(second, retried_after=error, helpers=first.helpers | second.helpers, stumbles=stumbles)

    def proposal(self, child: Genome, rationale: str, helpers: dict[str, bytes]) -> Proposal:
        settings = self._stages.settings
        try:
            child = admit(library.trimmed(child).items()) if settings.library else child
        except BadGenome as error:
            return Proposal(None, rationale, f"its files cannot be used: {error}")
        if child == self.parent:
            return Proposal(None, rationale, "the child is identical to its parent")
        if settings.measured and fingerprint(child) == fingerprint(self.parent):
            return Proposal(
                None, rationale, "the child's code is identical to its parent's, but for comments and spacing"
            )
        if self._stages.panel and len(diff(self.parent, child)) > LONGEST_DIFF:
            return Proposal(None, rationale, f"its diff is over the {LONGEST_DIFF:,} characters that verifiers read")
        title = one_line(rationale.strip().partition("\n")[0], 100)
        message = f"Generation {self._attempt.generation}: {title}"
        return Proposal(self._genomes.commit(child, self._parent_entry.genome, message), rationale, None, helpers)

    async def _propose(self, step: str, genome: Genome, instructions: str) -> Proposal:
        async def propose() -> Proposal:
            self._stages.report(Stage(self._attempt.generation, step, self._name))
            stocked, admitted = self._stocked(genome), self._steps.store.library.find
            known = frozenset(name for name, source in library.helpers(stocked).items() if admitted(name, source))
            work = Commission(self._attempt, self._name, stocked, instructions, step == "retry", known)
            try:
                child, rationale = await self._stages.proposer.propose(work)
            except Unusable as error:
                return Proposal(problem=str(error))
            offers = library.contributed(work.genome, child) if self._stages.settings.library else {}
            return self.proposal(child, rationale, offers)

        return await self._steps.once(f"{self._name}:{step}", Proposal, propose)

    def _stocked(self, genome: Genome) -> Genome:
        """A helper that the genome has already stays at that version."""
        if not self._stages.settings.library:
            return genome
        offered = {helper.name: helper.source for helper in self._steps.store.library.offered()}
        return library.holding(genome, offered | library.helpers(genome))

    async def _check(self, step: str, proposal: Proposal, commit: str) -> Child:
        checker, measurer = self._stages.checker, self._stages.measurer

        async def check() -> Checked:
            self._stages.report(Stage(self._attempt.generation, step, self._name))
            child = self._genomes.genome(commit)
            checked = self._oversized(child) or (await checker.check(child) if checker else Checked())
            return await measurer.check(child) if measurer and not checked.error else checked

        # A check that was saved under another judge, or another version of the evaluator, does not count.
        judge = self._stages.settings.judge + (f":{measurer.evaluator.version}" if measurer else "")
        checked = await self._steps.once(f"{self._name}:{step}:{judge}:{commit}", Checked, check)
        child = Child(commit, proposal.rationale, checked=checked, helpers=proposal.helpers)
        if error := checked.error:
            return replace(child, fate=("crashed", error), stumbles=(Stumble(error),))
        return child

    def _oversized(self, child: Genome) -> Checked | None:
        """A file that a person made too long may stay so, but may not grow."""
        settings = self._stages.settings
        for was, now in zip(sizes(self.parent, settings), sizes(child, settings), strict=True):
            if now.used > max(now.limit, was.used):
                return Checked(f"{now.name} has {now.used:,} characters, and its limit is {now.limit:,}. Compress it.")
        return None
