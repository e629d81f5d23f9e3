"""The one place that says which engine runs.

| `engine`   | Called directly                    | In `tf.data` and Keras's loops | Other graphs |
|------------|------------------------------------|--------------------------------|--------------|
| `"auto"`   | The kernel, else graph, else plain | The kernel's op, else graph    | Graph        |
| `"native"` | The kernel                         | The kernel's op                | The op       |
| `"graph"`  | Graph                              | Graph                          | Graph        |

So `"auto"` is the fastest engine that is safe where the graph will run: the op exists only in a
process that has this package. `tracing.py` tells which graphs stay in it.

In a graph, only the graph engine gives pieces, truncates, streams and encodes chat.
The trainer's merge loop is no engine. It is the kernel's wherever that is built.
"""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Literal

from keras_bpe import library
from keras_bpe.engines.interface import Engine, TracedEngine
from keras_bpe.engines.native.engine import NativeEngine
from keras_bpe.engines.plain import PlainEngine
from keras_bpe.spec.description import Spec
from keras_bpe.spec.lazy import computed_once
from keras_bpe.spec.ragged import Ragged
from keras_bpe.spec.tables import Tables

if TYPE_CHECKING:
    from keras_bpe.engines.graph.engine import GraphEngine

EngineName = Literal["auto", "graph", "native"]

_overriding: ContextVar[EngineName | None] = ContextVar("overriding", default=None)


@contextmanager
def traced_on(engine: EngineName) -> Iterator[None]:
    """What is traced within runs on this engine, whichever the layers ask for."""
    token = _overriding.set(engine)
    try:
        yield
    finally:
        _overriding.reset(token)


def available_here(stored: EngineName) -> EngineName:
    """A tokenizer that was saved with the kernel still opens where that is not built."""
    if stored != "native" or library.is_built():
        return stored
    warnings.warn(
        "This tokenizer was saved with the native engine, which is not built here. It runs on the "
        "graph engine, or else on the plain one, with the same ids.",
        stacklevel=3,
    )
    return "auto"


def _for_this_graph(wanted: EngineName) -> EngineName:
    if (chosen := _overriding.get() or wanted) != "auto":
        return chosen
    from keras_bpe.engines import tracing
    from keras_bpe.engines.native.registry import can_register_ops

    if not (tracing.stays_in_this_process() and library.is_built() and can_register_ops()):
        return "graph"
    tracing.keep_from_being_saved()
    return "native"


class Engines:
    """The engines of one Spec. Each is made when it is first needed, and then shared."""

    def __init__(self, spec: Spec) -> None:
        self.tables = Tables(spec)

    @staticmethod
    def check(wanted: EngineName) -> None:
        """Raises an `ImportError` if the kernel is wanted and not built."""
        if wanted == "native":
            library.kernel()

    def direct(self, wanted: EngineName = "auto") -> Engine:
        """The engine for calls from Python."""
        if wanted == "native" or (wanted == "auto" and library.is_built()):
            return self._native
        if wanted == "graph" or find_spec("tensorflow"):
            return self._graph_on_host
        return self._plain

    def ids(self, texts: Sequence[str | bytes], allowed: tuple[()] | None = None) -> Ragged:
        """A row for each text, with no template. With `allowed=()`, control tokens are text."""
        return Ragged(*self.direct().encode(texts, self.tables.allowed_mask(allowed))[:2])

    def traced(self, wanted: EngineName) -> TracedEngine:
        """What gives ids, spans and text within a TensorFlow graph."""
        return self._native_ops if _for_this_graph(wanted) == "native" else self.graph

    def resources(self, wanted: EngineName) -> list[Any]:
        """What an export must track: the graph engine's tables, if it may run or has run."""
        is_needed = (_overriding.get() or wanted) != "native" or "graph" in vars(self)
        return list(self.graph.hash_tables) if is_needed else []

    @computed_once
    def graph(self) -> "GraphEngine":
        if not find_spec("tensorflow"):
            raise ImportError(
                'The graph engine needs TensorFlow. Install it, or use engine="auto".'
            )
        from keras_bpe.engines.graph.engine import GraphEngine

        return GraphEngine(self.tables)

    @computed_once
    def _native(self) -> NativeEngine:
        return NativeEngine(self.tables)

    @computed_once
    def _native_ops(self) -> TracedEngine:
        from keras_bpe.engines.native.op import NativeOps

        return NativeOps(self._native)

    @computed_once
    def _graph_on_host(self) -> Engine:
        from keras_bpe.engines.graph.on_host import GraphOnHost

        return GraphOnHost(self.tables, self.graph)

    @computed_once
    def _plain(self) -> Engine:
        warnings.warn(
            "Neither the native engine nor TensorFlow is here, so keras_bpe runs its plain engine, "
            f"which is far slower. {library.HOW_TO_BUILD}",
            stacklevel=1,
        )
        return PlainEngine(self.tables)
