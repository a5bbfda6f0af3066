"""A made-up home for what runs outside pytest: benchmarks and the fault campaign."""

import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

FOREIGN = ("ANTHROPIC_", "OPENAI_", "FISHBOWL_", "XDG_CONFIG", "XDG_STATE", "XDG_DATA", "XDG_CACHE")
PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")


def without_credentials(home):
    """This environment, less what could reach a real account. Docker's settings stay, to say where the engine is."""
    kept = {"DOCKER_CONFIG": str(Path.home() / ".docker"), "UV_CACHE_DIR": str(Path.home() / ".cache/uv")}
    kept |= {k: v for k, v in os.environ.items() if not (k.startswith(FOREIGN) or k.upper() in PROXIES)}
    return kept | {"HOME": str(home)}


@contextmanager
def scratch_home():
    with tempfile.TemporaryDirectory() as home:
        environment = without_credentials(home)
        os.environ.clear()
        os.environ.update(environment)
        yield Path(home)
