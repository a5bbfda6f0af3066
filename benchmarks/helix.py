"""A helix generation beside a solo one, when every model call takes the same time."""

import json
import time
from datetime import datetime

from benchmarks.pairs import report
from support.cli import Folder
from support.provider import serve_provider, strands, turns, use

LATENCY, GENERATIONS = 10, 3
LOOK = use("list_files")
WORK = use("read_file", path="memory.md"), use("run_command", command="echo $$ $(date +%N) >> memory.md")
# The same four turns each. A strand sends its letter with its first look around, as its instructions allow.
STRAND = turns([use("write_letter", text="Hello"), LOOK], *WORK)
PLAYS = {"solo": turns(LOOK, *WORK), "helix": strands(yin=STRAND, yang=STRAND)}


def generation_times(folder):
    began = None
    for event in map(json.loads, (folder / ".fishbowl/events.log").read_text().splitlines()):
        now = datetime.fromisoformat(event["timestamp"]).timestamp()
        began = began or (now if event["event"] == "stage" else None)
        if event["event"] == "recorded":
            yield now - began
            began = None


def main(home):
    times = {}
    with serve_provider() as provider:
        provider.intercept = lambda stage, _: time.sleep(LATENCY * (stage != "probe"))
        for name, play in PLAYS.items():
            provider.script["propose"] = play
            folder = Folder(home / name).init(provider)
            folder.configure(evolution={"strands": name})
            folder("up", "--generations", GENERATIONS, timeout=None)
            times[name] = list(generation_times(folder))
    report("a helix generation, beside a solo", list(zip(times["helix"], times["solo"], strict=True)), "s")
