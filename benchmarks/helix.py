"""A helix generation beside a solo one, when every model call takes the same time. Run it with scripts/bench."""

import json
import os
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path
from statistics import fmean

from support.cli import Folder
from support.provider import serve_provider, strands, turns, use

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


def main(latency, generations):
    means = {}
    with tempfile.TemporaryDirectory() as scratch, serve_provider() as provider:
        os.environ.setdefault("DOCKER_CONFIG", str(Path.home() / ".docker"))
        os.environ["HOME"] = scratch
        for name in [name for name in os.environ if name.startswith(("ANTHROPIC_", "FISHBOWL_", "XDG_STATE"))]:
            del os.environ[name]
        provider.intercept = lambda stage, _: time.sleep(latency * (stage != "probe"))
        for name, play in PLAYS.items():
            provider.script["propose"] = play
            folder = Folder(Path(scratch, name)).init(provider)
            folder.configure(evolution={"strands": name})
            folder("up", "--generations", generations, timeout=None)
            times = list(generation_times(folder))
            means[name] = fmean(times)
            print(f"{name:6}{means[name]:6.1f} s a generation ({min(times):.1f} to {max(times):.1f})")
    print(f"ratio {means['helix'] / means['solo']:6.2f}")


if __name__ == "__main__":
    main(float(sys.argv[1]), int(sys.argv[2]))
