"""A file of a corpus, and the check that it is still what it was."""

import os
import stat
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from urllib.parse import unquote, urlsplit

from keras_bpe.documents.remote import failures_naming, filesystem_of, is_on_the_web
from keras_bpe.plumbing.addresses import address_of

# What S3 and HTTP, Google's store, huggingface.co and the others call a file's version.
_VERSION_KEYS = ("ETag", "etag", "blob_id", "mtime", "created", "modify")
_FEW = 4


@dataclass(frozen=True)
class CorpusFile:
    """A file as it was when it was found.

    Attributes:
        location: Its path or address.
        size: In bytes. `None` for a pipe.
        version: Changes when the file does: its modification time, or the store's tag.
        was_listed: Whether it is known from a listing of its folder, which a store may forbid.
    """

    location: str
    size: int | None
    version: int | str | None
    was_listed: bool = field(default=False, compare=False)

    @classmethod
    def local(cls, path: str) -> "CorpusFile":
        state = os.stat(path)
        return cls(path, state.st_size if stat.S_ISREG(state.st_mode) else None, state.st_mtime_ns)

    @classmethod
    def remote(cls, address: str, details: Mapping[str, Any], was_listed: bool) -> "CorpusFile":
        if details.get("contentEncoding", "identity") not in ("identity", "", None):
            raise ValueError(
                f"{address} is stored with a Content-Encoding, so its size is not that of its "
                "content, which would be read only in part. Remove that from its metadata, and end "
                "its name in .gz."
            )
        version = next(filter(None, map(details.get, _VERSION_KEYS)), None)
        if isinstance(version, datetime):  # A listing may give the same time as a number.
            version = version.timestamp()
        return cls(address, details["size"], str(version) if version else None, was_listed)

    def __fspath__(self) -> str:
        return self.location

    def __str__(self) -> str:
        return self.location

    @property
    def name(self) -> str:
        is_url = is_on_the_web(self.location)
        return os.path.basename(unquote(urlsplit(self.location).path) if is_url else self.location)


def check_unchanged(files: Sequence[CorpusFile]) -> None:
    """Many files of a store cost one listing for each folder, and not a request for each file."""
    remote = [file.location for file in files if address_of(file.location)]
    for filesystem in {filesystem_of(address)[0] for address in remote}:
        filesystem.invalidate_cache()
    folders = {file.location.rpartition("/")[0] for file in files if file.was_listed}
    for folder in folders if len(remote) > _FEW else ():
        with failures_naming(folder):
            filesystem, path = filesystem_of(folder)
            filesystem.ls(path, detail=True)  # fsspec answers from it below.
    for file in files:
        if file.size is not None and _as_it_is(file.location) != file:
            raise ValueError(
                f"{file}: The file changed while the corpus was being read. Start again, and if "
                "shards were written, in a new folder."
            )


def _as_it_is(location: str) -> CorpusFile:
    if not address_of(location):
        return CorpusFile.local(location)
    with failures_naming(location):
        filesystem, path = filesystem_of(location)
        return CorpusFile.remote(location, filesystem.info(path), was_listed=False)
