"""A decorator for the methods that users call inside `tf.function`."""

import functools
import sys
from collections.abc import Callable
from typing import Any, ParamSpec

Arguments = ParamSpec("Arguments")


def without_autograph(method: Callable[Arguments, Any]) -> Callable[Arguments, Any]:
    """Keeps AutoGraph from rewriting the package's code, which is slow and of no use.

    It would do so within `tf.function`, and also in an eager `tf.map_fn`.
    """

    @functools.cache
    def guarded() -> Callable[Arguments, Any]:
        import tensorflow as tf

        return tf.autograph.experimental.do_not_convert(method)

    if sys.modules.get("tensorflow"):
        return guarded()

    # AutoGraph rewrites only this, which leaves the choice for later, and so imports nothing.
    @functools.wraps(method)
    def unconverted(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Any:
        return (guarded() if sys.modules.get("tensorflow") else method)(*args, **kwargs)

    return unconverted
