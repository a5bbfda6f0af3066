"""What changed between two genomes."""

import difflib
import re
from collections.abc import Iterator

from fishbowl_orchestrator.genome.genome import File, Genome

# difflib is quadratic, so past this a file is shown as replaced whole.
MOST_LINES = 5000
LINE = re.compile(r"[^\n]*\n|[^\n]+")


def changed(old: Genome, new: Genome) -> list[str]:
    return sorted(path for path in old.keys() | new.keys() if old.get(path) != new.get(path))


def diff(old: Genome, new: Genome) -> str:
    lines = (line for path in changed(old, new) for line in _file_diff(path, old.get(path), new.get(path)))
    return "".join(line if line.endswith("\n") else line + "\n\\ No newline at end of file\n" for line in lines)


def _file_diff(path: str, old: File | None, new: File | None) -> Iterator[str]:
    yield f"--- {'a/' + path if old else '/dev/null'}\n"
    yield f"+++ {'b/' + path if new else '/dev/null'}\n"
    if new and new.executable != bool(old and old.executable):
        yield f"mode {'executable' if new.executable else 'not executable'}\n"
    # Bytes that are not text are spelled out, so that nothing can be hidden from a verifier in them.
    before, after = (
        LINE.findall(file.content.decode(errors="backslashreplace")) if file else [] for file in (old, new)
    )
    if max(len(before), len(after)) <= MOST_LINES:
        yield from list(difflib.unified_diff(before, after))[2:]
    elif before != after:
        yield f"@@ -1,{len(before)} +1,{len(after)} @@\n"
        yield from (*("-" + line for line in before), *("+" + line for line in after))
