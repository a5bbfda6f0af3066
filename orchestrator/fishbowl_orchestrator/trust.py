"""Which folders may have their settings, `.env` and evaluator used.

Settings can send the key to another address, and an evaluator runs on the host. So trust is recorded in the user's
state folder, where neither a cloned project nor a sandbox can write it.
"""

import hashlib
import json
import os
from pathlib import Path

from fishbowl_orchestrator.errors import UsageError
from fishbowl_orchestrator.project import Project, refuse_links, user_state

FORMAT = 1


def trust(project: Project) -> None:
    if project.root is not None:
        _refuse_linked_folders(project)
        refuse_links(project.state.rglob("*"))
    record = _record(project)
    try:
        user_state().mkdir(mode=0o700, parents=True, exist_ok=True)
        record.parent.mkdir(exist_ok=True)
        record.write_text(json.dumps({"format": FORMAT, "folder": str(project.folder)}) + "\n")
    except OSError as error:
        raise UsageError(f"Trust cannot be recorded in {record.parent}: {error.strerror}.") from error


def is_trusted(project: Project) -> bool:
    return _record(project).is_file()


def trusted_folders() -> set[Path]:
    return {Path(json.loads(record.read_text())["folder"]) for record in user_state().glob("trusted/*.json")}


def require_trust(project: Project) -> None:
    """With no project there is nothing to refuse: an untrusted folder's `.env` is simply not read."""
    if project.root is None:
        return
    if not is_trusted(project):
        raise UsageError(
            f"{project.root} is not trusted, so its settings, .env and evaluator are not used: they decide where your "
            "key is sent and what runs on this machine. Read them, then run `fishbowl trust`."
        )
    _refuse_linked_folders(project)


def _refuse_linked_folders(project: Project) -> None:
    refuse_links([project.data, project.src, project.workspace])


def _record(project: Project) -> Path:
    name = hashlib.sha256(os.fsencode(project.folder.resolve())).hexdigest()
    return user_state() / "trusted" / f"{name}.json"
