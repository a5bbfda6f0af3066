"""The check: the genome in the current folder parses, its tools start, and its tests pass. Usage: check SECONDS."""

import sys
import traceback
from collections.abc import Iterator
from pathlib import Path

from fishbowl_agent import commands, toolbox

# The image's own Python runs the tests. It borrows the kit's pytest if it has none.
PYTEST = "import sys; sys.path.append('/opt/fishbowl/site'); import pytest; sys.exit(pytest.main())"
OPTIONS = ("-q", "--tb=short", "--no-header", "-p", "no:cacheprovider", "-p", "no:anyio")


def problems(timeout: float) -> Iterator[str]:
    sources = sorted(Path().rglob("*.py"))
    for source in sources:
        try:
            compile(source.read_bytes(), source, "exec", dont_inherit=True)
        except (SyntaxError, ValueError, RecursionError) as error:
            yield f"{source} does not parse:\n{''.join(traceback.format_exception_only(error))}"
    for tool in toolbox.find_tools().values():
        if not (ran := commands.run([*toolbox.command(tool), "--help"], timeout)).ok:
            yield f"{tool} does not start with --help:\n{ran.output}"
    if tests := [str(path) for path in sources if toolbox.is_test(path) and path.name != "conftest.py"]:
        ran = commands.run(["python3", "-c", PYTEST, *OPTIONS, *tests], timeout)
        if not ran.ok:
            yield f"The tests fail:\n{ran.output}"


if __name__ == "__main__":
    sys.exit(next(problems(float(sys.argv[1])), 0))
