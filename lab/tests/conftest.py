"""The fabrics that several test files use, and the order in which parallel workers take tests."""

import os
from collections.abc import Iterator
from typing import Any

import pytest

from rig import SELENE, Fabric, corpus, fat_tree, ibsim
from screens import chromium, record_painting

#: Fixtures that are slow to set up, the slowest first. The tests of one file that use the same one
#: run on one worker, in the order of the file. All files share one browser.
SHARED_FIXTURES = [
    "examples",
    "guest",
    "selene",
    "pair",
    "browser",
    "hosts800",
    "oversized",
    "mstreg",
    "site",
]
NEEDS_ALL = "runs only with lab/run --all"


@pytest.fixture(scope="module")
def selene() -> Iterator[Fabric]:
    with ibsim(corpus(SELENE)) as fabric:
        yield fabric


@pytest.fixture(scope="module")
def hosts800() -> Iterator[Fabric]:
    with ibsim(fat_tree(40, 2)) as fabric:
        yield fabric


@pytest.fixture
def small() -> Iterator[Fabric]:
    with ibsim(fat_tree(8, 2)) as fabric:
        yield fabric


@pytest.fixture(scope="session")
def browser() -> Iterator[Any]:
    with chromium() as driver:
        record_painting(driver)
        yield driver


@pytest.fixture
def page(browser: Any) -> Iterator[Any]:
    """The browser, with nothing left of other tests. Only failed requests may be logged."""
    yield browser
    browser.execute_script("if (location.href !== 'about:blank') localStorage.clear()")
    browser.get("about:blank")
    assert [line for line in browser.get_log("browser") if line["source"] != "network"] == []


def shared_fixture(test: pytest.Function) -> str | None:
    return next((name for name in SHARED_FIXTURES if name in test.fixturenames), None)


def start_order(test: pytest.Function) -> int:
    """Long tests start first, so that the run does not end with one worker still on a long test."""
    if fixture := shared_fixture(test):
        return SHARED_FIXTURES.index(fixture)
    return -1 if test.get_closest_marker("slow") else len(SHARED_FIXTURES)


# xdist reads the groups in the same hook, so this one has to run first.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Function]) -> None:
    items.sort(key=start_order)
    for test in items:
        if fixture := shared_fixture(test):
            variant = test.callspec.params.get(fixture, "") if hasattr(test, "callspec") else ""
            scope = "all" if fixture == "browser" else test.path.stem
            test.add_marker(pytest.mark.xdist_group(f"{scope}.{fixture}{variant}"))
        if test.get_closest_marker("slow") and not os.environ.get("IBSCOPE_LAB_ALL"):
            test.add_marker(pytest.mark.skip(NEEDS_ALL))


def pytest_terminal_summary(terminalreporter: Any) -> None:
    """Names each test that did not run, and says why."""
    skipped = terminalreporter.stats.get("skipped", [])
    if skipped:
        terminalreporter.section("tests that did not run")
    for report in sorted(skipped, key=lambda report: report.nodeid):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        terminalreporter.line(f"{report.nodeid.removeprefix('lab/tests/')}: {reason}")
