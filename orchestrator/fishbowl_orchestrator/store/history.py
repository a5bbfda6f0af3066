"""Reading history. Any process may, at any time."""

import sqlite3
from collections.abc import Iterator

import msgspec

from fishbowl_orchestrator import trends
from fishbowl_orchestrator.errors import UsageError
from fishbowl_orchestrator.store.records import Entry, Verdict

ENTRIES = """
    SELECT entries.*, (SELECT coalesce(sum(cost), 0) FROM calls WHERE attempt = entries.attempt) AS cost FROM entries
"""
_decode_verdict = msgspec.json.Decoder(Verdict).decode


class History:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def __iter__(self) -> Iterator[Entry]:
        return self._select("ORDER BY id")

    def entry(self, number: int) -> Entry:
        if found := next(self._select("WHERE id = ?", min(number, 2**62)), None):
            return found
        raise UsageError(f"History has no entry with the id {number}.")

    def generation(self, number: int) -> Entry:
        """Generation 0 is the seed."""
        kind = "generation" if number else "seed"
        if found := next(self._select(f"WHERE kind = '{kind}' AND generation = ?", min(number, 2**62)), None):
            return found
        raise UsageError(f"There is no generation {number}. The latest is {self.counter()}.")

    def head(self) -> Entry | None:
        """The entry whose genome is the accepted one."""
        return next(self._select("WHERE id = (SELECT value FROM facts WHERE name = 'head')"), None)

    def counter(self) -> int:
        row = self._db.execute("SELECT generation FROM entries ORDER BY id DESC LIMIT 1").fetchone()
        return int(row[0]) if row else 0

    def recent(self, count: int) -> list[Entry]:
        """The latest generations, oldest first."""
        return list(self._select("WHERE kind = 'generation' ORDER BY generation DESC LIMIT ?", count))[::-1]

    def stagnation(self) -> str | None:
        clause = "WHERE kind = 'generation' AND outcome = 'accepted' ORDER BY generation DESC LIMIT ?"
        return trends.stagnation(list(self._select(clause, trends.STAGNANT_RUN))[::-1])

    def outcomes(self) -> dict[str, int]:
        rows = self._db.execute("SELECT outcome, count(*) FROM entries WHERE kind = 'generation' GROUP BY outcome")
        return dict(map(tuple, rows))

    def has_demo(self) -> bool:
        return self._db.execute("SELECT 1 FROM entries WHERE demo LIMIT 1").fetchone() is not None

    def _select(self, clause: str, *values: object) -> Iterator[Entry]:
        for row in self._db.execute(f"{ENTRIES} {clause}", values):
            verdict = _decode_verdict(row["verdict"]) if row["verdict"] else None
            head = (row[name] for name in ("id", "kind", "generation", "time", "parent", "genome", "summary"))
            yield Entry(*head, verdict=verdict, cost=row["cost"], demo=bool(row["demo"]))  # type: ignore[misc]
