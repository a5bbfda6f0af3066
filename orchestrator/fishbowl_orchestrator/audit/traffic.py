"""The log as a list of requests, each joined to its result."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from fishbowl_proxy.audit import OmittedRecord, RequestRecord, ResultRecord, decode_record
from fishbowl_proxy.policy.rules import Request


@dataclass
class Line:
    """With no `result`, the request is incomplete: under way, or cut off with its gateway."""

    run: str
    request: RequestRecord
    result: ResultRecord | None = None

    @property
    def denied(self) -> bool:
        return self.request.decision != "allow"

    @property
    def asked(self) -> Request:
        sent = self.request
        return Request(sent.method, sent.scheme or "https", sent.host, sent.port, sent.path)


@dataclass
class Traffic:
    lines: list[Line] = field(default_factory=list)
    # Denials that were counted but not recorded one by one.
    omitted: int = 0
    unreadable: list[str] = field(default_factory=list)


def chains(state: Path, run: str = "*") -> Iterator[tuple[str, list[Path]]]:
    """Each run's files, in order."""
    files: dict[str, list[Path]] = {head.stem: [] for head in state.glob(f"audit/{run}.head")}
    for path in sorted(state.glob(f"audit/{run}-*.jsonl")):
        files.setdefault(path.stem.rpartition("-")[0], []).append(path)
    return iter(sorted(files.items()))


def read_traffic(state: Path, wanted: Callable[[RequestRecord], bool] = lambda _: True, run: str = "*") -> Traffic:
    traffic = Traffic()
    for name, files in chains(state, run):
        unanswered: dict[int, Line] = {}
        for path in files:
            with path.open("rb") as file:
                for number, text in enumerate(file, 1):
                    try:
                        record = decode_record(text)
                    except ValueError:
                        traffic.unreadable.append(f"{path.name}, line {number}")
                        continue
                    if isinstance(record, OmittedRecord):
                        traffic.omitted += record.count
                    elif isinstance(record, ResultRecord):
                        if line := unanswered.pop(record.request, None):
                            line.result = record
                    elif wanted(record):
                        traffic.lines.append(unanswered.setdefault(record.seq, Line(name, record)))
    traffic.lines.sort(key=lambda line: line.request.time)
    return traffic
