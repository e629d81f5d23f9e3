"""Finds the compiled kernel, which an installation may lack."""

from importlib import import_module
from types import ModuleType

HOW_TO_BUILD = (
    "Install a C++17 compiler (g++ or clang++) and Python's headers, then run "
    "`pip install -v --force-reinstall --no-deps .` in the clone."
)


def kernel() -> ModuleType:
    try:
        return import_module("keras_bpe.engines.native._kernel")
    except ImportError as error:
        raise ImportError(
            f"The native engine is not built in this installation. {HOW_TO_BUILD} Or use "
            'engine="auto", which gives the same ids.'
        ) from error


def is_built() -> bool:
    try:
        kernel()
    except ImportError:
        return False
    return True
