"""Adding a rule to fishbowl.toml, with its comments and layout kept."""

import os
from typing import Literal

import tomlkit
from filelock import FileLock

from fishbowl_orchestrator.errors import UsageError
from fishbowl_orchestrator.presets import check_rule
from fishbowl_orchestrator.project import Project
from fishbowl_orchestrator.settings.live import await_reload
from fishbowl_orchestrator.settings.load import load_settings
from fishbowl_orchestrator.settings.variables import read_text
from fishbowl_proxy.policy.rules import BadRule


def add_rule(project: Project, side: Literal["allow", "deny"], rule: str) -> bool:
    """Returns once live runs are using it. False if the rule was already there."""
    try:
        rule = check_rule(rule.strip())
    except BadRule as error:
        raise UsageError(str(error)) from None
    project.state.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(project.state / "settings.lock"):
        if new := rule not in getattr(load_settings(project).network, side):
            document = tomlkit.parse(read_text(project.settings_file))
            document.setdefault("network", tomlkit.table()).setdefault(side, tomlkit.array()).append(rule)
            text = tomlkit.dumps(document)
            if rule not in getattr(load_settings(project, text=text).network, side):
                raise UsageError(f"FISHBOWL_NETWORK__{side.upper()} is set, and hides the file's rules. Add it there.")
            _overwrite(project, text)
    await_reload(project)
    return new


def _overwrite(project: Project, text: str) -> None:
    """In place, because replacing the file would lift its read-only cover in a running sandbox."""
    try:
        with os.fdopen(os.open(project.settings_file, os.O_RDWR | os.O_CREAT, 0o644), "r+b") as file:
            data = (text.replace("\n", "\r\n") if b"\r\n" in (old := file.read()) else text).encode()
            # The file grows first, so a full disk fails before any of it is overwritten.
            file.write(b" " * (len(data) - len(old)))
            file.seek(0)
            file.write(data)
            file.truncate()
    except OSError as error:
        raise UsageError(f"{project.settings_file} cannot be written: {error.strerror}.") from error
