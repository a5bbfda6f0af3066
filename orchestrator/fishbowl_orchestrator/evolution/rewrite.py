"""Propose in one call: the model is shown the files, and answers with those that it changed. No genome code runs."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from fishbowl_orchestrator.agent.driver import Unusable
from fishbowl_orchestrator.agent.host_calls import HostCalls, Spoiled
from fishbowl_orchestrator.evaluation.code import code_of
from fishbowl_orchestrator.evolution import library
from fishbowl_orchestrator.evolution.propose import LONGEST_RATIONALE, Commission
from fishbowl_orchestrator.evolution.steps import Void
from fishbowl_orchestrator.fuel.fuel import HOST
from fishbowl_orchestrator.genome.genome import MEMORY, PROMPT, BadGenome, File, Genome, admit, text
from fishbowl_orchestrator.prompts import render
from fishbowl_orchestrator.settings.schema import Evolution
from fishbowl_orchestrator.text import clip

MOST_SHOWN = 300_000
FENCE = re.compile(r"(`{3,})[^`]*")
# A line that is only a path, however it is dressed up as a heading.
HEADING = re.compile(r"[#*`\s]*(?:[Ff]ile:)?[*`\s]*(?:/work/data/|\./)?([\w./-]*\w\.\w+)[*`:\s]*")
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
        """Helpers are known by their summaries, except in a retry, where the fault may be in one of the child's own."""
        genome = code_of(work.genome) if self.settings.measured else work.genome
        used = library.trimmed(genome) if work.retry else {}
        shown = {}
        for path in genome:
            if not (self.settings.library and path.startswith(library.FOLDER)) or path in used.keys() - {library.INDEX}:
                with suppress(UnicodeDecodeError):
                    shown[path] = text(genome, path)
        return shown


def apply(genome: Genome, reply: str, shown: list[str]) -> tuple[Genome, str]:
    """The child and the rationale. Raises `Unusable`."""
    prose: list[str] = []
    blocks = list(_blocks(reply, prose))
    named = {path: source for path, source in blocks if path}
    programs = [path for path in shown if not path.startswith(library.FOLDER)]
    if not named and len(blocks) == len(programs) == 1:
        named = {programs[0]: blocks[0][1]}
    if not named:
        raise Unusable("the reply held no file" if reply.strip() else "the model gave no answer")
    files = dict(genome)
    for name, source in named.items():
        path = (
            f"tools/{name}" if name not in genome and (f"tools/{name}" in genome or name.startswith("lib/")) else name
        )
        files[path] = File(source.encode(errors="replace"), path in genome and genome[path].executable)
        if not source.strip():
            del files[path]
    try:
        return admit(files.items()), clip("\n".join(prose).strip(), LONGEST_RATIONALE)
    except BadGenome as error:
        raise Unusable(f"the reply's files cannot be used: {error}") from None


def _blocks(reply: str, prose: list[str]) -> Iterator[tuple[str | None, str]]:
    """Each fenced block, with the path in the line above it. All other lines go to `prose`."""
    lines = iter(reply.replace("\r\n", "\n").split("\n"))
    for line in lines:
        if not (opening := FENCE.fullmatch(line)):
            prose.extend([line] if line.strip() else [])
            continue
        heading = HEADING.fullmatch(prose[-1]) if prose and len(prose[-1]) < 200 else None
        if heading:
            prose.pop()
        body = []
        for inner in lines:
            if inner.rstrip() == opening[1]:
                break
            body.append(inner + "\n")
        else:
            raise Unusable("a block of code in the reply was never closed")
        yield heading[1] if heading else None, "".join(body)
