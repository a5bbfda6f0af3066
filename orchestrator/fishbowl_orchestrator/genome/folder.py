"""A genome as the files in `data/`, which a person may be editing at any moment."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from fishbowl_orchestrator.genome.genome import FILE_BYTES, BadGenome, File, Genome, check_path, is_clutter

# Clutter, so one that a crash leaves behind is never taken for part of the genome.
SCRATCH = "fishbowl-writing~"


def files_in(folder: Path, prefix: str = "") -> Iterator[tuple[str, File]]:
    try:
        for entry in sorted(folder.iterdir()):
            if is_clutter(entry.name):
                continue
            check_path(path := prefix + entry.name)
            if entry.is_dir() and not entry.is_symlink():
                yield from files_in(entry, path + "/")
            elif file := _read(entry, path):
                yield path, file
    except OSError as error:
        raise BadGenome(f"{error.filename} cannot be read: {error.strerror}") from error


def rewrite(folder: Path, old: Genome, new: Genome) -> bool:
    """Changes one file at a time, each atomically. Stops with False at a file that is no longer as in `old`."""
    for path in sorted(old.keys() | new.keys(), key=lambda path: path in new):
        target = folder / path
        if old.get(path) == new.get(path):
            continue
        if path in new:
            _prepare(folder / SCRATCH, new[path])
            target.parent.mkdir(parents=True, exist_ok=True)
            with suppress(OSError):
                target.rmdir()
        if _read(target, path) != old.get(path):
            return False
        if path in new:
            (folder / SCRATCH).replace(target)
        else:
            target.unlink()
            with suppress(OSError):
                for parent in Path(path).parents[:-1]:
                    (folder / parent).rmdir()
    return True


def _prepare(path: Path, file: File) -> None:
    path.unlink(missing_ok=True)
    with os.fdopen(
        os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o777 if file.executable else 0o666), "wb"
    ) as stream:
        stream.write(file.content)
        stream.flush()
        os.fsync(stream.fileno())


def _read(entry: Path, path: str) -> File | None:
    try:
        mode = entry.lstat().st_mode
        if not stat.S_ISREG(mode):
            raise BadGenome(f"{path!r} is {'a link' if stat.S_ISLNK(mode) else 'not a regular file'}")
        with os.fdopen(os.open(entry, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as stream:
            return File(stream.read(FILE_BYTES + 1), bool(mode & stat.S_IXUSR))
    except FileNotFoundError:
        return None
