"""Propose in one call: the model is shown the files, and answers with those that it changed. No genome code runs."""

import re
from contextlib import suppress
from dataclasses import dataclass

from fishbowl_orchestrator.agent.driver import Unusable
from fishbowl_orchestrator.agent.host_calls import HostCalls, Spoiled
from fishbowl_orchestrator.evaluation.code import code_of
from fishbowl_orchestrator.evolution import library
from fishbowl_orchestrator.evolution.propose import Commission
from fishbowl_orchestrator.evolution.reply import apply
from fishbowl_orchestrator.evolution.steps import Void
from fishbowl_orchestrator.fuel.fuel import HOST
from fishbowl_orchestrator.genome.genome import MEMORY, PROMPT, Genome, text
from fishbowl_orchestrator.prompts import render
from fishbowl_orchestrator.settings.schema import Evolution

MOST_SHOWN = 300_000
STOPS = {
    "refusal": "the model refused",
    "length": "the reply was cut off at evolution.max_tokens",
    "context": "the model ran out of context",
}


@dataclass(frozen=True)
class Rewriter:
    calls: HostCalls
    model: str
    settings: Evolution

    async def propose(self, work: Commission) -> tuple[Genome, str]:
        genome, attempt = work.genome, work.attempt
        shown = self._shown(work)
        system = "\n\n".join(filter(None, (text(genome, PROMPT), text(genome, MEMORY))))
        files = {
            path: (source, "`" * max(3, *(len(run) + 1 for run in re.findall("`*", source))))
            for path, source in shown.items()
        }
        question = render("rewrite", instructions=work.instructions, files=files)
        try:
            if len(question) > MOST_SHOWN:
                raise Void(f"the genome is over the {MOST_SHOWN:,} characters that one call can rewrite")
            caller = attempt.caller(HOST, "proposer")
            reply = await self.calls.ask(caller, self.model, system, question, self.settings.max_tokens)
        except Spoiled as error:
            raise (Unusable if error.answered or work.retry else Void)(str(error)) from None
        if reply.stop != "done":
            raise Unusable(STOPS[reply.stop])
        child, rationale = apply(genome, reply.text, list(shown))
        return {**child, **({PROMPT: genome[PROMPT]} if self.settings.measured else {})}, rationale

    def _shown(self, work: Commission) -> dict[str, str]:
        """Admitted helpers are known by their summaries, except in a retry, where the fault may be in one."""
        genome = code_of(work.genome) if self.settings.measured else work.genome
        used = library.trimmed(genome) if work.retry else {}
        hidden = {library.INDEX, *(path for path in map(library.path_of, work.helpers) if path not in used)}
        shown = {}
        for path in genome:
            if not (self.settings.library and path in hidden):
                with suppress(UnicodeDecodeError):
                    shown[path] = text(genome, path)
        return shown
