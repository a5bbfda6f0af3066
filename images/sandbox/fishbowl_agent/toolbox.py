"""The genome's tools. The list comes from the files, so a tool that is deleted is gone."""

import ast
import os
from contextlib import suppress
from pathlib import Path

TOOLS = Path("tools")


def is_test(path: Path) -> bool:
    return path.name.startswith("test_") or path.stem.endswith("_test") or path.name == "conftest.py"


def find_tools() -> dict[str, Path]:
    """Python files, and executables in any language. A name that starts with `_` is a library for the others."""
    files = (path for path in sorted(TOOLS.glob("[!_]*")) if path.is_file() and not is_test(path))
    return {path.stem: path for path in files if path.suffix == ".py" or os.access(path, os.X_OK)}


def command(tool: Path) -> list[str]:
    return ["python3", str(tool)] if tool.suffix == ".py" else [str(tool)]


def summary(tool: Path) -> str:
    with suppress(SyntaxError, ValueError, OSError, RecursionError):
        if tool.suffix == ".py":
            docstring = ast.get_docstring(ast.parse(tool.read_bytes())) or ""
            return docstring.partition("\n")[0][:200].encode(errors="replace").decode()
    return ""
