"""The genome's tools. The list comes from the files, so a tool that is deleted is gone."""

import ast
import os
import re
from contextlib import suppress
from pathlib import Path

TOOLS = Path("tools")


def is_test(path: Path) -> bool:
    return path.name.startswith("test_") or path.stem.endswith("_test") or path.name == "conftest.py"


def is_tool(path: Path, executable: bool) -> bool:
    """A Python file, or an executable in any language. A name that starts with `_` is a library for the others."""
    own = path.parent == TOOLS and not path.name.startswith("_") and not is_test(path)
    return own and (path.suffix == ".py" or executable)


def find_tools() -> dict[str, Path]:
    files = filter(Path.is_file, sorted(TOOLS.glob("*")))
    return {path.stem: path for path in files if is_tool(path, os.access(path, os.X_OK))}


def run_by(shell_command: str) -> tuple[str, ...]:
    """The tools that a command line starts, as opposed to reading or naming them."""
    start = r"""(?:^|[;&|(`\n]|\bpython3?(?: -\w+)*)\s*["']?(?:\S*/)?{file}(?![\w./-])|\s-m +(?:tools\.)?{name}\b"""
    patterns = {
        name: start.format(file=re.escape(path.name), name=re.escape(name)) for name, path in find_tools().items()
    }
    return tuple(name for name, pattern in patterns.items() if re.search(pattern, shell_command))


def command(tool: Path) -> list[str]:
    return ["python3", str(tool)] if tool.suffix == ".py" else [str(tool)]


def summary(tool: Path) -> str:
    with suppress(SyntaxError, ValueError, OSError, RecursionError):
        if tool.suffix == ".py":
            docstring = ast.get_docstring(ast.parse(tool.read_bytes())) or ""
            return docstring.partition("\n")[0][:200].encode(errors="replace").decode()
    return ""
