"""Tells apart the things that can hold documents."""

import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from keras_bpe.documents.codec import DocumentCodec
from keras_bpe.documents.conversations import conversation_records
from keras_bpe.documents.options import InputFormat, Reading
from keras_bpe.documents.reader import Reader
from keras_bpe.documents.records.columns import Field, no_such_field
from keras_bpe.documents.text import as_bytes, is_table
from keras_bpe.formats.files import PathLike, errors_naming
from keras_bpe.spec.checks import as_python

Source = PathLike | bytes | Iterable[Any]

_SUFFIXES = "txt|md|rst|[ct]sv|jsonl?|ndjson|parquet|arrow|gz|zst|bz2|xz|py|c|cc|cpp|h|hpp"
_FILE_NAME = re.compile(rf"\S*(\.({_SUFFIXES})|\w/[\w-]*\*+(\.\w+)?)|(s3|gs|hf)://\S+")
_ROWS_AT_ONCE = 256


def read_documents(
    source: Source,
    *,
    text_key: str | None = None,
    codec: DocumentCodec | str | None = None,
    input_format: InputFormat | None = None,
    encoding: str | None = None,
    chat: bool = False,
) -> Iterator[bytes]:
    """Yields the documents of `source`, holding few at a time. For the options, see `Reading`.

    A `str` or `Path` by itself is always a file, a folder, a glob or an address. In a collection,
    an iterator or a dataset, a `str` or `bytes` is always a document, and only a `Path` is opened.
    A binary file by itself is read as a file without a name, and so are `bytes`, which need not be
    text.
    """
    reading = Reading(text_key, DocumentCodec.of(codec), input_format, encoding, chat)
    return _documents(source, Reader(reading), reading.field)


def _documents(source: Any, reader: Reader, field: Field) -> Iterator[bytes]:
    if isinstance(source, str | os.PathLike):
        return reader.named(source)
    if isinstance(source, io.TextIOBase):
        raise TypeError('Pass the path, or open the file with "rb". Text mode changes newlines.')
    if isinstance(source, bytes | bytearray | memoryview):
        return reader.nameless(io.BytesIO(source), usual="bytes")
    if hasattr(source, "read"):  # Not every file is an `IOBase`, and iterating would give lines.
        return reader.nameless(source)
    if field.is_chat:
        return _conversations(source, reader, field)
    text_key = field.key
    if is_table(source):
        source = _column(source, text_key)
    elif hasattr(source, "as_numpy_iterator"):
        source = source.as_numpy_iterator()
    elif hasattr(source, "iter") and hasattr(source, "column_names"):  # Hugging Face's datasets.
        columns = (text_of(batch, text_key) for batch in source.iter(_ROWS_AT_ONCE))
        source = (text for column in columns for text in as_python(column))
    if not isinstance(source, Iterable):
        raise TypeError(f"Expected documents, a path or a dataset. Received: {source!r:.80}")
    if isinstance(source, Mapping):
        source = [source]
    _refuse_file_names(source)
    return _items(source, reader, text_key)


def _conversations(source: Any, reader: Reader, field: Field) -> Iterator[bytes]:
    if hasattr(source, "as_numpy_iterator"):
        source = source.as_numpy_iterator()
    for row, item in enumerate(conversation_records(source)):
        if isinstance(item, os.PathLike):
            yield from reader.named(item)
            continue
        with errors_naming(f"Row {row}"):
            record = field.conversation(item)
        yield record


def _items(items: Iterable[Any], reader: Reader, text_key: str) -> Iterator[bytes]:
    for row, item in enumerate(items):
        if type(item) in (str, bytes):
            yield as_bytes(item, row)
        elif isinstance(item, os.PathLike):
            yield from reader.named(item)
        else:
            yield from _texts(text_of(item, text_key), row)


def text_of(item: Any, text_key: str) -> Any:
    """The text of a record, or the item itself if it is no record."""
    if not isinstance(item, Mapping):
        return item
    if text_key not in item:
        if any(hasattr(value, "column_names") for value in item.values()):
            raise ValueError(
                f"Choose one split of the dataset, such as data[{next(iter(item))!r}]."
            )
        raise no_such_field("A record", "key", text_key, item)
    return item[text_key]


def _column(table: Any, text_key: str) -> Any:
    names = list(getattr(table, "column_names", table.columns))
    if text_key not in names:
        raise no_such_field("The table", "column", text_key, names)
    return table[text_key]


def _texts(value: Any, row: int) -> Iterator[bytes]:
    """One document, or those of a batch."""
    value = value.numpy() if hasattr(value, "numpy") else value
    texts = value.ravel().tolist() if hasattr(value, "ravel") else [value]
    return (as_bytes(text if type(text) is str else as_python(text), row) for text in texts)


def _refuse_file_names(items: Iterable[Any]) -> None:
    if isinstance(items, list | tuple | set) and items and all(map(_is_like_a_path, items)):
        raise ValueError(
            f"Strings in a collection are documents, but these look like paths: {items!r:.120}. "
            "Wrap each in pathlib.Path to read it, or encode it to bytes if it is the text."
        )


def _is_like_a_path(item: object) -> bool:
    if not isinstance(item, str) or len(item) > 1024 or not any(map(str.isalnum, item)):
        return False
    return bool(_FILE_NAME.fullmatch(item)) or os.path.exists(item)
