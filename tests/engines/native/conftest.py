import pytest

from tests.support import kernel


@pytest.fixture(scope="module", autouse=True)
def with_the_kernel():
    with kernel.required():
        yield
