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
ONLY_IN = {"mitmproxy": "edge", "docker": "sandbox"}


def imports(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield (getattr(node, "module", None) or node.names[0].name).partition(".")[0]


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_run_one_way(package):
    for path in (ROOT / package).rglob("*.py"):
        for name in imports(path):
            assert not name.startswith("fishbowl") or name in {Path(package).name, *MAY_IMPORT[package]}, path
            assert ONLY_IN.get(name, path.parent.name) == path.parent.name, path
