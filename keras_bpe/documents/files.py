"""Finds the files of a corpus, here or at an address."""

import glob
import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from keras_bpe.documents.remote import failures_naming, filesystem_of
from keras_bpe.formats.addresses import address_of
from keras_bpe.formats.files import PathLike

# What S3 and HTTP, Google's store, huggingface.co and the others call a file's version.
_VERSION_KEYS = ("ETag", "etag", "blob_id", "mtime", "created")


@dataclass(frozen=True)
class CorpusFile:
    """A file as it was when it was found.

    Attributes:
        location: Its path or address.
        size: In bytes. `None` for a pipe.
        version: Changes when the file does: its modification time, or the store's tag.
    """

    location: str
    size: int | None
    version: int | str | None

    def __fspath__(self) -> str:
        return self.location

    def __str__(self) -> str:
        return self.location

    @property
    def name(self) -> str:
        return os.path.basename(self.location)

    def check_unchanged(self) -> None:
        if self.size is None:
            return
        if address_of(self.location):
            with failures_naming(self.location):
                filesystem, path = filesystem_of(self.location)
                now = _remote_file(self.location, filesystem.info(path))
        else:
            now = _local_file(self.location)
        if now != self:
            raise ValueError(
                "The file changed while the corpus was being read. Start again, and if shards were "
                "written, in a new folder."
            )


def find_files(*names: PathLike) -> list[CorpusFile]:
    """The files that each path, address, folder or glob stands for, in order of name."""
    return [file for name in names for file in _find(name)]


def _find(name: PathLike) -> list[CorpusFile]:
    if isinstance(name, CorpusFile):
        return [name]
    address = address_of(name)
    files = _find_remote(address) if address else _find_local(name)
    if not files:
        raise FileNotFoundError(
            f"No file or folder matches {address or os.fspath(name)!r:.200}. Check the path. If "
            "it is text, pass it on standard input, or from Python in a list."
        )
    return files


def _find_local(name: PathLike) -> list[CorpusFile]:
    """Not by fsspec, which opens no pipe, and gives times too coarse for a manifest."""
    path = os.path.expanduser(name)
    matches = [path] if os.path.exists(path) else glob.glob(path, recursive=True)
    # A set, since `**` matches both a folder and what is in it.
    files = {file for match in matches for file in _walk(Path(match))}
    if matches and not files:
        raise FileNotFoundError(f"{name} holds no files, or only hidden ones.")
    return [_local_file(str(file)) for file in sorted(files, key=lambda file: file.parts)]


def _walk(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for child in path.iterdir():
        # A link to a folder could lead in a circle.
        if not child.name.startswith(".") and not (child.is_symlink() and child.is_dir()):
            yield from _walk(child)


def _local_file(path: str) -> CorpusFile:
    state = os.stat(path)
    return CorpusFile(
        path, state.st_size if stat.S_ISREG(state.st_mode) else None, state.st_mtime_ns
    )


def _find_remote(address: str) -> list[CorpusFile]:
    with failures_naming(address):
        filesystem, path = filesystem_of(address)
        if filesystem.isfile(path):
            return [_remote_file(address, filesystem.info(path))]
        found: dict[str, Any] = {}
        is_glob = glob.escape(path) != path
        matches = filesystem.glob(path, detail=True) if is_glob else {path: {"type": "directory"}}
        for match, details in matches.items():
            is_file = details["type"] == "file"
            found |= {match: details} if is_file else filesystem.find(match, detail=True)
    named = re.split(r"[*?[]", path)[0].rstrip("/")  # What is spelled out may be hidden.
    return [
        _remote_file(filesystem.unstrip_protocol(file), found[file])
        for file in sorted(found, key=lambda file: file.split("/"))
        # A key that ends in a slash is how a store's console makes a folder.
        if "/." not in file[len(named) :] and not file.endswith("/")
    ]


def _remote_file(address: str, details: dict[str, Any]) -> CorpusFile:
    version = next(filter(None, map(details.get, _VERSION_KEYS)), None)
    if isinstance(version, datetime):  # A listing may give the same time as a number.
        version = version.timestamp()
    return CorpusFile(address, details["size"], str(version) if version else None)
