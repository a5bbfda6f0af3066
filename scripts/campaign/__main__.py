"""Does random faults to several projects side by side, and checks the promises after each."""

import argparse
import os
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from campaign import tally
from campaign.run import SHARES, deal, play
from support.scratch import scratch_home


def read_arguments():
    parser = argparse.ArgumentParser("scripts/faults", description=__doc__)
    parser.add_argument("count", nargs="?", type=int, default=200, help="how many faults (200)")
    parser.add_argument("seed", nargs="?", type=int, default=0, help="which faults, and in what order (0)")
    parser.add_argument("--tally", type=Path, help="a file to add to, so that the runs of several seeds add up")
    parser.add_argument("--only", choices=[kind.kind for kind in SHARES], help="do only this kind of project's share")
    parser.add_argument("--jobs", type=int, default=4, help="how many projects run at once (4)")
    arguments = parser.parse_args()
    if arguments.tally and arguments.count and arguments.seed in {one["seed"] for one in tally.read(arguments.tally)}:
        parser.error(f"{arguments.tally} has the seed {arguments.seed} already. Choose another.")
    return arguments


def main():
    arguments = read_arguments()
    seed, own_disk, began = arguments.seed, os.getuid() == 0, time.monotonic()
    keep_in = arguments.tally and arguments.tally.parent
    if not own_disk:
        print("No disk is filled: mounting a small one takes root.")

    def note(one, line):
        tally.add(file, {"seed": seed, "project": one.name, **line})
        print(f"{time.monotonic() - began:6.0f} s  {one.name:13}", *line.values(), flush=True)

    def run(one):
        """A round that breaks ends there, and the others go on."""
        try:
            for line in play(one, seed, home, own_disk=own_disk, keep_in=keep_in):
                note(one, line)
        except Exception as broken:  # noqa: BLE001
            traceback.print_exc()
            note(one, {"broken": repr(broken)[:500]})

    rounds = [one for one in deal(arguments.count, seed, own_disk=own_disk) if arguments.only in (None, one.kind.kind)]
    with scratch_home() as home:
        file = arguments.tally or home / "tally.jsonl"
        with ThreadPoolExecutor(arguments.jobs) as projects:
            list(projects.map(run, rounds))
        lines = tally.read(file)
    print(tally.summary(lines))
    sys.exit(any("broken" in line for line in lines))


main()
