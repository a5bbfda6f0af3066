"""The distribution holds all that it needs."""

import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from support.cli import finish

CHECKOUT = Path(__file__).parents[2]


def uv(*arguments):
    subprocess.run([find_uv_bin(), "--quiet", *arguments], check=True)


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.long)])
def test_an_install_outside_the_checkout_runs_the_demo(source, folder, tmp_path):
    package = f"git+{CHECKOUT.as_uri()}"
    if source == "wheel":
        uv("build", "--wheel", "--python", sys.executable, "--out-dir", tmp_path, CHECKOUT)
        (package,) = tmp_path.glob("*.whl")
    uv("venv", "--python", sys.executable, tmp_path / "venv")
    uv("pip", "install", "--python", tmp_path / "venv", package)
    finish(folder.start("up", "--demo", "--generations", 1, command=[tmp_path / "venv/bin/fishbowl"]))
    assert folder.status().generation == 1
