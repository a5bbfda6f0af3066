"""A genome's tools, and its size in the terms that people compare generations by."""

import re
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from fishbowl_agent.toolbox import is_test, is_tool
from fishbowl_orchestrator.genome.genome import PROMPT, Genome, text

TEST = re.compile(rb"^\s*(async )?def test", re.MULTILINE)
IMPORT = re.compile(rb"^[ \t]*(?:import|from) (.*)", re.MULTILINE)


class Shape(Struct, frozen=True):
    tools: int
    # Of everything in tools/ but its tests.
    lines: int
    tests: int
    prompt_chars: int


def tool_names(genome: Genome) -> list[str]:
    return sorted({Path(path).stem for path, file in genome.items() if is_tool(Path(path), file.executable)})


def imported_by(genome: Genome, tools: Iterable[str]) -> set[str]:
    """The modules in tools/ that these tools import, at any remove."""
    found, waiting = set[str](), list(tools)
    while waiting:
        file = genome.get(f"tools/{waiting.pop()}.py")
        names = {
            name.decode()
            for line in IMPORT.findall(file.content if file else b"")
            for name in re.findall(rb"\w+", line)
        }
        waiting += names - found
        found |= names
    return found


def shape(genome: Genome) -> Shape:
    code = {path: file.content for path, file in genome.items() if path.startswith("tools/")}
    return Shape(
        tools=len(tool_names(genome)),
        lines=sum(len(content.splitlines()) for path, content in code.items() if not is_test(Path(path))),
        tests=sum(len(TEST.findall(content)) for path, content in code.items() if is_test(Path(path))),
        prompt_chars=len(text(genome, PROMPT)),
    )
