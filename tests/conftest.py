import os

import pytest
from hypothesis import settings

from support.cli import Folder
from support.provider import serve_provider

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")

FOREIGN = ("ANTHROPIC_", "OPENAI_", "FISHBOWL_", "XDG_CONFIG", "XDG_STATE", "XDG_DATA", "XDG_CACHE")
PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")


@pytest.fixture(scope="session", autouse=True)
def no_real_credentials(tmp_path_factory):
    """Docker's own settings are kept, since they say where the engine is."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DOCKER_CONFIG", os.environ.get("DOCKER_CONFIG", os.path.expanduser("~/.docker")))  # noqa: PTH111
        patch.setenv("UV_CACHE_DIR", os.environ.get("UV_CACHE_DIR", os.path.expanduser("~/.cache/uv")))  # noqa: PTH111
        for name in list(os.environ):
            if name.startswith(FOREIGN) or name.upper() in PROXIES:
                patch.delenv(name)
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture(autouse=True)
def home(no_real_credentials, tmp_path_factory, monkeypatch):
    path = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(path))
    return path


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


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="also run the tests that are too long or large for CI")


def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.path.parent.name in ("engine", "e2e"):
            item.add_marker(pytest.mark.engine)
        if item.get_closest_marker("long") and not config.getoption("long"):
            item.add_marker(pytest.mark.skip(reason="needs --long"))
