"""Checking each chain against its own hashes and against the head that is kept apart from it."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from fishbowl_orchestrator.audit.log import chains
from fishbowl_proxy.audit import Head, decode_record, link


@dataclass(frozen=True)
class Chain:
    run: str
    records: int
    head: str
    fault: str | None = None
    # A last line that a crash cut short, which is no sign of tampering.
    torn: bool = False


def verify(state: Path) -> list[Chain]:
    return [_verify(state, run, files) for run, files in chains(state)]


def _verify(state: Path, run: str, files: list[Path]) -> Chain:
    records, last = 0, link(run.encode())
    # The head is read first, since a live gateway goes on writing.
    try:
        head = msgspec.json.decode((state / "audit" / f"{run}.head").read_bytes(), type=Head)
    except (OSError, ValueError):
        return Chain(run, 0, "", f"{run}.head is missing or damaged")
    for path in files:
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                place = f"{path.name}, line {number}"
                if not line.endswith(b"\n") and records >= head.records and path == files[-1]:
                    return Chain(run, records, last, torn=True)
                try:
                    record = decode_record(line)
                except ValueError:
                    return Chain(run, records, last, f"{place} is not a record")
                if (record.seq, record.prev) != (records + 1, last):
                    return Chain(run, records, last, f"{place} does not follow from the record before it")
                records, last = record.seq, link(line)
                if records == head.records and last != head.hash:
                    return Chain(run, records, last, f"{place} is not the record that the gateway wrote")
    if records < head.records:
        return Chain(run, records, last, f"it ends at record {records:,}, and the gateway wrote {head.records:,}")
    return Chain(run, records, last)
