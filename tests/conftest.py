import gc
import os
import signal
import sys

import pytest
from django.test import TransactionTestCase

# Containers often forbid .pyc files, and each parallel worker would then compile every library again.
sys.dont_write_bytecode = False
# Until the tests are collected, nearly all is imports, which make little garbage.
gc.disable()
pytest.register_assert_rewrite("tests.support")

from routingplane.core.memory import collect_seldom  # noqa: E402
from tests.support import programs  # noqa: E402
from tests.support.browser import open_browser, open_page  # noqa: E402
from tests.support.deployment import Deployment  # noqa: E402

pytest_plugins = ["tests.support.inprocess", "tests.support.stores"]

MARKER_OF_FIXTURE = {"production": "services", "page": "browser"}


def pytest_addoption(parser):
    parser.addoption("--database-tests-only", action="store_true", help="only tests on Django's test database")
    parser.addoption("--postgres-follows", action="store_true", help="leave `one_database` tests to that run")


def pytest_configure():
    # Being terminated must still run the teardown that stops the servers.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def uses_test_database(item):
    return (
        item.get_closest_marker("django_db")
        or {"db", "transactional_db", "live_server"}.intersection(item.fixturenames)
        or issubclass(getattr(item, "cls", None) or object, TransactionTestCase)
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if config.getoption("--database-tests-only"):
        items[:] = filter(uses_test_database, items)
    elif config.getoption("--postgres-follows") and programs.postgres_bin():
        items[:] = [
            each for each in items if not (uses_test_database(each) and each.get_closest_marker("one_database"))
        ]
    for item in items:
        for fixture, marker in MARKER_OF_FIXTURE.items():
            if fixture in item.fixturenames:
                item.add_marker(marker)


def pytest_sessionfinish(session, exitstatus):
    # All of the tests that were asked for may belong to the other of `make test`'s two runs.
    one_of_two = session.config.getoption("--postgres-follows") and not session.config.getoption("--last-failed")
    if one_of_two and exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
        session.exitstatus = pytest.ExitCode.OK


def pytest_collection_finish():
    collect_seldom()
    gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    missing = programs.missing_services() if item.get_closest_marker("services") else []
    if item.get_closest_marker("browser") and not programs.chromium():
        missing.append("Chromium")
    if item.get_closest_marker("proxy") and not programs.nginx():
        missing.append("nginx")
    if missing:
        give_up = pytest.fail if os.environ.get("ROUTINGPLANE_TEST_EVERYTHING") else pytest.skip
        give_up(f"not installed: {', '.join(missing)}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed:
        for value in getattr(item, "funcargs", {}).values():
            if isinstance(value, Deployment) and value.directory.exists():
                logs = [part.log[-3000:] for part in (*value.webs, value.worker) if part]
                report.sections.append(("server logs", "\n---\n".join(logs)))
    return report


@pytest.fixture(scope="module")
def embedded():
    """One web process on SQLite, shared by the tests of a module."""
    with Deployment(direct=True) as deployment:
        yield deployment


@pytest.fixture(scope="module")
def production():
    """Two web processes and a Celery worker on PostgreSQL and Redis, shared by the tests of a module."""
    with Deployment(services=True, webs=2, direct=True) as deployment:
        yield deployment


@pytest.fixture(params=["embedded", pytest.param("production", marks=pytest.mark.services)])
def deployment(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def browser():
    """Playwright runs an event loop in this thread, which Django would take for async code and refuse the ORM.

    So it lives for one module only, and the guard is lifted meanwhile.
    """
    with pytest.MonkeyPatch.context() as patch, open_browser() as browser:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")
        yield browser


@pytest.fixture
def page(browser):
    with open_page(browser) as page:
        yield page
