"""`--mount PATH[:DEST][:rw]`, with each hazard inside covered by a mount of its own."""

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from fishbowl_orchestrator.errors import UsageError
from fishbowl_orchestrator.mounts.git import led_to
from fishbowl_orchestrator.mounts.hazards import GIT_WHY, Hazard, Hazards
from fishbowl_orchestrator.mounts.watch import Watch
from fishbowl_orchestrator.project import SETTINGS_NAME
from fishbowl_orchestrator.sandbox.interface import DOOR, Mount
from fishbowl_orchestrator.sandbox.kit import KIT
from fishbowl_orchestrator.trust import trusted_folders

KERNEL = ("/proc", "/sys", "/dev")
MOST_COVERS = 500


def parse_mount(text: str) -> Mount:
    """With no DEST, it has the same path inside as out."""
    parts = text.split(":")
    mode = parts.pop() if len(parts) > 1 and parts[-1] in ("rw", "ro") else "ro"
    if len(parts) > 2 or not parts[0] or not all(part.startswith("/") for part in parts[1:]):
        raise UsageError(f"--mount {text}: write PATH[:DEST][:rw] with an absolute DEST, such as .:/work/repo:rw.")
    typed = Path(parts[0]).expanduser().absolute()
    target = PurePosixPath("/", posixpath.normpath(parts[1] if parts[1:] else typed).lstrip("/"))
    if not typed.exists():
        raise UsageError(f"--mount {text}: {typed} does not exist.")
    if any(typed.resolve().is_relative_to(place) for place in KERNEL):
        raise UsageError(f"--mount {text}: {', '.join(KERNEL)} are this machine's kernel, and are never mounted.")
    for place in map(PurePosixPath, (KIT, DOOR, *KERNEL)):
        if target.is_relative_to(place) or place.is_relative_to(target):
            raise UsageError(f"--mount {text}: {target} would cover {place} in the sandbox. Give another DEST.")
    return Mount(typed.resolve(), str(target), mode == "rw")


@dataclass
class Plan:
    watch: Watch
    mounts: dict[str, Mount] = field(default_factory=dict)
    hidden_folders: list[str] = field(default_factory=list)
    covered: list[Hazard] = field(default_factory=list)


def plan_mounts(mounts: Iterable[Mount], hazards: Hazards, empty_file: Path) -> Plan:
    plan = Plan(Watch(hazards))
    for mount in sorted(mounts, key=lambda mount: mount.target):
        if mount.target in plan.mounts:
            raise UsageError(f"Two mounts have the destination {mount.target}.")
        for path in (mount.source, *mount.source.parents):
            if (hazard := hazards.at(path, path.stat())) and (hazard.hide or mount.writable):
                how = "mounted" if hazard.hide else "mounted for writing"
                raise UsageError(f"{mount.source} cannot be {how}: {hazard.why}.")
        plan.mounts[mount.target] = mount
        if mount.writable:
            _make_room_for_covers(mount.source)
        for hazard in plan.watch.survey(mount.source):
            if hazard.hide or mount.writable:
                _cover(plan, mount, hazard, empty_file)
        for path in [path for hazard in plan.covered if hazard.why == GIT_WHY for path in led_to(hazard.path)]:
            if mount.writable and mount.source in path.parents and all(path != hazard.path for hazard in plan.covered):
                if path.exists():
                    _cover(plan, mount, Hazard(path, GIT_WHY, False), empty_file)
                else:
                    plan.watch.absent.append(path)
    return plan


def _make_room_for_covers(source: Path) -> None:
    """What is not there cannot be covered, and a sandbox that made it would be trusted as the user."""
    for folder in trusted_folders():
        if folder.is_relative_to(source) and folder.is_dir():
            if not (folder / SETTINGS_NAME).exists():
                raise UsageError(f"{folder} is trusted and has no {SETTINGS_NAME}, which a sandbox could then write.")
            if not (folder / ".env").exists():
                (folder / ".env").touch(0o600)
            (folder / "evaluator").mkdir(exist_ok=True)
            (folder / "prompts").mkdir(exist_ok=True)
    if (source / ".git").is_dir():
        (source / ".git/hooks").mkdir(exist_ok=True)


def _cover(plan: Plan, mount: Mount, hazard: Hazard, empty_file: Path) -> None:
    path, inside = hazard.path, hazard.path.relative_to(mount.source)
    if path.is_symlink():
        if mount.writable:
            raise UsageError(f"{path} is a link, which cannot be protected from writing, and {hazard.why}.")
        return
    if len(plan.covered) == MOST_COVERS:
        raise UsageError(f"{mount.source} holds over {MOST_COVERS} things to hide or protect. Mount a part of it.")
    plan.covered.append(hazard)
    plan.watch.cover(hazard)
    target = posixpath.join(mount.target, inside)
    if hazard.hide and path.is_dir():
        plan.hidden_folders.append(target)
    else:
        plan.mounts[target] = Mount(empty_file if hazard.hide else path, target)
    if mount.writable:
        # A mount point cannot be renamed. Otherwise the folder could be moved aside, covers and all, and made anew.
        for parent in reversed(inside.parents[:-1]):
            place = posixpath.join(mount.target, parent)
            above = plan.mounts[posixpath.dirname(place)]
            plan.mounts.setdefault(place, Mount(mount.source / parent, place, above.writable))
