"""`--mount PATH[:DEST][:rw]`, with each hazard inside covered by a mount of its own."""

import asyncio
import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from fishbowl_orchestrator.errors import UsageError
from fishbowl_orchestrator.mounts.hazards import Hazard, Hazards
from fishbowl_orchestrator.project import SETTINGS_NAME
from fishbowl_orchestrator.sandbox.interface import DOOR, Mount
from fishbowl_orchestrator.sandbox.kit import KIT
from fishbowl_orchestrator.trust import trusted_folders

KERNEL = ("/proc", "/sys", "/dev")
MOST_COVERS = 500
WATCH_SECONDS = 0.02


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
    mounts: dict[str, Mount] = field(default_factory=dict)
    hidden_folders: list[str] = field(default_factory=list)
    covered: list[Hazard] = field(default_factory=list)
    # Files that are not there, and would be obeyed on this machine if the sandbox made them.
    absent: list[Path] = field(default_factory=list)

    async def watch(self) -> None:
        """A cover falls off a file that is replaced from outside, as most editors do when they save."""
        inodes = {hazard.path: _inode(hazard.path) for hazard in self.covered}
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            for path, inode in inodes.items():
                if _inode(path) != inode:
                    raise UsageError(f"{path} was replaced, which uncovered it, so the sandbox was stopped. Check it.")

    def disarm(self) -> Iterator[Path]:
        """Sets aside what the sandbox made of the `absent` files."""
        for path in self.absent:
            if _inode(path):
                yield path.replace(path.with_name(f"{path.name}.from-sandbox"))


def plan_mounts(mounts: Iterable[Mount], hazards: Hazards, empty_file: Path) -> Plan:
    plan = Plan()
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
        for hazard in hazards.below(mount.source):
            if hazard.hide or mount.writable:
                _cover(plan, mount, hazard, empty_file)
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
        if path.name == "config" and not (redirect := path.with_name("commondir")).exists():
            plan.absent.append(redirect)


def _inode(path: Path) -> int | None:
    try:
        return path.lstat().st_ino
    except OSError:
        return None
