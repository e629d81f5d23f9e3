import gc
import os
import sys
from collections import Counter
from contextlib import nullcontext

import pytest
from hypothesis import HealthCheck, settings

from tests.support import engines, real_tokenizers
from tests.support.downloads import Unavailable

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

# Vocabularies and graphs are millions of objects, which the collector would go through too often.
gc.set_threshold(100_000, 50, 100)

_left_out = Counter()

# TensorFlow never frees what XLA compiled, so test_device_backends.py runs these in subprocesses.
collect_ignore = ["engines/device"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--everything", action="store_true", help="check whole corpora on every tokenizer"
    )
    parser.addoption(
        "--integration",
        action="store_true",
        help="run the tests that start other frameworks instead",
    )
    parser.addoption(
        "--require-downloads", action="store_true", help="fail where a download cannot be had"
    )


def pytest_configure(config):
    if not config.getoption("--everything"):
        os.environ.setdefault(
            "XLA_FLAGS", "--xla_backend_optimization_level=0"
        )  # It compiles sooner.
    config.addinivalue_line("markers", "optimized: always traces, and runs TensorFlow's optimizer")
    config.addinivalue_line("markers", "slow: runs only with --everything")
    config.addinivalue_line("markers", "integration: runs with --integration or --everything")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    def kind_of(item):
        marks = {mark.name for mark in item.iter_markers()}
        return next((kind for kind in ("slow", "integration") if kind in marks), "quick")

    for item in items:
        if kind_of(item) != "integration":
            item.add_marker(pytest.mark.xdist_group(_shared_by(item)))
    if not config.getoption("--everything"):
        wanted = "integration" if config.getoption("--integration") else "quick"
        _left_out.update(kind for kind in map(kind_of, items) if kind != wanted)
        items[:] = (item for item in items if kind_of(item) == wanted)
        getattr(config, "workeroutput", {})["left_out"] = dict(_left_out)


def _shared_by(item):
    """Tests that share a real tokenizer, or else a file's fixtures, run in one process."""
    values = item.callspec.params.values() if hasattr(item, "callspec") else ()
    names = (value for value in values if isinstance(value, str) and value in real_tokenizers.NAMES)
    return next(names, item.path.stem)


def pytest_sessionfinish():
    gc.freeze()  # Or else pytest goes through all that the tests share, five times.


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node):
    """With several processes, each collects all tests, and the one that reports collects none."""
    _left_out.clear()
    _left_out.update(getattr(node, "workeroutput", {}).get("left_out", {}))


def pytest_terminal_summary(terminalreporter):
    if _left_out:
        counts = " and ".join(f"{count} {kind}" for kind, count in sorted(_left_out.items()))
        terminalreporter.write_line(f"Left out: {counts} tests. --everything runs them too.")


@pytest.fixture(scope="session")
def everything(request):
    return request.config.getoption("--everything")


@pytest.fixture(autouse=True)
def shortcuts(request, everything):
    """Tracing and optimizing take most of the time. Tests marked `optimized` run as users do."""
    marks = map(request.node.get_closest_marker, ("optimized", "integration"))
    takes_them, tf = not (everything or any(marks)), sys.modules.get("tensorflow")
    if (
        tf
        and tf.config.optimizer.get_experimental_options()["disable_meta_optimizer"] != takes_them
    ):
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": takes_them})
    with engines.untraced_at_first() if tf and takes_them else nullcontext():
        yield


@pytest.fixture(params=engines.NAMES)
def engine(request):
    """The name of each engine in turn. The test fails unless that one runs, and no other."""
    with engines.only(request.param):
        yield request.param


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    try:
        return (yield)
    except Unavailable as error:
        if item.config.getoption("--require-downloads"):
            raise
        pytest.skip(str(error))


pytest_runtest_setup = pytest_runtest_call
