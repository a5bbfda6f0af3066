"""Measuring two things side by side."""

import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from itertools import accumulate
from math import comb
from statistics import median

from fishbowl_orchestrator.sandbox.docker import labels
from fishbowl_orchestrator.sandbox.docker.daemon import Daemon
from fishbowl_orchestrator.sandbox.docker.images import Images

# A process's peak of memory includes the size of the one that forked it, so this small one starts what is measured.
# Linux gives the peak in KiB.
STARTER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[2:], check=True)
seconds = time.perf_counter() - began
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
with open(sys.argv[1], "w") as figures:
    print(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6, file=figures)
"""


@dataclass(frozen=True)
class Measured:
    seconds: float
    cpu_seconds: float
    megabytes: float
    output: str


def seconds(command, **options):
    began = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, stdin=subprocess.DEVNULL, **options)
    return time.perf_counter() - began


def measured(command, **options):
    """Runs a command, and returns what it took and what it printed."""
    with tempfile.NamedTemporaryFile("w+") as figures:
        starter = [sys.executable, "-c", STARTER, figures.name]
        done = subprocess.run([*starter, *command], check=False, capture_output=True, text=True, **options)
        if done.returncode:
            sys.exit(done.stderr)
        return Measured(*map(float, figures.read().split()), done.stdout)


def in_turns(ours, theirs, rounds):
    """After one round to warm up. Taking turns gives both the same noise."""
    return [(ours(), theirs()) for _ in range(rounds + 1)][1:]


def median_interval(ordered):
    """The two values that hold the true median between them in at least 95% of runs. It takes six values."""
    count = len(ordered)
    ways = accumulate(comb(count, below) for below in range(count))
    cut = sum(way / 2**count <= 0.025 for way in ways)
    return (ordered[cut - 1], ordered[-cut]) if cut else None


def report(name, pairs, unit, target=""):
    """The median of each side, and the median and range of the ratios, with that median's 95% interval."""
    ratios = sorted(ours / theirs for ours, theirs in pairs)
    ours, theirs = (median(side) for side in zip(*pairs, strict=True))
    spread = f"{median(ratios):.4g} ({ratios[0]:.4g} to {ratios[-1]:.4g}, n = {len(ratios)})"
    if interval := median_interval(ratios):
        spread += ", 95% in {:.3g} to {:.3g}".format(*interval)
    print(f"{name:34}{ours:9.4g} beside {theirs:9.4g} {unit:5} ratio {spread:58}{target}", flush=True)


def docker_run(image, *options, run="bench"):
    """The start of a command line. It carries a label, so that what it leaves can be told from others' containers."""
    tag = Images(Daemon(), print).own(image)
    return ["docker", "run", "--rm", "--label", f"{labels.RUN}={run}", *options, tag]
