"""What history is made of."""

from typing import Literal

from msgspec import Struct

from fishbowl_orchestrator.genome.shape import Shape

Kind = Literal["seed", "generation", "edit", "rollback"]
Outcome = Literal["accepted", "rejected", "crashed", "invalid"]

# The strand under which scores of the whole proposal are stored.
WHOLE = "whole"
SOLO = "solo"
# The two strands of a helix, each with the one that it writes to.
OTHER = {"yin": "yang", "yang": "yin"}


class Score(Struct, frozen=True):
    dimension: str
    value: float
    strand: str = WHOLE


class Vote(Struct, frozen=True):
    """One verifier's verdict. One that stayed malformed has no scores, and is never a yes."""

    verifier: str
    accept: bool
    reason: str
    scores: tuple[Score, ...] = ()

    @property
    def total(self) -> float:
        return sum(score.value for score in self.scores if score.strand == WHOLE)


class Attempt(Struct, frozen=True):
    """A try at a generation that has no outcome yet. `parent` is a history entry's id."""

    id: int
    generation: int
    parent: int
    demo: bool
    helix: bool = False


class Part(Struct, frozen=True):
    """What one strand of a helix came back with. With a `problem`, none of it is in the child."""

    strand: str
    rationale: str
    commit: str | None
    problem: str | None


class Dropped(Struct, frozen=True):
    """A change that the merge did not keep."""

    strand: str
    path: str
    why: str


class Verdict(Struct, frozen=True):
    """How an attempt ended."""

    outcome: Outcome
    reason: str
    rationale: str = ""
    score: float | None = None
    scores: tuple[Score, ...] = ()
    votes: tuple[Vote, ...] = ()
    # The error that earned the attempt its retry, if it had one.
    retried_after: str | None = None
    parts: tuple[Part, ...] = ()
    dropped: tuple[Dropped, ...] = ()
    shape: Shape | None = None


class Entry(Struct, frozen=True):
    """A line of history. `generation` is the counter as this entry left it, and only a generation moves it."""

    id: int
    kind: Kind
    generation: int
    time: float
    parent: int | None
    # A commit in genomes.git. An attempt that made no usable change has none.
    genome: str | None
    summary: str
    verdict: Verdict | None = None
    cost: int = 0
    # Whether the demo provider, which is not a model, had a hand in it.
    demo: bool = False
