"""Opens a file of a corpus, wherever it is and however it is compressed."""

import io
import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any

from keras_bpe.documents.files import CorpusFile
from keras_bpe.documents.limit import CHUNK_BYTES
from keras_bpe.documents.options import compression_of
from keras_bpe.documents.remote import StoreError, failures_naming, filesystem_of
from keras_bpe.documents.skipping import BadRecord
from keras_bpe.plumbing.addresses import address_of

_REQUEST_BYTES = 2**24
_ANY_ZSTD_WINDOW = {100: 31}  # `window_log_max`, for files made by `zstd --long=31`.
_LFS_POINTER = re.compile(rb"(\xef\xbb\xbf)?version https://git-lfs\S+\s+oid sha256:")


@contextmanager
def opened(file: CorpusFile, is_one_document: bool = False) -> Iterator[io.BufferedReader]:
    """The file's content, decompressed as its name says."""
    with ExitStack() as stack:
        content: Any
        if address := address_of(file.location):
            with failures_naming(address):
                filesystem, path = filesystem_of(address)
                remote = stack.enter_context(filesystem.open(path, block_size=_REQUEST_BYTES))
            content = _buffered(_View(remote, partial(failures_naming, address)))
        else:
            content = stack.enter_context(open(file.location, "rb", CHUNK_BYTES))
        if _LFS_POINTER.match(content.peek()):
            problem = (
                "This is a Git LFS pointer, not the file itself. Run `git lfs pull` to fetch it."
            )
            raise (
                BadRecord("a Git LFS pointer", problem) if is_one_document else ValueError(problem)
            )
        if compression := compression_of(file.name):
            from fsspec.compression import compr  # Here, since it is slow to import.

            options = {"options": _ANY_ZSTD_WINDOW} if compression == "zstd" else {}
            inflated = stack.enter_context(compr[compression](content, mode="rb", **options))
            damage_named = partial(_codec_errors_named, compression)
            content = _buffered(_View(inflated, damage_named, may_seek=False))
        yield content


def borrowed(source: Any) -> io.BufferedReader:
    """Makes a proper file of anything that has `read`. Closing that leaves `source` open."""
    return _buffered(_View(source))


class _View(io.RawIOBase):
    """Reads from a source within `explained`, which may turn its errors into clearer ones."""

    def __init__(
        self,
        source: Any,
        explained: Callable[[], AbstractContextManager[None]] = nullcontext,
        may_seek: bool = True,
    ) -> None:
        self._source, self._explained = source, explained
        self._may_seek = may_seek and hasattr(source, "seekable")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with self._explained():
            data = self._source.read(len(buffer))
        if isinstance(data, str):
            raise TypeError(
                'Pass the path, or open the file with "rb". Text mode changes newlines.'
            )
        buffer[: len(data)] = data
        return len(data)

    def seekable(self) -> bool:
        return self._may_seek and self._source.seekable()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._source.seek(offset, whence)
        return self._source.tell()


def _buffered(view: _View) -> io.BufferedReader:
    return io.BufferedReader(view, CHUNK_BYTES)


@contextmanager
def _codec_errors_named(compression: str) -> Iterator[None]:
    try:
        yield
    except (StoreError, MemoryError):
        raise
    except Exception as error:  # Each codec has errors of its own.
        raise ValueError(f"This is no whole {compression} file. Fetch it again. {error}") from None
