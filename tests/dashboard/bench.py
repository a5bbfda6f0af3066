"""Times each view on a made-up history: `PYTHONPATH=tests .venv/bin/python -m dashboard.bench FOLDER [GENERATIONS]`.

FOLDER is filled on the first run, and reused by the next.
"""

import random
import sys
import time
from pathlib import Path
from statistics import median

from dashboard.made_up import add, measured, pause, votes
from dashboard.pages import VIEWS, Tab, chromium, serve, write_report
from fishbowl_orchestrator.records.axis import Axis
from fishbowl_orchestrator.records.history import Score
from fishbowl_orchestrator.store.store import open_store
from support.cli import Folder
from support.logs import Writer

REQUESTS_A_GENERATION, REPEATS = 10, 3
CALL = "INSERT INTO calls VALUES (NULL, ?, ?, 'host', 'r', ?, ?, 'm', 'measured', 1e5, '2026-01-01', 0, NULL, 0, 'p')"


def fill(folder, generations):
    chance, log = random.Random(0), Writer(folder.init().project.state)
    with open_store(folder.project) as store:
        store.db.execute("PRAGMA synchronous = OFF")
        store.archive.adopt("1", [Axis("width", 0, 1), Axis("height", 0, 1)])
        for number in range(1, generations + 1):
            measure = measured(chance.gauss(number**0.5, 9), (chance.randrange(6), chance.randrange(6)))
            outcome = "accepted" if store.archive.admits(measure) else "rejected"
            parent = store.history.entry(chance.choice(store.archive.elites() or [1])).generation
            # Only some have a commit of their own, since making one takes longer than all the rest.
            files = {"memory.md": f"{number}\n" * 100} if outcome == "accepted" else None
            verdict = {"rationale": "A change. " * 30, "votes": votes("A reason. " * 30)}
            scores = tuple(Score(f"mark_{name}", chance.randrange(11)) for name in "abcde")
            add(store, outcome, parent=parent, files=files, measure=measure, scores=scores, **verdict)
            for author in ("yin", "yang"):
                store.letters.post(number, author, "Dear other. " * 40)
            for _ in range(REQUESTS_A_GENERATION):
                log.add(generation=number, host=f"site-{chance.randrange(50)}.example.com")
                store.db.execute(CALL, (log.run, time.time(), number, number))
            if chance.random() < 0.0005:
                pause(store, "run", time.time(), time.time())


def seconds(action, *arguments):
    began = time.perf_counter()
    return action(*arguments), time.perf_counter() - began


def main(path, generations="10000"):
    folder = Folder(Path(path).resolve())
    if not (folder / "fishbowl.toml").exists():
        fill(folder, int(generations))
    report, took = seconds(write_report, folder)
    print(f"report: written in {took:.1f} s, {(folder / 'report.html').stat().st_size / 1e6:.1f} MB")
    routes = [*VIEWS[1:], f"generations/{generations}", ""]
    try:
        with chromium() as browser:
            for name, address in (("live", serve(folder)), ("report", report)):
                tab, took = seconds(Tab, browser, address)
                print(f"{name}: first load {took:.2f} s")
                rounds = [[seconds(tab.open, route)[1] for route in routes] for _ in range(REPEATS)]
                for route, times in zip(routes, zip(*rounds, strict=True), strict=True):
                    print(f"{name}: {route or 'overview'} {median(times):.2f} s")
                assert tab.faults + tab(".problem").all_inner_texts() == [], tab.text
    finally:
        folder.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
