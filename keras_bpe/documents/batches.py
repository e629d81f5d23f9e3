"""Groups documents by size."""

from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

Item = TypeVar("Item", bound=Sized)
BATCH_SIZE = 2**20  # In bytes or ids.
_LARGEST_ITEM = 2**30  # The most that the engine takes at once.


def batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    batch: list[Item] = []
    size = 0
    for item in items:
        if len(item) > _LARGEST_ITEM:
            raise ValueError(
                f"A document holds at most {_LARGEST_ITEM:,} bytes, and one has {len(item):,}. "
                "Cut it into several."
            )
        if size + len(item) > _LARGEST_ITEM:
            yield batch
            batch, size = [], 0
        batch.append(item)
        size += len(item) + 1
        if size >= BATCH_SIZE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
