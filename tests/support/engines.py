"""Names the engine that a test is about, and makes sure that it is the one which runs."""

import sys
from contextlib import contextmanager, nullcontext
from importlib import import_module

import pytest

from keras_bpe import library
from keras_bpe.engines.interface import Engine
from keras_bpe.engines.native.engine import NativeEngine
from keras_bpe.engines.plain import PlainEngine
from tests.support.downloads import Unavailable

NAMES = ("graph", "native")


@contextmanager
def only(name):
    """Fails unless this engine runs within the block, and no other. Skips if it is not built."""
    if name == "native":
        require_kernel()
    if name == "graph":
        import_module("tensorflow")  # Or else it would not be watched.
    with watched() as ran:
        yield
    assert ran == {name}, f"Expected only the {name} engine to run. These did: {sorted(ran)}"


@contextmanager
def watched():
    """Gives the set of the engines that have run, or been traced, within the block."""
    ran = set()

    def noting(name, method):
        def call(*arguments, **options):
            ran.add(name)
            return method(*arguments, **options)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name, owner, methods in _entry_points():
            for method in methods:
                patch.setattr(owner, method, noting(name, getattr(owner, method)))
        yield ran


def require_kernel():
    if not library.is_built():
        raise Unavailable("the native kernel is not built")


@contextmanager
def without_kernel():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "keras_bpe.engines.native._kernel", None)
        yield


def _entry_points():
    yield "native", NativeEngine, ("encode", "single_calls", "pieces", "count_pieces", "decode")
    yield "plain", PlainEngine, ("pieces",)
    yield "plain", Engine, ("decode",)
    if sys.modules.get("tensorflow"):
        from keras_bpe.engines.graph.engine import GraphEngine
        from keras_bpe.engines.graph.resources import Function
        from keras_bpe.engines.native.op import NativeOps

        yield "native", NativeOps, ("encode", "decode")
        yield "graph", Function, ("__call__",)
        yield "graph", GraphEngine, ("decode",)


@contextmanager
def untraced_at_first():
    """Runs the first eager calls of each function of the graph engine without tracing it.

    Tracing takes as long as some ten such calls, and many made-up tokenizers get fewer.
    """
    from keras_bpe.engines.graph.resources import Function, op_by_op

    def call(function, *vectors, usual=Function.__call__):
        function.calls = getattr(function, "calls", 0) + 1
        with op_by_op() if function.calls <= 4 else nullcontext():
            return usual(function, *vectors)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Function, "__call__", call)
        yield
