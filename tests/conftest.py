import os
import signal
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings

from fishbowl_orchestrator.sandbox.docker.daemon import _endpoint
from support import cli, other_user
from support.cli import Folder
from support.provider import serve_provider
from support.scratch import without_credentials

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.register_profile("fuzz", settings.get_profile("seeded"), max_examples=20_000)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and nohup ignores a hang-up. The commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(scope="session", autouse=True)
def no_real_credentials(tmp_path_factory):
    with mock.patch.dict(os.environ, without_credentials(tmp_path_factory.mktemp("home")), clear=True):
        yield


@pytest.fixture(autouse=True)
def home(no_real_credentials, tmp_path_factory, monkeypatch):
    path = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(path))
    return path


@pytest.fixture(autouse=True)
def patience_for_long_tests(request, monkeypatch):
    """One step of a long test may build an image or run many generations, beside three other such tests."""
    if request.node.get_closest_marker("long"):
        monkeypatch.setattr(cli, "PATIENCE", 5 * cli.PATIENCE)


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture
def provider():
    with serve_provider() as provider:
        yield provider


@pytest.fixture
def folder(tmp_path):
    """An empty folder, with a name that breaks careless quoting."""
    folder = Folder(tmp_path / "my bówl")
    yield folder
    folder.stop()


@pytest.fixture
def project(folder, provider):
    return folder.init(provider)


@pytest.fixture
def user_folder(home, monkeypatch):
    """An empty folder whose commands run as `other_user.UID`, who is never root. It lies in that user's HOME.

    After writing there from the test, call `other_user.hand_over(Path.home())`.
    """
    endpoint = _endpoint()
    docker_socket = Path("/", endpoint.partition("://")[2])
    # pytest's own temporary folders are closed to other users.
    with tempfile.TemporaryDirectory(dir="/tmp") as user_home:
        monkeypatch.setenv("HOME", user_home)
        monkeypatch.setenv("DOCKER_HOST", endpoint)
        for name in ("USER", "LOGNAME", "TMPDIR", "XDG_RUNTIME_DIR", "DOCKER_CONFIG", "DOCKER_CONTEXT", "UV_CACHE_DIR"):
            monkeypatch.delenv(name, raising=False)
        folder = Folder(Path(user_home, "my bówl"), other_user.launcher(docker_socket))
        other_user.hand_over(Path(user_home))
        yield folder
        folder.stop()


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="also run known clients, a local model and long runs")


def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.path.parent.name in ("engine", "e2e"):
            item.add_marker(pytest.mark.engine)
        if item.get_closest_marker("long") and not config.getoption("long"):
            item.add_marker(pytest.mark.skip(reason="needs --long"))
    # With the quick tests last, no worker is left alone with a slow one at the end.
    items.sort(key=lambda item: (item.path.parent.name != "e2e", not item.get_closest_marker("engine")))
