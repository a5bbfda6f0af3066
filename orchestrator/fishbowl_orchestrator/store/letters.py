"""The strands' letters. The host stamps each, and none is ever changed or removed."""

import sqlite3
import time
from dataclasses import dataclass

LONGEST_LETTER = 2000


@dataclass(frozen=True)
class Letter:
    generation: int
    author: str
    time: float
    text: str
    demo: bool


class Letters:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def post(self, generation: int, author: str, text: str, *, demo: bool) -> bool:
        """A strand has one letter a generation. False if it has written that already."""
        values = generation, author, time.time(), text[:LONGEST_LETTER], demo
        return self._db.execute("INSERT OR IGNORE INTO letters VALUES (?, ?, ?, ?, ?)", values).rowcount > 0

    def has(self, generation: int, author: str) -> bool:
        query = "SELECT 1 FROM letters WHERE generation = ? AND author = ?"
        return self._db.execute(query, (generation, author)).fetchone() is not None

    def latest(self, count: int = -1, before: int = 2**62, *, demo: bool | None = None) -> list[Letter]:
        """Oldest first."""
        query = "SELECT * FROM letters WHERE generation < ? AND demo = coalesce(?, demo)"
        query += " ORDER BY generation DESC, author LIMIT ?"
        return [Letter(*row[:4], bool(row[4])) for row in self._db.execute(query, (before, demo, count))][::-1]  # type: ignore[call-arg]
