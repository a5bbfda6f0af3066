"""The first copy of a repository beside `git clone` of it, and `diff` after ten edits, at two sizes."""

import itertools
import os
import random
import shutil
from statistics import median

from benchmarks.pairs import in_turns, measured, report, seconds
from fishbowl_orchestrator.sandbox.kept.record import find_kept
from support.cli import FISHBOWL
from support.provider import KEY
from support.repositories import git, make_repository

SIZES = (2_000, 20_000)
PAIRS = 21
ROUNDS = 5
EDITS = 10


def main(home):
    os.environ["ANTHROPIC_API_KEY"] = KEY
    git(home, "config", "--global", "gc.auto", 0)
    names = (f"box{number}" for number in itertools.count())
    for size in SIZES:
        repository = make_repository(home / f"repository{size}", sources(size))
        git(repository, "gc", "-q")
        if size == max(SIZES):
            first_copy(repository, home, names)
        diff(repository, size, next(names))


def sources(size):
    """Files of about 4 kB, twenty to a folder, that compress as source code does."""
    chance = random.Random(size)
    words = ["".join(chance.choices("abcdefghijklmnopqrstuvwxyz_", k=chance.randint(2, 10))) for _ in range(2000)]
    lines = [" ".join(chance.choices(words, k=6)) + "\n" for _ in range(20_000)]
    paths = (f"part{number // 400}/module{number // 20}/file{number}.py" for number in range(size))
    return {path: "".join(chance.choices(lines, k=chance.randint(10, 180))) for path in paths}


def run(name, *flags):
    return seconds([*FISHBOWL, "run", "--name", name, *map(str, flags), "--", "true"])


def first_copy(repository, home, names):
    def beyond_the_start():
        start = run(next(names), "--keep")
        return run(next(names), "--copy", repository) - start

    def clone():
        shutil.rmtree(home / "clone", ignore_errors=True)
        return seconds(["git", "clone", "-q", repository, home / "clone"])

    report(f"first copy, {max(SIZES):,} files", in_turns(beyond_the_start, clone, PAIRS), "s", "at most 3")


def diff(repository, size, name):
    run(name, "--copy", repository)
    [copy] = find_kept(name).copies.iterdir()
    for path in random.Random(0).sample(sorted(copy.glob("part*/*/*")), EDITS):
        with path.open("a") as file:
            file.write("edited\n")
    diffs = [measured([*FISHBOWL, "diff", name]) for _ in range(ROUNDS)]
    middle, peak = median(diff.seconds for diff in diffs), max(diff.megabytes for diff in diffs)
    print(f"diff, {EDITS} edits in {size:,} files: {middle:.2f} s, {peak:.0f} MB (under 200)", flush=True)
