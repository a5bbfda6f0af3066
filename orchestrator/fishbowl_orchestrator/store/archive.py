"""The archive: for each kind of behaviour, the entry that scored best (MAP-Elites)."""

import math
import sqlite3
import zlib
from collections.abc import Sequence

import msgspec

from fishbowl_orchestrator.evaluation.api import Axis, Scene
from fishbowl_orchestrator.store.database import transaction
from fishbowl_orchestrator.store.records import Measure


class Archive:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    @property
    def evaluator(self) -> str | None:
        """The version of the evaluator that the elites were measured by."""
        return self._fact("evaluator")

    @property
    def axes(self) -> list[Axis]:
        return msgspec.json.decode(self._fact("axes") or "[]", type=list[Axis])

    @property
    def size(self) -> int:
        return math.prod(axis.bins for axis in self.axes)

    @property
    def coverage(self) -> float:
        return len(self.elites()) / self.size

    def elites(self) -> list[int]:
        """Their entries, best first. Of two that tie, the earlier leads."""
        return [row[0] for row in self._db.execute("SELECT entry FROM elites ORDER BY score DESC, entry")]

    def champion(self) -> int | None:
        return next(iter(self.elites()), None)

    def holder(self, measure: Measure) -> tuple[int, float] | None:
        """The entry in this measure's cell, and its score."""
        row = self._db.execute("SELECT entry, score FROM elites WHERE cell = ?", (_cell(measure),)).fetchone()
        return (row[0], row[1]) if row else None

    def admits(self, measure: Measure) -> bool:
        holder = self.holder(measure)
        return measure.score is not None and (holder is None or measure.score > holder[1])

    def twin(self, fingerprint: str) -> int | None:
        """The first entry with this code that was scored."""
        query = "SELECT min(entry) FROM measures WHERE fingerprint = ? AND evaluator = ? AND score IS NOT NULL"
        found: int | None = self._db.execute(query, (fingerprint, self.evaluator)).fetchone()[0]
        return found

    def measure(self, entry: int, evaluator: str) -> Measure | None:
        query = "SELECT measure FROM measures WHERE entry = ? AND evaluator = ?"
        row = self._db.execute(query, (entry, evaluator)).fetchone()
        return msgspec.json.decode(row[0], type=Measure) if row else None

    def scenes(self, entry: int) -> list[Scene]:
        query = "SELECT scenes FROM measures WHERE entry = ? AND scenes IS NOT NULL ORDER BY rowid DESC"
        row = self._db.execute(query, (entry,)).fetchone()
        return msgspec.json.decode(zlib.decompress(row[0]), type=list[Scene]) if row else []

    def note(self, entry: int, evaluator: str, measure: Measure, *, scenes: bool) -> None:
        bare = msgspec.json.encode(msgspec.structs.replace(measure, scenes="[]")).decode()
        packed = zlib.compress(measure.scenes.encode()) if scenes else None
        values = entry, evaluator, measure.fingerprint, measure.score, bare, packed
        self._db.execute("INSERT INTO measures VALUES (?, ?, ?, ?, ?, ?)", values)

    def offer(self, entry: int, measure: Measure) -> bool:
        if admitted := self.admits(measure):
            self._db.execute("INSERT OR REPLACE INTO elites VALUES (?, ?, ?)", (_cell(measure), entry, measure.score))
        return admitted

    def rebuild(self, evaluator: str, axes: Sequence[Axis], measures: dict[int, Measure]) -> None:
        with transaction(self._db):
            facts = {"evaluator": evaluator, "axes": msgspec.json.encode(axes).decode()}
            self._db.executemany("INSERT OR REPLACE INTO facts VALUES (?, ?)", facts.items())
            self._db.execute("DELETE FROM elites")
            for entry, measure in sorted(measures.items()):
                self.offer(entry, measure)
                # History shows an entry's last measure, and an evaluator can be changed back.
                last = "UPDATE measures SET rowid = (SELECT max(rowid) + 1 FROM measures)"
                self._db.execute(f"{last} WHERE entry = ? AND evaluator = ?", (entry, evaluator))

    def _fact(self, name: str) -> str | None:
        row = self._db.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
        return row[0] if row else None


def _cell(measure: Measure) -> str:
    return str(list(measure.cell))
