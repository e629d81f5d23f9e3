"""Tests with the native kernel, and as if it were not built."""

import sys
from contextlib import contextmanager

import pytest

from keras_bpe.engines.native import library
from tests.support.downloads import Unavailable


@contextmanager
def required():
    if not library.is_built():
        raise Unavailable("the native kernel is not built")
    yield


@contextmanager
def absent():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "keras_bpe.engines.native._kernel", None)
        yield
