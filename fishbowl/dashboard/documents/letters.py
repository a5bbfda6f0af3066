"""The strands' letters, a page of generations at a time, newest first."""

from fishbowl.dashboard.documents.source import BEYOND, Document, Query, Source, number, page_size

EXCHANGES = """
    SELECT DISTINCT generation, (
        SELECT outcome FROM entries WHERE kind = 'generation' AND generation = letters.generation
    ) FROM letters WHERE generation < ? ORDER BY generation DESC LIMIT ?
"""


def letters(source: Source, query: Query) -> Document:
    size = page_size(query)
    found = source.db.execute(EXCHANGES, (number(query, "after", BEYOND), size + 1)).fetchall()
    written = "SELECT author, time, text FROM letters WHERE generation = ? ORDER BY time"
    rows = [
        {"id": generation, "outcome": outcome, "letters": list(map(dict, source.db.execute(written, (generation,))))}
        for generation, outcome in found[:size]
    ]
    return {"rows": rows, "more": len(found) > size}
