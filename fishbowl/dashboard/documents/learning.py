"""What the agent inherits and what it uses: lessons, crashes, helpers, tools, tasks and feedback."""

from fishbowl.dashboard.documents.source import Document, Query, Source
from fishbowl_orchestrator.store.lessons import Lessons
from fishbowl_orchestrator.store.library import Library
from fishbowl_orchestrator.text import clip

LISTED = 50
LISTED_TASKS = 10
LONGEST_TEXT = 8000
# Beside a lone max(), SQLite takes the other columns from the row that holds it.
CRASHES = """
    SELECT signature, count(*) AS count, max(generation) AS generation, error, fix
    FROM crashes GROUP BY signature ORDER BY count DESC, generation DESC LIMIT ?
"""
TOOLS = """
    SELECT tool AS name, sum(source = 'task') AS tasks,
        sum(calls * (source = 'task')) AS task_calls, sum(failures * (source = 'task')) AS task_failures,
        sum(calls * (source = 'trial')) AS trial_calls, sum(failures * (source = 'trial')) AS trial_failures
    FROM tool_uses GROUP BY tool ORDER BY task_calls DESC, trial_calls DESC, name LIMIT ?
"""


def lessons(source: Source, _: Query) -> Document:
    learned = Lessons(source.db)
    return {
        "lessons": [*learned.listed("active"), *learned.listed("retired")[-LISTED:]],
        "crashes": [
            dict(row) | {"error": clip(row["error"], LONGEST_TEXT), "fix": clip(row["fix"] or "", LONGEST_TEXT)}
            for row in source.db.execute(CRASHES, (LISTED,))
        ],
    }


def tools(source: Source, _: Query) -> Document:
    def rows(sql: str, count: int) -> list[Document]:
        return list(map(dict, source.db.execute(sql, (count,))))

    library = Library(source.db)
    offered = library.offered()
    helpers = sorted(library.all(), key=lambda helper: (helper not in offered, -helper.calls))[:LISTED]
    return {
        "tools": rows(TOOLS, LISTED),
        "helpers": [
            vars(one)
            | {"source": clip(one.source.decode(errors="backslashreplace"), LONGEST_TEXT)}
            | {"offered": one in offered}
            for one in helpers
        ],
        "tasks": rows("SELECT id, time, task, answer, ok FROM tasks ORDER BY id DESC LIMIT ?", LISTED_TASKS),
        "feedback": rows("SELECT time, text FROM feedback ORDER BY id DESC LIMIT ?", LISTED_TASKS),
    }
