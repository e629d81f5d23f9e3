"""Divides the reading of a corpus among workers."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from keras_bpe.documents.files import CorpusFile
from keras_bpe.documents.opening import opened
from keras_bpe.documents.options import Reading
from keras_bpe.plumbing.addresses import address_of
from keras_bpe.plumbing.errors import errors_naming

TASK_BYTES = 2**24


class Portion(NamedTuple):
    """A file, or some row groups of a Parquet file."""

    file: CorpusFile
    row_groups: tuple[int, ...] | None = None


def tasks(files: Iterable[CorpusFile], reading: Reading) -> Iterator[list[Portion]]:
    """What one worker reads at a time: small files together, and a large Parquet file in parts."""
    return _up_to_a_task(portion for file in files for portion in _portions(file, reading))


def _portions(file: CorpusFile, reading: Reading) -> Iterator[tuple[Portion, int]]:
    """Each with its size."""
    if not address_of(file.location):  # A worker has another working folder.
        file = replace(file, location=os.path.abspath(file.location))
    with errors_naming(file):
        if (file.size or 0) <= TASK_BYTES or reading.format_of(file.name) != "parquet":
            yield Portion(file), file.size or 0
            return
        from keras_bpe.documents.records.arrow_records import row_group_sizes  # It needs an extra.

        with opened(file) as content:
            sizes = row_group_sizes(content)
    for groups in _up_to_a_task(enumerate(sizes)):
        yield Portion(file, tuple(groups)), sum(sizes[group] for group in groups)


def _up_to_a_task(sized_items: Iterable[tuple[Any, int]]) -> Iterator[list[Any]]:
    task, total = [], 0
    for item, size in sized_items:
        task.append(item)
        if (total := total + size) >= TASK_BYTES:
            yield task
            task, total = [], 0
    if task:
        yield task
