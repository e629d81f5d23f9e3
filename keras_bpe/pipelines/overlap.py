"""Lets the stages of a job run at the same time."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")
_END: Any = object()


def ahead(items: Iterable[Item]) -> Iterator[Item]:
    """Yields the items, while a thread makes the next one. So at most two are held."""
    iterator = iter(items)
    thread = ThreadPoolExecutor(1)
    try:
        coming = thread.submit(next, iterator, _END)
        while (item := coming.result()) is not _END:
            coming = thread.submit(next, iterator, _END)
            yield item
    finally:
        thread.shutdown(wait=False)
