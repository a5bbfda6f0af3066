"""Driving the `fishbowl` command as a user would."""

import json
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import tomlkit

from fishbowl.starters import write_project
from fishbowl_orchestrator.commands import status as control
from fishbowl_orchestrator.commands.down import stop_runs
from fishbowl_orchestrator.project.paths import Project
from fishbowl_orchestrator.sandbox.docker import labels
from fishbowl_orchestrator.sandbox.docker.daemon import Daemon
from support.provider import KEY

FISHBOWL = [str(Path(sys.executable).with_name("fishbowl"))]
# The same, with the waits between probes cut short.
HASTY = [
    sys.executable,
    "-Pc",
    "from fishbowl_orchestrator.process import backoff; backoff.LONGEST = 0.05; backoff.CHARGED_FACTOR = 1\n"
    "import fishbowl.__main__",
]
# Only a bound on a test that hangs.
PATIENCE = 240


def eventually(condition, seconds=None):
    deadline = time.monotonic() + (seconds or PATIENCE)
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


class Folder:
    """A folder to run commands in. The `launcher` goes before each, to run it as another user."""

    def __init__(self, path, launcher=()):
        self.path, self.started, self.logs = path, [], path
        self.launcher = launcher
        path.mkdir(exist_ok=True)

    def __truediv__(self, name):
        return self.path / name

    @property
    def project(self):
        return Project.find(self.path)

    def init(self, provider=None, template="assistant"):
        write_project(Project.at(self.path), template, demo=provider is None)
        if provider:
            self.configure(provider={"base_url": provider.url})
            (self / ".env").write_text(f"ANTHROPIC_API_KEY={KEY}\n")
        return self

    def configure(self, **tables):
        document = tomlkit.parse((self / "fishbowl.toml").read_text())
        for name, values in tables.items():
            document.setdefault(name, {}).update(values)
        (self / "fishbowl.toml").write_text(tomlkit.dumps(document))

    def __call__(self, *arguments, code=0, **options):
        options = {"capture_output": True, "text": True, "timeout": PATIENCE, "input": ""} | options
        command = [*self.launcher, *FISHBOWL, *map(str, arguments)]
        done = subprocess.run(command, cwd=self.path, check=False, **options)
        assert "fishbowl/cli/app.py" not in str(done.stderr), done.stderr
        assert done.returncode == code, (done.returncode, done.stdout, done.stderr)
        return done

    def json(self, *arguments, code=0):
        return [json.loads(line) for line in self(*arguments, "--json", code=code).stdout.splitlines()]

    def start(self, *arguments, command=FISHBOWL, **options):
        log = Path(f"{self.logs}-{len(self.started)}.log")
        with log.open("w") as file:
            options = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file} | options
            process = subprocess.Popen([*self.launcher, *command, *map(str, arguments)], cwd=self.path, **options)
        process.said = log.read_text
        self.started.append(process)
        return process

    def status(self):
        return control.status(self.project.state)

    def generations(self):
        return [entry for entry in self.json("history") if entry["kind"] == "generation"]

    def leftovers(self):
        """This project's containers and volumes."""
        label = {"label": f"{labels.STATE}={labels._digest(self.project.state)}"}
        with closing(Daemon().api) as api:
            return [*api.containers(all=True, filters=label), *(api.volumes(filters=label)["Volumes"] or [])]

    def stop(self):
        for process in self.started:
            process.kill()
            process.wait()
        stop_runs(self.project.state)


def finish(process, code=0):
    assert process.wait(PATIENCE) == code, process.said()
    return process.said()
