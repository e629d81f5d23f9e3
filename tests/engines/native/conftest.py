import pytest

from tests.support import engines


@pytest.fixture(scope="module", autouse=True)
def with_the_kernel():
    engines.require_kernel()
