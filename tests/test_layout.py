import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MAY_IMPORT = {
    "fishbowl": {"fishbowl_orchestrator", "fishbowl_proxy"},
    "orchestrator/fishbowl_orchestrator": {"fishbowl_proxy", "fishbowl_agent"},
    "proxy/fishbowl_proxy": set(),
    "images/sandbox/fishbowl_agent": set(),
}
ONLY_IN = {"typer": "cli", "mitmproxy": "edge", "docker": "sandbox"}


def imports(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield (getattr(node, "module", None) or node.names[0].name).partition(".")[0]


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_run_one_way(package):
    for path in (ROOT / package).rglob("*.py"):
        for name in imports(path):
            assert not name.startswith("fishbowl") or name in {Path(package).name, *MAY_IMPORT[package]}, path
            assert name not in ONLY_IN or ONLY_IN[name] in path.parts, path


def test_only_the_command_line_imports_the_command_line():
    importers = [path for path in (ROOT / "fishbowl").rglob("*.py") if "from fishbowl.cli" in path.read_text()]
    assert [path.name for path in importers if "cli" not in path.parts] == ["__main__.py"]
