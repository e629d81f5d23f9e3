"""A property that is computed when it is first read."""

import os
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")

_locks: dict[tuple[int, int, str], Any] = {}


class computed_once(Generic[Value]):
    """As `functools.cached_property`, but safe across threads and fork.

    Threads that ask together share one computation. Locks belong to one process, so a child never
    waits for a thread that only its parent has.
    """

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        name, values = self._compute.__name__, vars(instance)
        key = os.getpid(), id(instance), name
        try:
            with _locks.setdefault(key, threading.RLock()):
                if name not in values:
                    values[name] = self._compute(instance)
                return values[name]
        finally:
            _locks.pop(key, None)
