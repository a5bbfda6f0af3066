"""`doctor` passes on a sound engine, and fails when a guard is off."""

import sys

from support.cli import finish

PROMISES = {f"P{number}" for number in range(1, 10)}
# The sandbox keeps no network, since nothing here may reach past loopback.
UNGUARDED = """
from fishbowl_orchestrator.sandbox import engine, reaper
import contextlib
guarded = engine.host_config
def unguarded(*arguments):
    config = guarded(*arguments)
    return config | {"read_only": False, "cap_drop": [], "pids_limit": None, "mem_limit": None, "memswap_limit": None}
engine.host_config = unguarded
reaper.reaper = contextlib.nullcontext
from fishbowl_orchestrator.doctor import proof
proof.REAPER_SECONDS = 1
import fishbowl.__main__
"""


def test_each_promise_is_proved(project, provider):
    findings = project.json("doctor")
    assert {finding["name"] for finding in findings} == PROMISES | {
        "engine",
        "images",
        "prices",
        "credential",
        "limits",
    }
    assert all(finding["ok"] for finding in findings)
    assert provider.bill == 0


def test_a_guard_that_is_off_a_limit_that_is_ignored_and_a_bad_key_each_fail(project, provider):
    provider.keys = set()
    said = finish(project.start("doctor", command=[sys.executable, "-Pc", UNGUARDED]), 1)
    assert [line.split()[1] for line in said.splitlines() if line.startswith("FAIL")] == [
        "credential",
        "P3",
        "limits",
        "P9",
    ]
    assert "/ is writable, it has capabilities" in said
    assert "ignores the limit on pids, memory" in said
