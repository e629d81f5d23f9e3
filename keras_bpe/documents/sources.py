"""Tells apart the things that can hold documents."""

import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from keras_bpe.documents.codec import DocumentCodec
from keras_bpe.documents.files import find_files, read_file
from keras_bpe.documents.text import as_bytes, as_python, is_table
from keras_bpe.formats.files import PathLike

Source = PathLike | bytes | Iterable[Any]

_SUFFIXES = "txt|md|rst|csv|jsonl?|ndjson|gz|py|c|cc|cpp|h|hpp"
_FILE_NAME = re.compile(rf"\S*(\.({_SUFFIXES})|\w/[\w-]*\*+(\.\w+)?)")


def read_documents(
    source: Source, *, text_key: str = "text", codec: DocumentCodec | str | None = None
) -> Iterator[bytes]:
    """Yields the documents of `source`, holding one at a time.

    Args:
        source: A `str` or `Path` by itself is always a file, a folder or a glob. In a collection,
            an iterator or a `tf.data.Dataset`, a `str` or `bytes` is always a document, and only
            a `Path` is opened. `bytes` or a binary file by itself is one document, or with a
            codec a stream.
        text_key: Where the text is in JSON lines, in dicts and in a DataFrame.
        codec: Reads each file, other than JSON lines, as a stream of documents and not as one.
    """
    codec = DocumentCodec.of(codec)
    if isinstance(source, str | os.PathLike):
        files = find_files(source)
        return chain.from_iterable(read_file(f, text_key=text_key, codec=codec) for f in files)
    if isinstance(source, io.TextIOBase):
        raise TypeError('Pass the path, or open the file with "rb". Text mode changes newlines.')
    if isinstance(source, bytes | bytearray | memoryview):
        source = io.BytesIO(source)
    if hasattr(source, "read"):  # Not every file is an `IOBase`, and iterating would give lines.
        return codec.decode(source) if codec else iter([as_bytes(source.read())])
    if is_table(source):
        source = _column(source, text_key)
    if hasattr(source, "as_numpy_iterator"):
        source = source.as_numpy_iterator()
    if not isinstance(source, Iterable):
        raise TypeError(f"Expected documents, a path or a dataset. Received: {source!r:.80}")
    if isinstance(source, Mapping):
        source = [source]
    _refuse_file_names(source)
    return _items(source, text_key, codec)


def _items(items: Iterable[Any], text_key: str, codec: DocumentCodec | None) -> Iterator[bytes]:
    for row, item in enumerate(items):
        if isinstance(item, os.PathLike):
            yield from read_documents(item, text_key=text_key, codec=codec)
        else:
            yield from _texts(text_of(item, text_key), row)


def text_of(item: Any, text_key: str) -> Any:
    """The text of a record, or the item itself if it is no record."""
    if not isinstance(item, Mapping):
        return item
    if text_key not in item:
        raise ValueError(f"A record has no key {text_key!r}, only {list(item)!r:.120}.")
    return item[text_key]


def _column(table: Any, text_key: str) -> Any:
    names = list(getattr(table, "column_names", table.columns))
    if text_key not in names:
        raise ValueError(
            f"The table has no column {text_key!r}, only {names!r:.120}. Name the one that holds "
            "the text, with text_key."
        )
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
