"""The engines of one Spec, made when first needed and shared by the layers that have it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import TYPE_CHECKING

from keras_bpe.engines.native.engine import NativeEngine
from keras_bpe.spec.description import Spec
from keras_bpe.spec.tables import Tables

if TYPE_CHECKING:
    from keras_bpe.engines.graph.frontend import Encode, Frontend

_graph_only = ContextVar("graph_only", default=False)


@contextmanager
def graph_engine_only() -> Iterator[None]:
    """What is traced within runs on the graph engine, whichever the layers ask for."""
    token = _graph_only.set(True)
    try:
        yield
    finally:
        _graph_only.reset(token)


class Engines:
    def __init__(self, spec: Spec) -> None:
        self.tables = Tables(spec)

    @cached_property
    def graph(self) -> "Frontend":
        from keras_bpe.engines.graph.frontend import Frontend

        return Frontend(self.tables)

    @cached_property
    def native(self) -> NativeEngine:
        return NativeEngine(self.tables)

    def encoder(self, name: str) -> "Encode":
        """The named engine as a function of tensors."""
        return self.graph.engine.encode if name == "graph" or _graph_only.get() else self._bridged

    @cached_property
    def _bridged(self) -> "Encode":
        from keras_bpe.engines.native.bridge import in_tensorflow

        return in_tensorflow(self.native)
