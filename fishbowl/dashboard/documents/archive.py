"""The archive's grid, and the pictures of its candidates."""

import json

from fishbowl.dashboard.documents.source import Document, Query, Source, ref_of
from fishbowl_orchestrator.store.archive import Archive

ELITES = "SELECT kind, generation, id, cell, score FROM elites JOIN entries ON id = entry ORDER BY score DESC, id"


def archive(source: Source, _: Query) -> Document:
    grid = Archive(source.db)
    elites = [
        {"ref": ref_of(*row[:3]), "cell": json.loads(row["cell"]), "score": row["score"]}
        for row in source.db.execute(ELITES)
    ]
    return {"axes": grid.axes, "size": grid.size, "elites": elites}


def scenes(source: Source, query: Query) -> Document:
    return {"scenes": Archive(source.db).scenes(source.find(query.get("ref", "")).id)}
