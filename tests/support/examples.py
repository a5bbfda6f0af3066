"""What is done with each example of the README and the manual. `tests/test_manual.py` fails for one that is not here.

A walk is what a reader types into one shell, and `tests/e2e/test_examples.py` runs it. That file says what the reader
starts with. Each step is an example's name, or a line of the test's own that sets something up or checks the result.
"""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Walk:
    steps: list[str]
    # Text of the examples, and what is typed in its place: a smaller number, an id or a free port.
    edits: dict[str, str] = field(default_factory=dict)


# Counting steps is quicker than timing them, and cannot flake.
UNTIMED = {"--time": "--score"}
ONE_GENERATION = {"--generations 50": "--generations 1"}
IS_FASTER = "git -C ~/repo show faster:src/sums.py | grep 'n - 1'"
WAS_APPLIED = "grep 'Work of the agent' ~/repo/NOTES.md"
LIBRARY = [
    "quickstart-evolve.md#speed-up-a-library",
    "quickstart-evolve.md#speed-up-a-library 2",
    "quickstart-evolve.md#speed-up-a-library 3",
    "said 'Confirmed: generation 1'",
    IS_FASTER,
]
WITH_A_KEY = "export ANTHROPIC_API_KEY=$KEY"

WALKS = {
    "readme": Walk(
        [
            "README.md#evolve-safely",
            IS_FASTER,
            "README.md#sandbox-an-agent",
            WAS_APPLIED,
            "README.md#audit-it",
            "said 'probably from: curl'",
        ],
        UNTIMED | ONE_GENERATION,
    ),
    "library": Walk(
        [*LIBRARY, "quickstart-evolve.md#leave-it-overnight", "fishbowl status --json | grep '\"stopped\"'"],
        UNTIMED | ONE_GENERATION,
    ),
    "tasks": Walk(
        [
            "quickstart-evolve.md#improve-an-agent-on-tasks",
            "for task in evaluator/*/*; do [[ $task =~ orders-(01|02|16) ]] || rm -r $task; done",
            "export FISHBOWL_EVALUATOR__REPEATS=1",
            "quickstart-evolve.md#improve-an-agent-on-tasks 2",
            "said '3 ok'",
            "quickstart-evolve.md#improve-an-agent-on-tasks 3",
            "said 'is not a model'; said 'The seed scores 0.5'; said 'The champion passes every task'",
            "grep '`kiosk` do not count' data/memory.md",
            "said 'Not confirmed'; said 'from 0.0% to 100.0%'",
            "noise.md#an-agent-on-tasks",
        ],
        # One sealed task cannot confirm a gain.
        {"fishbowl confirm": "exits_with 1 fishbowl confirm"},
    ),
    "sandbox and audit": Walk(
        [
            "quickstart-sandbox.md#start-the-agent",
            "test ! -e NOTES.md",
            "quickstart-sandbox.md#give-it-what-it-needs",
            'said "$SERVER/upload\'"',
            "quickstart-sandbox.md#take-its-work",
            WAS_APPLIED,
            "quickstart-audit.md#start-with-the-summary",
            "quickstart-audit.md#ask-one-question",
            "said 'from Bash: cat deploy.cfg'",
            "id=$(fishbowl audit --last 1 --json | python -c 'import json; print(json.loads(input())[\"id\"])')",
            "quickstart-audit.md#look-closer",
            'said "Do today\'s work."',
        ],
        {"285e739b/6": "$id", "fishbowl dashboard": "until_it_says http://127.0.0.1 fishbowl dashboard"},
    ),
}

# These need --long.
LONG_WALKS = {
    "timed library": Walk(LIBRARY, ONE_GENERATION),
    "library in C": Walk(
        [
            "echo 'int main(void) { return 0; }' > ~/repo/src/main.c",
            "printf 'bench:\\n\\tcc -o bench src/*.c\\ncheck:\\n\\t./bench\\n' > ~/repo/Makefile",
            "repositories.md#the-commands",
            "said 'The commands work'",
        ]
    ),
    "assistant": Walk(
        [
            "first-run.md#try-it-with-no-key",
            "assistant.md#tasks-and-feedback",
            "said 'The next generation will read it'",
            "evolving.md#editing-and-going-back",
            "fishbowl history --json | tail -1 | grep rollback",
            "dashboard.md#the-dashboard-and-the-report",
            "test -s night.html",
            "cd ..",
            "first-run.md#add-a-key-and-a-cap",
        ],
        {"fishbowl dashboard": "until_it_says http://127.0.0.1 fishbowl dashboard"},
    ),
    "evaluator": Walk(
        [
            *(f"evaluators.md#from-nothing{number}" for number in ("", " 2", " 3", " 4", " 5")),
            "noise.md#measure-once-score",
            "noise.md#test-a-gain-confirm",
            "said 'Confirmed: generation'",
        ]
    ),
    "arena": Walk(
        [
            "measured.md#the-search-under-an-evaluator",
            "measured.md#lessons",
            "measured.md#comparing",
            "fishbowl compare --show | grep weighted",
        ],
        {"--generations 20": "--generations 1", "remove 3": "remove 1", "--seeds 5 --calls 100": "--seeds 1 --calls 1"},
    ),
    "openevolve": Walk([WITH_A_KEY, "evaluators.md#bringing-an-openevolve-task", "said 'scores 0.6'"], ONE_GENERATION),
    "going back to an older format": Walk(
        [
            "tar xzf $TESTS/fixtures/format-1.tar.gz --no-same-owner && fishbowl trust && fishbowl feedback Upgraded",
            "reference.md#upgrades-and-backups",
            'python -c \'import sqlite3; print(*sqlite3.connect(".fishbowl/state.db").execute("pragma user_version"))\''
            " | grep -F '(1,)'",
            "fishbowl history",
        ]
    ),
    "copies": Walk(
        [
            "git init -q -b main shop && echo 'TAX = 19' > shop/prices.py",
            "git -C shop add . && git -C shop commit -qm Start",
            "copies.md#working-on-a-copy",
            "said 'held      .envrc'",
            "git log -1 | grep 'Raise the tax'",
        ]
    ),
    "kept sandboxes": Walk(
        [
            WITH_A_KEY,
            "cd ~/repo",
            "daily.md#launchers",
            "said '1 passed'",
            "daily.md#kept-sandboxes",
            "said hello",
            "fishbowl shell -c 'until test -e ~/enough; do sleep 0.1; done; sleep 1' &",
            "until fishbowl sandboxes | grep live; do sleep 0.1; done",
            "daily.md#a-second-terminal",
            "fishbowl exec repo -- sh -c 'touch ~/enough'; wait",
            "daily.md#discarding-one",
            "said 'Discarded repo'",
        ]
    ),
    "run and its log": Walk(
        [
            WITH_A_KEY,
            "cd ~/repo && cp $TESTS/support/small_agent.py agent.py",
            "run.md#running-any-command",
            "said 'All done'",
            "inside.md#inside-a-sandbox",
            "said fishbowl-sandbox",
            "ports.md#open-a-sandboxs-server",
            "policy.md#network-rules",
            "policy.md#when-a-request-is-denied",
            "audit.md#actions",
            "audit.md#every-project-at-once",
            "audit.md#export",
            "grep 'deploy.cfg' night.har > /dev/null",
            "audit.md#sending-it-to-a-collector",
            "audit-storage.md#integrity",
            "audit-storage.md#against-someone-who-can-write-the-log",
            "secrets.md#secrets-that-leave",
            "echo DB_PASSWORD=Xk29fq81Lm > .env",
            "secrets.md#did-this-one-leave",
            "export FISHBOWL_PROVIDERS__LOCAL__KIND=openai FISHBOWL_PROVIDERS__LOCAL__API_KEY_ENV=",
            "export FISHBOWL_PROVIDERS__LOCAL__BASE_URL=http://$OTHER_SERVER/v1",
            "printf '[prices.\"local:qwen3:8b\"]\\ninput = 0\\noutput = 0\\n' >> ~/.local/state/fishbowl/fishbowl.toml",
            "run.md#models",
        ],
        {
            "fishbowl run --publish 8080": "until_it_says 'is at http' fishbowl run --publish 0",
            "fishbowl audit export --all": "until_it_says resourceSpans fishbowl audit export --all",
            ">> /var/log/fishbowl/spans.jsonl": "",
            "/elsewhere": "~",
            "fishbowl audit secrets --check  ": "exits_with 1 fishbowl audit secrets --check < deploy.cfg ",
        },
    ),
    "approvals": Walk(
        [
            'fishbowl run --ask -- sh -c "curl -s $SERVER & sleep 1; curl -s $OTHER_SERVER; wait" &',
            "until [ $(fishbowl approvals --json | wc -l) = 2 ]; do sleep 0.1; done",
            "policy.md#deciding-as-it-runs",
            "wait; said '2 requests, 1 denied'",
        ]
    ),
}

# Each example that is in no walk, and why. A page's name stands for all its examples, where a test runs them all.
# Their `fishbowl` commands are still parsed.
NOT_WALKED = {
    "README.md#fishbowl": "CI runs scripts/test itself, and test_install.py the demo's command",
    "api.md": "test_api.py runs each",
    "first-run.md#install": "test_install.py installs a wheel and a git URL. Completion needs the user's own shell",
    "figures.md#speed": "A benchmark, which needs a quiet machine",
    "figures.md#the-dashboard": "A benchmark, which needs a quiet machine",
    "engines.md#rootless-docker-and-podman": "It needs another engine",
    "engines.md#testing-another-engine": "It starts a virtual machine",
    "kubernetes.md#sandboxes-on-kubernetes": "It needs a cluster",
    "kubernetes.md#the-test-cluster": "It starts a virtual machine, for the tests in tests/cluster/",
    "packages.md#disk-space": "It would remove images that other tests use. test_prune.py tries it on its own",
    "pauses.md#notifications": "It needs a desktop",
    "ports.md#reach-a-database": "It needs PostgreSQL. test_ports.py does the same where that is installed",
    "proposer.md#freezing-all-but-a-part-of-the-code": "It only shows the markers, and does nothing",
    "run.md#recipes": "test_responses.py runs it, with the real Codex",
    "run.md#gvisor": "It is Docker's own setting, which needs root and gVisor",
    "solver.md#an-agent-that-evolves": "test_local_solver.py runs it, with a real model",
    **{f"tasks.md#write-a-task{number}": "test_tasks_check.py checks this task" for number in ("", " 2", " 3", " 4")},
}
