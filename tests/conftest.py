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
        "--require-downloads", action="store_true", help="fail where a download cannot be had"
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: runs only with --everything")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--everything"):
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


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
