"""Tells apart the things that can hold documents."""

import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

from keras_bpe.documents.conversations import conversation_records
from keras_bpe.documents.options import Reading
from keras_bpe.documents.reader import Reader
from keras_bpe.documents.records.columns import Field
from keras_bpe.documents.skipping import BadRecord
from keras_bpe.documents.text import as_bytes, first_filled, is_missing, is_table
from keras_bpe.plumbing.addresses import PathLike
from keras_bpe.spec.checks import as_python

Source = PathLike | bytes | Iterable[Any]

_SUFFIXES = "txt|md|rst|[ct]sv|jsonl?|ndjson|parquet|arrow|gz|zst|bz2|xz|py|c|cc|cpp|h|hpp"
# In the syntax that Python and RE2 share.
FILE_NAME = rf"\S*(\.({_SUFFIXES})|\w/[\w-]*\*+(\.\w+)?)|(s3|gs|hf)://\S+|\.?/[\w.-]+(/[\w.-]+)+"
NAMES_IN_A_DATASET = (
    "The strings of a dataset are documents, but these look like paths. Map tf.io.read_file over "
    "them, or pass the folder or the glob itself."
)
_ROWS_AT_ONCE = 256
_NAMES_CHECKED = 128


def read_documents(source: Source, reading: Reading | None = None) -> Iterator[bytes]:
    """Yields the documents of `source`, holding few at a time, and then reports what it skipped.

    A `str` or `Path` by itself is always a file, a folder, a glob or an address. In a collection,
    an iterator or a dataset, a `str` or `bytes` is always a document, and only a `Path` is opened.
    A binary file by itself is read as a file without a name, and so are `bytes`, which need not be
    text.
    """
    reader = Reader(reading or Reading())
    return reader.reported(documents_of(source, reader))


def documents_of(source: Any, reader: Reader) -> Iterator[bytes]:
    """As `read_documents`, for a job that makes its own report."""
    if isinstance(source, str | os.PathLike):
        return reader.named(source)
    if isinstance(source, io.TextIOBase):
        raise TypeError('Pass the path, or open the file with "rb". Text mode changes newlines.')
    if isinstance(source, bytes | bytearray | memoryview):
        return reader.nameless(io.BytesIO(source), usual="bytes")
    if hasattr(source, "read"):  # Not every file is an `IOBase`, and iterating would give lines.
        return reader.nameless(source)
    field, is_tf_dataset = reader.reading.field, hasattr(source, "as_numpy_iterator")
    source = source.as_numpy_iterator() if is_tf_dataset else source
    if field.is_chat:
        return _conversations(source, reader)
    if is_table(source):
        source = _texts_of_table(source, field)
    elif hasattr(source, "iter") and hasattr(source, "column_names"):  # Hugging Face's datasets.
        source = chain.from_iterable(_texts_of_table(b, field) for b in source.iter(_ROWS_AT_ONCE))
    elif isinstance(source, Mapping):
        source = [source]
    elif isinstance(source, Iterable):
        source = _unless_file_names(source, is_tf_dataset)
    else:
        raise TypeError(f"Expected documents, a path or a dataset. Received: {source!r:.80}")
    return _items(source, reader)


def text_of(item: Any, field: Field, culprit: str = "A record") -> Any:
    """The text of a record, or the item itself if it is no record."""
    if not isinstance(item, Mapping):
        return item
    if any(hasattr(value, "column_names") for value in item.values()):
        raise ValueError(f"Choose one split of the dataset, such as data[{next(iter(item))!r}].")
    return field.value(item, culprit)


def _conversations(source: Any, reader: Reader) -> Iterator[bytes]:
    field, origin = reader.reading.field, reader.origin(None)
    for row, item in enumerate(conversation_records(source)):
        if isinstance(item, os.PathLike):
            yield from reader.named(item)
        else:
            yield from field.documents(item, f"row {row}", origin)


def _items(items: Iterable[Any], reader: Reader) -> Iterator[bytes]:
    field, origin = reader.reading.field, reader.origin(None)
    for row, item in enumerate(items):
        if isinstance(item, os.PathLike):
            yield from reader.named(item)
            continue
        try:
            texts = (
                [item] if type(item) in (str, bytes) else _batch(text_of(item, field, f"Row {row}"))
            )
        except BadRecord as error:
            origin.reject(f"row {row}", error)
            continue
        for text in texts:
            try:
                yield as_bytes(text, row)
            except (TypeError, ValueError) as error:
                problem = BadRecord(_fault_of(text), f"{str(error).rstrip('.')}.")
                origin.reject(f"row {row}", problem, type(error))


def _batch(value: Any) -> list[Any]:
    """One document, or those of a batch."""
    value = value.numpy() if hasattr(value, "numpy") else value
    texts = value.ravel().tolist() if hasattr(value, "ravel") else [value]
    return [text if type(text) is str else as_python(text) for text in texts]


def _fault_of(text: Any) -> str:
    if isinstance(text, str):
        return "a lone surrogate"
    return "no text" if is_missing(text) else "not a string"


def _texts_of_table(table: Any, field: Field) -> Iterable[Any]:
    """From a table, or a dict of columns: each row's first text under the field's keys."""
    names = list(getattr(table, "column_names", getattr(table, "columns", table)))
    columns = [table[names[at]] for at in field.columns(list(map(str, names)), "The table")]
    if len(columns) == 1:
        return columns[0]
    rows = zip(*(map(as_python, column) for column in columns), strict=True)
    return (row[first_filled(row)] for row in rows)


def _unless_file_names(items: Iterable[Any], is_tf_dataset: bool) -> Iterator[Any]:
    """Elsewhere `bytes` says that a text is meant, but a `tf.data` dataset has no other strings."""
    rest, names = iter(items), []
    for item in islice(rest, _NAMES_CHECKED):
        names.append(item)
        is_encoded = is_tf_dataset and type(item) is bytes
        if not _is_like_a_path(item.decode(errors="replace") if is_encoded else item):
            return chain(names, rest)
    if not names:
        return rest
    if is_tf_dataset:
        raise ValueError(NAMES_IN_A_DATASET)
    raise ValueError(
        f"Strings in a collection are documents, but these look like paths: {names!r:.120}. "
        "Wrap each in pathlib.Path to read it, or encode it to bytes if it is the text."
    )


def _is_like_a_path(item: object) -> bool:
    if not isinstance(item, str) or len(item) > 1024 or not any(map(str.isalnum, item)):
        return False
    return bool(re.fullmatch(FILE_NAME, item)) or os.path.exists(item)
