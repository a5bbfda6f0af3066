"""Merge: one child from the two strands'. A pure function, which reports every change that it does not keep.

prompt.md    is yin's.
a new tool   is yang's. Yin may add tests, and shared code whose name starts with `_`.
one tool     goes with its tests. Where both touched any of that, by an edit or a deletion, all of it is yang's.
memory.md    keeps the lines that either added, and loses those that either removed.
other files  are yang's where both touched them.
"""

from dataclasses import dataclass
from pathlib import PurePosixPath

from fishbowl_orchestrator.genome.diff import changed
from fishbowl_orchestrator.genome.genome import MEMORY, PROMPT, BadGenome, File, Genome, admit, text
from fishbowl_orchestrator.genome.shape import tool_names
from fishbowl_orchestrator.store.records import Dropped


@dataclass(frozen=True)
class Merged:
    genome: Genome
    dropped: tuple[Dropped, ...]


def merge(parent: Genome, yin: Genome, yang: Genome) -> Merged:
    tools = {*tool_names(parent), *tool_names(yin), *tool_names(yang)}
    yangs = {_unit(path, tools) for path in changed(parent, yang)}
    yins_new_tools = {f"tools/{name}" for name in tool_names(yin)} - {f"tools/{name}" for name in tool_names(parent)}
    files, dropped = {**yang, PROMPT: yin[PROMPT]}, []
    if yang[PROMPT] not in (parent[PROMPT], yin[PROMPT]):
        dropped.append(Dropped("yang", PROMPT, "yin owns the prompt"))
    for path in changed(parent, yin):
        unit = _unit(path, tools)
        if path == PROMPT or yin.get(path) == yang.get(path):
            continue
        if path == MEMORY and unit in yangs:
            files[MEMORY] = _memory(parent, yin, yang)
        elif unit in yangs:
            dropped.append(Dropped("yin", path, f"yang changed {unit} too"))
        elif unit in yins_new_tools:
            dropped.append(Dropped("yin", path, "yang owns new tools"))
        elif path in yin:
            files[path] = yin[path]
        else:
            del files[path]
    try:
        return Merged(admit(files.items()), tuple(dropped))
    except BadGenome as error:
        why = f"the two could not stand together: {error}"
        return Merged(yang, tuple(Dropped("yin", p, why) for p in changed(parent, yin) if yin.get(p) != yang.get(p)))


def _unit(path: str, tools: set[str]) -> str:
    """`tools/x.py`, `tools/test_x.py`, `tools/test_x_more.py` and `tools/x/data` are all `tools/x`."""
    folder, _, rest = path.partition("/")
    if folder != "tools" or not rest:
        return path
    name = PurePosixPath(rest.partition("/")[0]).stem.removeprefix("test_").removesuffix("_test")
    is_test = PurePosixPath(rest).name.startswith("test_")
    owners = [tool for tool in tools if name == tool or (is_test and name.startswith(tool + "_"))]
    return f"tools/{max(owners, key=len, default=name)}"


def _memory(parent: Genome, yin: Genome, yang: Genome) -> File:
    before, yins, yangs = (text(genome, MEMORY).splitlines() for genome in (parent, yin, yang))
    removed, known = set(before) - set(yangs), {*before, *yins}
    lines = [line for line in yins if line not in removed] + [line for line in yangs if line not in known]
    return File("".join(line + "\n" for line in lines).encode())
