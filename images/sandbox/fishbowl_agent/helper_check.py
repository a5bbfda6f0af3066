"""The check of a helper that a child offers to the library. It runs as a candidate does, in the image's own Python."""

from __future__ import annotations

import ast
import doctest
import importlib
import inspect
from pathlib import Path

QUIET = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.Assign, ast.AnnAssign)


def check(name: str) -> str:
    """The helper's signature and summary. Raises `ValueError` with what is wrong with it."""
    tree = ast.parse(Path(f"tools/lib/{name}.py").read_bytes())
    if not all(isinstance(getattr(node, "value", None), ast.Constant) or isinstance(node, QUIET) for node in tree.body):
        raise ValueError("its file does more than import and define")
    if own := imported(tree) & {"", *(path.stem for path in Path("tools").iterdir())}:
        raise ValueError(f"it imports {min(own) or 'a file beside it'}, which a later child may not have")
    module = importlib.import_module(f"lib.{name}")
    if not inspect.isfunction(helper := getattr(module, name, None)):
        raise ValueError(f"its file defines no function {name}")
    doc = inspect.getdoc(helper) or ""
    scope = {**vars(module), "lib": importlib.import_module("lib")}
    test = doctest.DocTestParser().get_doctest(doc, scope, name, name, 0)
    if doc.startswith(">>>") or not any(f"{name}(" in example.source and example.want for example in test.examples):
        raise ValueError("its docstring needs a summary, and a >>> example that calls it and shows the result")
    complaints: list[str] = []
    if doctest.DocTestRunner(verbose=False).run(test, out=complaints.append).failed:
        raise ValueError("its example fails: " + " ".join("".join(complaints).strip("*").split()))
    return f"{name}{inspect.signature(helper)}: {doc.splitlines()[0]}"


def imported(tree: ast.AST) -> set[str]:
    """A relative import has the empty name."""
    names = [alias.name for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names]
    names += ["" if node.level else node.module or "" for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    return {name.partition(".")[0] for name in names}
