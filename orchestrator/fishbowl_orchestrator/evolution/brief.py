"""What a proposer is told. Every part is a window of fixed size, so the prompt does not grow with history."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fishbowl_orchestrator import trends
from fishbowl_orchestrator.evolution.panel import DIMENSIONS
from fishbowl_orchestrator.genome.genome import MEMORY, PROMPT, Genome, text
from fishbowl_orchestrator.genome.shape import tool_names
from fishbowl_orchestrator.money import dollars
from fishbowl_orchestrator.prompts import render
from fishbowl_orchestrator.settings.schema import Evolution
from fishbowl_orchestrator.store.records import OTHER, Attempt
from fishbowl_orchestrator.store.store import Store
from fishbowl_orchestrator.store.use import Evidence

GENERATIONS = 10
SETBACKS = 8
COSTS = 5
LETTERS = 6
DROPPED = 20


@dataclass(frozen=True)
class Size:
    name: str
    used: int
    limit: int


@dataclass(frozen=True)
class Brief:
    sizes: Sequence[Size]
    trends: Mapping[str, tuple[float, float]]
    costs: Sequence[str]
    stagnation: str | None


def sizes(genome: Genome, settings: Evolution) -> list[Size]:
    limits = {PROMPT: settings.prompt_limit, MEMORY: settings.memory_limit}
    return [Size(name, len(text(genome, name)), limit) for name, limit in limits.items()]


@dataclass(frozen=True)
class Briefer:
    store: Store
    settings: Evolution
    overrides: Path | None = None

    def evidence(self, attempt: Attempt, parent: Genome) -> Evidence:
        return self.store.use.evidence(tool_names(parent), demo=attempt.demo)

    def instructions(self, attempt: Attempt, parent: Genome, strand: str) -> str:
        history, letters = self.store.history, self.store.letters
        recent = history.recent(GENERATIONS)
        brief = Brief(
            sizes(parent, self.settings),
            {name: found for name in DIMENSIONS if (found := trends.trend(recent, name))},
            [dollars(entry.cost) for entry in recent[-COSTS:]],
            history.stagnation(),
        )
        last = recent[-1].verdict if recent else None
        return render(
            "propose",
            self.overrides,
            generation=attempt.generation,
            setbacks=[entry for entry in recent[-SETBACKS:] if entry.verdict and entry.verdict.outcome != "accepted"],
            brief=brief,
            use=self.evidence(attempt, parent),
            strand=strand,
            other=OTHER.get(strand),
            written=letters.has(attempt.generation, strand),
            letters=letters.latest(LETTERS, before=attempt.generation),
            dropped=[f"{d.path}: {d.why}" for d in (last.dropped if last else ()) if d.strand == strand][:DROPPED],
        )
