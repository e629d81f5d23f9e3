"""Makes the ops of `kernel/ops.h` known to TensorFlow, and finds the engine that each op runs on.

This is imported as soon as TensorFlow is, which may be on the way into the graph engine. So it
imports nothing of that, and TensorFlow itself only within functions.
"""

import json
import sys
from functools import cache, lru_cache
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from keras_bpe import library
from keras_bpe.engines.native.engine import NativeEngine, usable_cores
from keras_bpe.formats.stored import from_config
from keras_bpe.spec.tables import Tables

# By their descriptions. An op that a layer of this process has traced runs on that layer's engine.
traced_engines: WeakValueDictionary[bytes, NativeEngine] = WeakValueDictionary()


@cache
def register_ops() -> None:
    import tensorflow as tf

    # Versions differ in which library has a function. A look-up here searches the other one too.
    name = "libtensorflow_cc." + ("2.dylib" if sys.platform == "darwin" else "so.2")
    library.kernel().register_ops(str(Path(tf.sysconfig.get_lib(), name)), _Compiler())


def can_register_ops() -> bool:
    """Registers them if it can. Asking for the native engine by name says why it cannot."""
    try:
        register_ops()
    except (ImportError, RuntimeError):
        return False
    return True


class _Compiler:
    """What the kernel calls when TensorFlow makes an op, on any thread."""

    def encoder(self, description: bytes) -> tuple[Any, int, int]:
        """The encoder, how many added tokens it has, and how many threads it may use."""
        import tensorflow as tf

        engine = _engine_for(description)
        threads = tf.config.threading.get_intra_op_parallelism_threads() or usable_cores()
        return engine.encoder, len(engine.spec.added_tokens), max(1, threads)

    def decoder(self, description: bytes) -> Any:
        return _engine_for(description).decoder


def _engine_for(description: bytes) -> NativeEngine:
    return traced_engines.get(description) or _compiled(description)


@lru_cache(maxsize=8)  # A dataset makes its ops anew for each pass.
def _compiled(description: bytes) -> NativeEngine:
    try:
        config = json.loads(description)
    except (ValueError, RecursionError):
        raise ValueError("The saved tokenizer is damaged. Save it again. It is not JSON.") from None
    return NativeEngine(Tables(from_config(config)))
