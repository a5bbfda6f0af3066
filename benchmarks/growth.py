"""Time and peak memory at the usual size and at ten times that: a repository, a task set, a conversation, a history.

Each figure is of a whole process. Starting one would hide how the work itself grows, so each is also run on next to
nothing, and the ratios are of what it takes beyond that. It needs no engine.
"""

import os
import random
import sys

from benchmarks.copies import sources
from benchmarks.pairs import measured
from dashboard.bench import fill
from fishbowl_orchestrator.sandbox.kept.record import find_kept
from fishbowl_proxy.audit.records import Action, Outcome
from support.cli import FISHBOWL, Folder
from support.logs import Writer
from support.long_conversation import conversation
from support.provider import KEY
from support.repositories import git, make_repository
from support.solving import add_task

ROUNDS = int(os.environ.get("ROUNDS", "3"))
# A smaller difference from the start is noise, and counts as this much.
LEAST_SECONDS, LEAST_MB = 0.1, 2
COPY = "import pathlib, sys; from support.copies import Pair; Pair(pathlib.Path(sys.argv[1]), sys.argv[2]).start()"
READ_TASKS = """
from pathlib import Path
from fishbowl_orchestrator.commands.confirm.answers import stored_answers
from fishbowl_orchestrator.commands.confirm.sealed_text import search_log
from fishbowl_orchestrator.evaluation.tasks.reader import read_tasks
from fishbowl_orchestrator.genome.genome import File
from fishbowl_orchestrator.known_secrets import KnownSecrets
tasks = read_tasks(Path("evaluator"), KnownSecrets({}))
"""
SEARCH_FOR_CHEATS = f"""{READ_TASKS}
search_log(Path(".fishbowl"), tasks)
stored_answers(tasks.open + tasks.sealed, {{}}, {{"memory.md": File(Path("answers").read_bytes())}})
"""


def python(script, *arguments):
    return [sys.executable, "-c", script, *map(str, arguments)]


def repository(folder, files):
    """A child may change one file in twenty, and the sandbox edits one in ten."""
    user = make_repository(folder / "repository", sources(files))
    git(user, "gc", "-q")
    for number in range(ROUNDS):
        name = f"box-{files}-{number}"
        setting_up = ["--from", user, "--edit", "part*/module*0/file*[02468].py", "--time", "true", "--no-check"]
        yield "init --from", [*FISHBOWL, "init", f"project-{number}", *setting_up]
        yield "the first copy", python(COPY, user, name)
        (copy,) = find_kept(name).copies.iterdir()
        for path in sorted(copy.glob("part*/*/*"))[::10]:
            path.write_text(path.read_text() + "edited\n")
        yield "diff", [*FISHBOWL, "diff", name]
        yield "apply", [*FISHBOWL, "apply", name]


def task_set(folder, tasks):
    """As many are sealed as are open. The genome holds each answer, and a proposer was sent each open task."""
    log = Writer(folder.init().project.state)
    chance = random.Random(0)
    answers = []
    for number, text in enumerate(sources(2 * tasks).values()):
        answers.append(chance.randrange(10**6))
        files = {"tests/expected": f"{answers[-1]}\n", "environment/input": text}
        add_task(folder, f"task-{number}", text[:500], files, folder="sealed" if number % 2 else "tasks")
        if not number % 2:
            log.chat([text[:500]], "Done", role="proposer")
    (folder / "answers").write_text("".join(f"The answer is {answer}\n" for answer in answers))
    for _ in range(ROUNDS):
        yield "reading the tasks", python(READ_TASKS)
        yield "confirm's searches", python(SEARCH_FOR_CHEATS)


def long_conversation(folder, turns):
    """As the gateway logs it, each reply has an action, and the next request has its outcome."""
    log = Writer(folder.init().project.state)
    for turn, (request, reply) in enumerate(conversation(turns)):
        action = Action(f"call-{turn}", "Bash", "command", f"cat file{turn}.py")
        seen = {"actions": (action,), "outcomes": (Outcome(f"call-{turn - 1}", failed=False),)}
        last = log.add(path="/v1/messages", model="m", sent=request, received=reply, **seen)
    for _ in range(ROUNDS):
        for command in ("summary", "actions", "verify"):
            yield f"audit {command}", [*FISHBOWL, "audit", command]
        yield "audit show", [*FISHBOWL, "audit", "show", last]


def history(folder, generations):
    fill(folder, generations)
    for _ in range(ROUNDS):
        for command in ("status", "history", "cost", "archive", "show 2", "audit summary", "report report.html"):
            yield command.removesuffix(" report.html"), [*FISHBOWL, *command.split()]


# Each job, with its unit, next to nothing of it, and its usual size.
JOBS = {
    "repository": (repository, "files", 20, 2000),
    "tasks": (task_set, "tasks", 1, 100),
    "conversation": (long_conversation, "turns", 2, 60),
    "history": (history, "generations", 2, 1000),
}


def least(job, folder, size):
    """Returns the least seconds and the least peak of memory of each of a job's commands."""
    runs = {}
    for name, command in job(folder, size):
        run = measured(command, cwd=folder.path)
        runs.setdefault(name, []).append((run.seconds, run.megabytes))
    return {name: [min(column) for column in zip(*figures, strict=True)] for name, figures in runs.items()}


def growth(start, usual, large, noise):
    return max(large - start, noise) / max(usual - start, noise)


def main(home):
    os.environ["ANTHROPIC_API_KEY"] = KEY
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
    git(home, "config", "--global", "gc.auto", 0)
    for title in os.environ.get("JOBS", " ".join(JOBS)).split():
        job, unit, nothing, usual = JOBS[title]
        sizes = [least(job, Folder(home / f"{title}-{size}"), size) for size in (nothing, usual, 10 * usual)]
        print(f"{title}, at {nothing}, {usual:,} and {10 * usual:,} {unit} (growth of about 10 at most)")
        for name in sizes[0]:
            times, peaks = zip(*(size[name] for size in sizes), strict=True)
            line = "  {:20}{:7.2f}{:7.2f}{:7.2f} s, growth {:5.1f}{:9.0f}{:6.0f}{:6.0f} MB, growth {:5.1f}"
            print(
                line.format(name, *times, growth(*times, LEAST_SECONDS), *peaks, growth(*peaks, LEAST_MB)), flush=True
            )
