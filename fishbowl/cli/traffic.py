"""A request in the audit log, as a line of text and as JSON."""

from collections.abc import Iterable
from pathlib import Path

from fishbowl.cli.output import Piece, iso, local, say_table
from fishbowl_orchestrator.audit.traffic import Line
from fishbowl_orchestrator.money import dollars, to_usd
from fishbowl_orchestrator.text import one_line
from fishbowl_proxy.policy.hosts import bracketed

ASKED = ("sandbox", "role", "generation", "method", "scheme", "host", "port", "path", "decision", "rule", "reason")
ANSWERED = ("status", "bytes_sent", "bytes_received", "duration_ms", "error", "estimated")


def generation_traffic(state: Path, generation: int) -> list[Line]:
    from fishbowl_orchestrator.audit.filter import Filter
    from fishbowl_orchestrator.audit.query import query

    return list(query(state, Filter(generation=generation)))


def line_fields(line: Line) -> dict[str, object]:
    request, result = line.request, line.result
    return {
        "time": iso(request.time),
        "id": line.id,
        **{name: getattr(request, name) for name in ASKED},
        **{name: getattr(result, name, None) for name in ANSWERED},
        "model": request.model,
        "cost_usd": to_usd(result.cost) if result and result.cost is not None else None,
        "incomplete": result is None,
    }


def say_lines(lines: Iterable[Line]) -> None:
    say_table(("time", "who", "gen", "decision", "status", "request", "note"), map(_row, lines))


def _row(line: Line) -> list[Piece]:
    request, result = line.request, line.result
    status = str(result.status or "broken") if result else "incomplete"
    target = one_line(f"{request.method} {bracketed(request.host)}:{request.port}{request.path}", 100)
    who = request.role if request.sandbox == "host" else request.sandbox
    decision = request.decision, "red" if line.denied else "green"
    return [local(request.time), who, str(request.generation or ""), decision, status, target, one_line(_note(line))]


def _note(line: Line) -> str:
    result = line.result
    if line.denied or result is None:
        return line.request.reason
    if result.cost is None:
        return result.error or f"{result.bytes_sent:,} bytes out, {result.bytes_received:,} in"
    return f"{line.request.model or ''} {'at most ' * result.estimated}{dollars(result.cost)} {result.error or ''}"
