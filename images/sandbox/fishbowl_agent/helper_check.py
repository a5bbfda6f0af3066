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
    body = ast.parse(Path(f"tools/lib/{name}.py").read_bytes()).body
    if not all(isinstance(getattr(node, "value", None), ast.Constant) or isinstance(node, QUIET) for node in body):
        raise ValueError("its file does more than import and define")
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
