import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.downloads import Unavailable

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--everything", action="store_true", help="check whole corpora on every tokenizer"
    )
    parser.addoption(
        "--integration", action="store_true", help="run the tests with other frameworks instead"
    )
    parser.addoption(
        "--require-downloads", action="store_true", help="fail where a download cannot be had"
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: runs only with --everything")
    config.addinivalue_line("markers", "integration: runs with --integration or --everything")


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        marks = {mark.name for mark in item.iter_markers()}
        return "slow" not in marks and ("integration" in marks) == config.getoption("--integration")

    if not config.getoption("--everything"):
        items[:] = filter(is_wanted, items)


@pytest.fixture(scope="session")
def everything(request):
    return request.config.getoption("--everything")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    try:
        return (yield)
    except Unavailable as error:
        if item.config.getoption("--require-downloads"):
            raise
        pytest.skip(str(error))


pytest_runtest_setup = pytest_runtest_call
