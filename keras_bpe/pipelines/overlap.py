"""Lets the stages of a job run at the same time."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
_END: Any = object()
_CALLS_AT_ONCE = 2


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


def overlapped(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """As `map`, but the calls run in threads while the next item is being made.

    The kernel divides the cores among its calls. With two, it goes on while one waits for the GIL.
    """
    calls: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(_CALLS_AT_ONCE) as threads:
        for item in items:
            calls.append(threads.submit(function, item))
            if len(calls) > _CALLS_AT_ONCE:
                yield calls.popleft().result()
        yield from (call.result() for call in calls)


def tokenized(packer: Any, documents: Iterable[bytes]) -> Iterator[Any]:
    """The tokens and the tally of each batch, from a `Packer` or a `ChatPacker`."""
    return overlapped(packer.tokenize, packer.batches(documents))
