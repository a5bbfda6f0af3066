import pytest

from fishbowl_orchestrator.store.store import open_store


@pytest.fixture
def store(folder):
    with open_store(folder.init().project) as store:
        store.db.execute("PRAGMA synchronous = OFF")
        yield store
