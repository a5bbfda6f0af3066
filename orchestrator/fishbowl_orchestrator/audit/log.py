"""The log's files, and the records in them."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

from fishbowl_proxy.audit import FORMAT, AnyRecord, decode_record

# No record comes near this. A longer line is read in pieces, none of which is a record.
LONGEST_LINE = 2**20


def chains(state: Path, run: str = "*") -> Iterator[tuple[str, list[Path]]]:
    """Each run's files, in order."""
    files: dict[str, list[Path]] = {
        path.stem: []
        for pattern in (f"{run}.head", f"{run}.retired", f"bodies/{run}")
        for path in state.glob(f"audit/{pattern}")
    }
    for path in sorted(state.glob(f"audit/{run}-*.jsonl")):
        files.setdefault(run_of(path.name), []).append(path)
    return iter(sorted(files.items()))


def run_of(file_name: str) -> str:
    return file_name.rpartition("-")[0]


def number_of(path: Path) -> int:
    """0 for a name that no gateway would give."""
    digits = path.stem.rpartition("-")[2]
    return int(digits) if digits.isdecimal() and digits == f"{int(digits):04}" else 0


def retention_lock(state: Path) -> AbstractContextManager[object]:
    """Keeps retention from removing files under a check. A copy of a log on a read-only disk needs none."""
    return FileLock(state / "retention.lock") if os.access(state, os.W_OK) else nullcontext()


def raw_lines(file: BinaryIO) -> Iterator[bytes]:
    return iter(partial(file.readline, LONGEST_LINE), b"")


def is_unfinished(line: bytes) -> bool:
    """Whether a gateway is still writing it, or died while it was."""
    return len(line) < LONGEST_LINE and not line.endswith(b"\n")


def parse(line: bytes) -> AnyRecord | None:
    try:
        record: AnyRecord = decode_record(line)
    except (ValueError, RecursionError):
        return None
    return record if record.format == FORMAT else None
