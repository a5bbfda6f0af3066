"""Propose: the agent changes a private copy of its genome, in a sandbox."""

from contextlib import suppress
from dataclasses import dataclass, replace

import msgspec

from fishbowl_agent import wire
from fishbowl_orchestrator.access import Permit, governed_door
from fishbowl_orchestrator.events import Acted
from fishbowl_orchestrator.evolution.steps import Void
from fishbowl_orchestrator.fuel.fuel import Fuel, Tab
from fishbowl_orchestrator.gateway.gateway import Gateway
from fishbowl_orchestrator.genome.archive import ARCHIVE_BYTES, pack, unpack
from fishbowl_orchestrator.genome.genome import BadGenome, Genome
from fishbowl_orchestrator.mounts.source import with_source
from fishbowl_orchestrator.rig import Rig
from fishbowl_orchestrator.sandbox.interface import DATA, Completed, Sandbox, Sandboxes, SandboxFault
from fishbowl_orchestrator.sandbox.kit import kit_command
from fishbowl_orchestrator.store.records import Attempt
from fishbowl_orchestrator.tasks import supervised
from fishbowl_orchestrator.text import clip, one_line
from fishbowl_proxy.protocol import Caller

LONGEST_RATIONALE = 8000
GAVE_UP = {
    "turns": "the agent ran out of turns",
    "context": "the agent ran out of context",
    "refusal": "the model refused",
    "no_answer": "the model gave no answer",
    "request": "a request of the agent's was refused",
}


class Unusable(Exception):
    """A model answered, but the agent left no usable change."""


@dataclass(frozen=True)
class AgentProposer:
    rig: Rig
    sandboxes: Sandboxes
    gateway: Gateway
    fuel: Fuel

    async def propose(self, attempt: Attempt, genome: Genome, instructions: str, *, retry: bool) -> tuple[Genome, str]:
        """The child and its rationale. Raises `Unusable` or `Void`."""
        caller = Caller(f"proposer-{attempt.id}", "proposer", attempt.generation, attempt.id)
        with self.fuel.tab(caller) as tab:
            # A model has answered for this attempt already, so a retry that cannot even start is the child's fault.
            tab.answered = retry
            try:
                result = await self._in_sandbox(caller, tab, genome, instructions)
            except (Unusable, BadGenome, SandboxFault) as error:
                problem = str(error) if isinstance(error, Unusable) else f"the agent's files cannot be used: {error}"
                raise _blame(tab, problem) from None
            if not tab.answered or tab.spoiled or tab.out_of_fuel:
                raise _blame(tab, "the agent finished without an answer from the model")
            return result

    async def _in_sandbox(self, caller: Caller, tab: Tab, genome: Genome, instructions: str) -> tuple[Genome, str]:
        permit, settings = Permit(self.rig.project), self.rig.settings
        async with governed_door(self.gateway, caller, permit, settings) as door:
            spec, watch = with_source(self.rig.spec("proposer"), self.rig.project, settings.current)
            spec = replace(spec, door=door, env=permit.environment(settings.current))
            async with self.sandboxes.open(spec) as sandbox, supervised(watch.run()):
                await sandbox.put(DATA, pack(genome))
                rationale = await self._work(sandbox, tab, instructions)
                return unpack(await sandbox.get(DATA, ARCHIVE_BYTES)), clip(rationale, LONGEST_RATIONALE)

    async def _work(self, sandbox: Sandbox, tab: Tab, instructions: str) -> str:
        settings, dialect = self.rig.settings.initial, self.rig.source.provider.dialect
        limits = settings.evolution.max_turns, settings.evolution.max_tokens, settings.evolution.command_timeout
        task = wire.Task(dialect, settings.models.proposer, instructions, *limits)
        last: wire.Event | None = None

        def hear(line: bytes) -> None:
            nonlocal last
            with suppress(ValueError, RecursionError):
                last = wire.decode_event(line)
                if isinstance(last, wire.Used):
                    self.rig.report(Acted(last.action, last.subject, last.ok))

        done = await sandbox.run(
            kit_command("agent"),
            stdin=msgspec.json.encode(task),
            timeout=settings.sandbox.timeout,
            held=lambda: self.fuel.holds(tab),
            on_line=hear,
        )
        if done.limit or not isinstance(last, wire.Finished):
            raise Unusable(_why_not(done, last))
        return last.rationale


def _why_not(done: Completed, last: wire.Event | None) -> str:
    if done.limit:
        return f"the sandbox was stopped at its {done.limit} limit"
    if isinstance(last, wire.GaveUp):
        return GAVE_UP[last.cause] + (f": {one_line(last.detail, 500)}" if last.detail else "")
    said = one_line(done.stderr.decode(errors="replace")[-400:], 400)
    return f"the agent ended with exit code {done.exit_code}" + (f": {said}" if said else "")


def _blame(tab: Tab, problem: str) -> Unusable | Void:
    """Whether a step that went wrong counts against the attempt. Only what the gateway saw decides."""
    if tab.starved:
        return Void("a reply was cut short by the budget", for_money=True)
    if tab.answered and not tab.out_of_fuel:
        return Unusable(tab.spoiled or problem)
    if tab.failure:
        return Void(f"{problem} (the provider's last word: {one_line(tab.failure.message)})")
    return Void(tab.spoiled or problem)
