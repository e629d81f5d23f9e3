"""Reaches files that are elsewhere, through fsspec."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs", "http": "http", "https": "http"}
_COLONS = "\0"


class StoreError(OSError):
    """The store or the network failed, which says nothing about a file's content."""


def filesystem_of(address: str) -> tuple[Any, str]:
    """The file system, which may remember earlier listings, and the path within it."""
    import fsspec  # Here, since a local job should not wait for it.

    scheme = address.partition("://")[0]
    if scheme not in fsspec.available_protocols() and scheme not in fsspec.registry:
        raise ValueError(
            f"{address}: there is no file system {scheme}://. Use a local path, or one that "
            "fsspec has, such as s3://, gs:// or hf://."
        )
    try:
        # fsspec would take two colons in a key for a chain of addresses.
        filesystem, path = fsspec.url_to_fs(address.replace("::", _COLONS))
    except ImportError as error:
        remedy = f'Run: pip install "keras_bpe[{_EXTRAS[scheme]}]"' if scheme in _EXTRAS else ""
        raise ImportError(f"{address} needs another library. {error}. {remedy}".strip()) from None
    return filesystem, path.replace(_COLONS, "::")


def is_on_the_web(location: str) -> bool:
    return location.startswith(("http://", "https://"))


@contextmanager
def failures_naming(address: str) -> Iterator[None]:
    """Each store's library has errors of its own, and few of them say what was asked for."""
    try:
        yield
    except (ImportError, StoreError):
        raise
    except FileNotFoundError as error:
        cause = error.__cause__  # On the web, fsspec takes any failure for a missing file.
        if is_on_the_web(address) and cause and getattr(cause, "status", None) not in (404, 410):
            raise StoreError(f"{address}: {type(cause).__name__}: {cause}") from None
        raise FileNotFoundError(f"{address} is not there. Check the address. {error}") from None
    except Exception as error:
        if isinstance(error, ValueError) and address in str(error):
            raise
        raise StoreError(f"{address}: {type(error).__name__}: {error}") from None
