"""`fishbowl audit` beside `jq`, on the same made-up log.

Each figure is a whole process, from its start to its exit. It stops if the two ever give different answers.
"""

import json
import os
import random
import sys
import time
from collections.abc import Callable, Sequence
from itertools import accumulate
from pathlib import Path

from benchmarks.pairs import Measured, in_turns, measured, report
from fishbowl_orchestrator.audit.index.manifest import FOLDER, discard_index
from fishbowl_orchestrator.project.paths import Project
from fishbowl_orchestrator.project.trust import trust
from fishbowl_proxy.audit.log import AuditLog
from fishbowl_proxy.audit.records import RequestRecord, ResultRecord

FISHBOWL = str(Path(sys.executable).with_name("fishbowl"))
REQUESTS = 10**6
RUNS, DAYS, REQUESTS_A_GENERATION = 10, 30, 100
PAIRS = 9
QUICK_REPEATS = 9
PROVIDER = "models.example.com"
HOSTS = [f"site-{number}.example.com" for number in range(500)]
POPULARITY = list(accumulate(1 / rank for rank in range(1, len(HOSTS) + 1)))
SOUGHT = HOSTS[3]

# jq is given less to do. It joins no request to its result, sums no host's bytes and looks for no findings.
JQ_QUERY = f'select(.host == "{SOUGHT}" and .decision == "deny")'
JQ_SUMMARY = """reduce inputs as $r ({hosts: {}, denials: {}, bytes: 0, cost: 0};
    if $r.event == "request" then
        .hosts[$r.host] += 1 | if $r.decision == "deny" then .denials[$r.reason] += 1 else . end
    else .bytes += $r.bytes_received | .cost += $r.cost end)"""


def write_log(folder: Path, requests: int) -> None:
    """Three in ten are model calls. Of the rest, one in ten is denied and one in twenty fails."""
    folder.mkdir(parents=True)
    chance, start = random.Random(0), time.time() - DAYS * 86400
    logs = [AuditLog(folder, f"20270101-00000{run}-{run:08x}") for run in range(RUNS)]
    for number in range(requests):
        log, now = logs[number * RUNS // requests], start + number * DAYS * 86400 / requests
        log.write(request := _request(chance, now, number // REQUESTS_A_GENERATION + 1))
        log.write(_result(chance, request))


def _request(chance: random.Random, now: float, generation: int) -> RequestRecord:
    modelled = chance.random() < 0.3
    denied = not modelled and chance.random() < 0.1
    host = PROVIDER if modelled else chance.choices(HOSTS, cum_weights=POPULARITY)[0]
    return RequestRecord(
        time=now,
        sandbox=f"proposer-{generation}",
        role="proposer",
        generation=generation,
        attempt=generation,
        method="POST" if modelled else "GET",
        scheme="https",
        host=host,
        port=443,
        path="/v1/messages" if modelled else f"/pages/{chance.getrandbits(64):x}?page={chance.randrange(50)}",
        decision="deny" if denied else "allow",
        rule=None if denied or modelled else host,
        reason="no rule allows it" if denied else "a rule allows it",
        model="a-model" if modelled else None,
    )


def _result(chance: random.Random, request: RequestRecord) -> ResultRecord:
    return ResultRecord(
        time=request.time + 0.2,
        request=request.seq,
        status=403 if request.decision == "deny" else 404 if not request.model and chance.random() < 0.05 else 200,
        bytes_sent=chance.randrange(50_000) if request.model else 0,
        bytes_received=chance.randrange(200_000),
        duration_ms=round(chance.uniform(5, 900), 1),
        cost=chance.randrange(10**7) if request.model else None,
    )


def measure(name: str, command: list[str], project: Path, repeats: int = 1) -> Measured:
    return median_run(name, [measured(command, cwd=project) for _ in range(repeats)])


def median_run(name: str, runs: Sequence[Measured]) -> Measured:
    """Prints and returns the run that took the median time."""
    run = sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]
    print(f"{name:32}{run.seconds:8.2f} s{run.cpu_seconds:8.2f} s of CPU{run.megabytes:6.0f} MB", flush=True)
    return run


def same_requests(ours: str, theirs: str) -> bool:
    return [json.loads(line)["path"] for line in ours.splitlines()] == [
        json.loads(line)["path"] for line in theirs.splitlines()
    ]


def same_sums(ours: str, theirs: str) -> bool:
    summary = json.loads(ours)
    return bool(
        json.loads(theirs)
        == {
            "hosts": {row["host"]: row["requests"] for row in summary["hosts"]},
            "denials": {row["reason"]: row["requests"] for row in summary["denials"]},
            "bytes": summary["bytes_received"],
            "cost": round(summary["cost_usd"] * 1e9),
        }
    )


def main(project: Path) -> None:
    (project / "fishbowl.toml").touch()
    state = project / ".fishbowl"
    write_log(state / "audit", REQUESTS)
    trust(Project.at(project))
    # Writing the log out to the disk would otherwise go on beside the first measurements.
    os.sync()
    files = sorted(state.glob("audit/*.jsonl"))
    print(f"{REQUESTS:,} requests, {sum(path.stat().st_size for path in files) / 1e6:,.0f} MB of log")

    def ours(*arguments: str) -> list[str]:
        return [FISHBOWL, "audit", *arguments, "--json"]

    def compare(name: str, fast: Measured, slow: Measured, agree: Callable[[str, str], bool], target: str) -> None:
        if not agree(fast.output, slow.output):
            sys.exit(f"fishbowl and jq disagree on the {name}.")
        ratios = slow.seconds / fast.seconds, slow.cpu_seconds / fast.cpu_seconds
        print(f"{name + ', jq / fishbowl':32}{ratios[0]:8.1f} x{ratios[1]:8.1f} x         {target}")

    query = ours("--host", SOUGHT, "--denied")

    def first_filter() -> Measured:
        discard_index(state)
        return measured(query, cwd=project)

    pairs = in_turns(lambda: measured(["jq", "-c", JQ_QUERY, *files], cwd=project), first_filter, PAIRS)
    by_jq = median_run("filter, jq", [slow for slow, _ in pairs])
    first = median_run("first filter, builds the index", [fast for _, fast in pairs])
    compare("first filter", first, by_jq, same_requests, "")
    report("jq / first filter, pair by pair", [(slow.seconds, fast.seconds) for slow, fast in pairs], "s", "at least 4")
    print(f"the index takes {sum(path.stat().st_size for path in (state / FOLDER).iterdir()) / 1e6:,.0f} MB")
    compare("later filter", measure("later filter", query, project, QUICK_REPEATS), by_jq, same_requests, "")
    summary = measure("later summary", ours("summary", "--top", "1000"), project, QUICK_REPEATS)
    by_jq = measure("summary, jq", ["jq", "-n", JQ_SUMMARY, *map(str, files)], project)
    compare("later summary", summary, by_jq, same_sums, "at least 50, in under 500 MB")
    measure("verify", [FISHBOWL, "audit", "verify"], project)
