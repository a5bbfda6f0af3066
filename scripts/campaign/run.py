"""Faults, one after another, with the promises checked after each."""

import random
import subprocess
from dataclasses import dataclass
from itertools import count

from campaign.copies import Copies
from campaign.evolving import Evaluator, Panel
from campaign.project import open_project
from campaign.promises import Promises
from campaign.tasks import Tasks

# How many of every ten faults each kind of project gets.
SHARES = {Evaluator: 3, Tasks: 3, Panel: 2, Copies: 2}
# A check reads all that a project has stored, so a new project takes over before that gets slow.
MOST_FAULTS_A_PROJECT = 60


@dataclass(frozen=True)
class Round:
    """One project, and the faults that are done to it."""

    kind: type
    name: str
    faults: list


def deal(total, seed, *, own_disk):
    """Returns rounds with this many faults in all. Each of a kind's faults comes up before any comes up again."""
    kinds = [kind for turn in range(max(SHARES.values())) for kind, share in SHARES.items() if turn < share]
    rounds = []
    for kind in SHARES:
        wanted = sum(kinds[number % len(kinds)] is kind for number in range(total))
        chance = random.Random(f"{seed} {kind.kind}")
        deck = [name for name in kind.faults if own_disk or "fill_disk" not in name]
        faults = [name for _ in range(wanted // len(deck) + 1) for name in chance.sample(deck, len(deck))][:wanted]
        for number, start in zip(count(), range(0, wanted, MOST_FAULTS_A_PROJECT)):
            rounds.append(Round(kind, f"{kind.kind}-{number}", faults[start : start + MOST_FAULTS_A_PROJECT]))
    # With the long ones first, none is left to run alone at the end.
    return sorted(rounds, key=lambda one: -len(one.faults))


def play(one, seed, scratch, *, own_disk, keep_in=None):
    """Yields each fault of a round with what came of it, and then what the project did.

    Raises `AssertionError` if a promise breaks. The project and its commands' output are then copied to `keep_in`.
    """
    chance = random.Random(f"{seed} {one.name}")
    with open_project(one.kind, scratch / one.name, own_disk=own_disk) as project:
        promises = Promises(project)
        try:
            for name in one.faults:
                project.providers.failed.clear()
                ending = project.suffer(name, chance)
                promises.check()
                yield {"fault": name, "ending": ending, "providers": sorted(project.providers.failed)}
            project.finish()
            promises.check()
        except AssertionError as broken:
            broken.add_note(f"In {one.name}, whose last command said:\n{project.folder.started[-1].said()[-3000:]}")
            if keep_in:
                kept = keep_in / f"broken-{seed}-{one.name}"
                subprocess.run(["cp", "-a", scratch / one.name, kept], check=False)
                broken.add_note(f"The project is kept in {kept}.")
            raise
        ((generations, tries, confirmed),) = project.rows(
            "SELECT (SELECT count(*) FROM entries WHERE kind = 'generation'), count(result),"
            " total(json_extract(result, '$.confirmed')) FROM confirmations"
        )
        yield {"generations": generations, "tries of confirm": tries, "confirmed": int(confirmed)}
