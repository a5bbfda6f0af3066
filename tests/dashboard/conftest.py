import pytest

from dashboard.pages import Tab, chromium


# Playwright holds an event loop while it is open, so it must not outlive these tests.
@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    tabs = []

    def visit(address, **options):
        tabs.append(Tab(browser, address, **options))
        return tabs[-1]

    yield visit
    for tab in tabs:
        tab.page.context.close()
    assert [fault for tab in tabs for fault in tab.faults] == []
