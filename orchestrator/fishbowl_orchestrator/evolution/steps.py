"""What the stages of an attempt hand to each other. Each is saved as it ends, so these are a stored format."""

from msgspec import Struct


class Proposal(Struct, frozen=True):
    """A child in genomes.git, or else the `problem` that left the agent without one."""

    commit: str | None = None
    rationale: str = ""
    problem: str | None = None


class Checked(Struct, frozen=True):
    error: str | None = None


class Void(Exception):
    """The step gave nothing that a model can be held to. The attempt has no outcome, and is not counted."""

    def __init__(self, cause: str, *, for_money: bool = False) -> None:
        super().__init__(cause)
        # The next call pauses for money, so this says nothing about the run's health.
        self.for_money = for_money
