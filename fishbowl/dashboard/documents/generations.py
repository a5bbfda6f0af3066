"""History, a page at a time, newest first."""

from collections.abc import Iterable

from fishbowl.dashboard.documents.source import BEYOND, Document, Query, Source, number, page_size, ref_of
from fishbowl_orchestrator.store.records import Entry

ANCESTORS = """
    WITH RECURSIVE line(id) AS (VALUES (?) UNION SELECT parent FROM entries JOIN line USING (id) WHERE parent)
    SELECT id FROM line ORDER BY id
"""
BOUND = """
    SELECT coalesce(sum(cost), 0) FROM calls
    WHERE attempt = (SELECT attempt FROM entries WHERE id = ?) AND state != 'measured'
"""


def generations(source: Source, query: Query) -> Document:
    size, outcome = page_size(query), query.get("outcome") or None
    found = source.db.execute(
        "SELECT id FROM entries WHERE id < ?1 AND (?2 IS NULL OR outcome = ?2) ORDER BY id DESC LIMIT ?3",
        (number(query, "after", BEYOND), outcome, size + 1),
    ).fetchall()
    head = source.history.head()
    trunk = set(ancestry(source, head.id)) if head else set()
    rows = [
        row | {"trunk": row["id"] in trunk, "head": head is not None and row["id"] == head.id}
        for row in rows_of(source, (one[0] for one in found[:size]))
    ]
    return {"rows": rows, "more": len(found) > size}


def ancestry(source: Source, entry: int) -> list[int]:
    """From the seed to this entry."""
    return [row[0] for row in source.db.execute(ANCESTORS, (entry,))]


def rows_of(source: Source, entries: Iterable[int]) -> list[Document]:
    return [row_of(source, source.history.entry(entry)) for entry in entries]


def row_of(source: Source, entry: Entry) -> Document:
    verdict = entry.verdict
    return {
        "id": entry.id,
        "ref": ref_of(entry.kind, entry.generation, entry.id),
        "kind": entry.kind,
        "generation": entry.generation,
        "time": entry.time,
        "parent": entry.parent,
        "outcome": verdict.outcome if verdict else entry.kind,
        "summary": entry.summary,
        "reason": verdict and verdict.reason[:200],
        "score": entry.score,
        "votes": [vote.accept for vote in verdict.votes] if verdict else [],
        "cost": entry.cost,
        "estimated": source.db.execute(BOUND, (entry.id,)).fetchone()[0],
        "demo": entry.demo,
    }
