"""Keeps a long run within memory: the tests share tokenizers, graphs and compiled programs."""

import ctypes
import gc
import platform
import sys

import psutil

_MOST_BYTES = 4 * 2**30


def release_if_high():
    """Empties every cache of the tests, and JAX's. Later tests build again what they need."""
    if psutil.Process().memory_info().rss < _MOST_BYTES:
        return
    modules = [module for name, module in sys.modules.copy().items() if name.startswith("tests.")]
    for value in (value for module in modules for value in vars(module).values()):
        if hasattr(type(value), "cache_clear"):
            value.cache_clear()
    if jax := sys.modules.get("jax"):
        jax.clear_caches()
    gc.collect()
    if platform.libc_ver()[0] == "glibc":  # It keeps what is freed, unless asked to hand it back.
        ctypes.CDLL(None).malloc_trim(0)
