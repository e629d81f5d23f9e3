"""Groups documents by size."""

from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

from keras_bpe.documents import limit

Item = TypeVar("Item", bound=Sized)
BATCH_SIZE = 2**20  # In bytes or ids.


def batches(items: Iterable[Item], scale: int = 1) -> Iterator[list[Item]]:
    """Each holds about `scale` times `BATCH_SIZE`."""
    batch: list[Item] = []
    size = 0
    for item in items:
        limit.check_size(len(item))
        if size + len(item) > limit.MAX_DOCUMENT_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(item)
        size += len(item) + 1
        if size >= scale * BATCH_SIZE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
