"""A decorator for the methods that users call inside `tf.function`."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec

Arguments = ParamSpec("Arguments")


def without_autograph(method: Callable[Arguments, Any]) -> Callable[Arguments, Any]:
    """Keeps `tf.function` from rewriting the package's code, which is slow and of no use."""

    @functools.wraps(method)
    def unconverted(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Any:
        import tensorflow as tf

        if tf.executing_eagerly():  # Then there is nothing to keep away, and that takes time too.
            return method(*args, **kwargs)
        return tf.autograph.experimental.do_not_convert(method)(*args, **kwargs)

    return unconverted
