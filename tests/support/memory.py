"""Keeps a long run within memory: the tests share tokenizers, graphs and compiled programs."""

import ctypes
import gc
import platform
import sys

import psutil

_FIRST_LIMIT = 4 * 2**30
_ROOM_TO_GROW = 2**30


class Limit:
    """Releases what it can when the process grows past a limit.

    TensorFlow never frees a program that XLA compiled. The limit therefore stays above what
    remained after the last release, or every later test would have to build its tokenizer again.
    """

    def __init__(self):
        self._most_bytes = _FIRST_LIMIT

    def enforce(self):
        if _resident_bytes() > self._most_bytes:
            _release()
            self._most_bytes = max(_FIRST_LIMIT, _resident_bytes() + _ROOM_TO_GROW)


def _resident_bytes():
    return psutil.Process().memory_info().rss


def _release():
    """Empties every cache of the tests, and JAX's. Later tests build again what they need."""
    modules = [module for name, module in sys.modules.copy().items() if name.startswith("tests.")]
    for value in (value for module in modules for value in vars(module).values()):
        if hasattr(type(value), "cache_clear"):
            value.cache_clear()
    if jax := sys.modules.get("jax"):
        jax.clear_caches()
    gc.collect()
    if platform.libc_ver()[0] == "glibc":  # It keeps what is freed, unless asked to hand it back.
        ctypes.CDLL(None).malloc_trim(0)
