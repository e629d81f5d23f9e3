"""The files of one folder, on this machine or at an address."""

import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from keras_bpe.documents.remote import StoreError, failures_naming, filesystem_of
from keras_bpe.plumbing.addresses import PathLike, address_of
from keras_bpe.plumbing.atomic import whole_file


class Changed(ValueError):
    pass


class LocalFile:
    """Sliced like `bytes`. It is not mapped, since copying over a mapped file kills the process."""

    def __init__(self, path: str) -> None:
        self._path, self._state = path, self._state_of(os.stat(path))

    def __len__(self) -> int:
        return self._state[0]

    def __getitem__(self, wanted: slice) -> bytes:
        start, stop, _ = wanted.indices(len(self))
        with open(self._path, "rb") as file:
            file.seek(start)
            data = file.read(max(0, stop - start))
            if self._state_of(os.fstat(file.fileno())) != self._state:
                raise Changed(f"{self._path} changed while it was being read.")
        return data

    @staticmethod
    def _state_of(state: os.stat_result) -> tuple[int, ...]:
        return state.st_size, state.st_mtime_ns, state.st_ctime_ns


Content = bytes | LocalFile


@dataclass(frozen=True)
class Store(ABC):
    """Holds no open file or connection, so it can be pickled and forked."""

    location: str

    @staticmethod
    def at(folder: PathLike) -> "Store":
        if address := address_of(folder):
            if not address.partition("://")[2].strip("/"):
                raise ValueError(
                    f"{address} names no folder. Write one such as s3://bucket/shards."
                )
            return RemoteStore(address.rstrip("/"))
        return LocalStore(str(Path(folder).expanduser().resolve()))

    def __str__(self) -> str:
        return self.location

    def path(self, name: str) -> str:
        return f"{self.location}/{name}"

    @abstractmethod
    def sizes(self) -> dict[str, int]:
        """By name, for all that the folder holds. Empty if there is no such folder."""

    @abstractmethod
    def read(self, name: str) -> bytes: ...

    def view(self, name: str) -> Content:
        """As `read`, but a local file is read only as far as it is sliced."""
        return self.read(name)

    @abstractmethod
    def write(self, name: str, content: bytes | memoryview) -> None:
        """After a kill, a remote file may be left cut short. A local one is whole or not there."""

    @abstractmethod
    def remove(self, names: Iterable[str]) -> None: ...


class LocalStore(Store):
    def sizes(self) -> dict[str, int]:
        if os.path.isfile(self.location):
            raise NotADirectoryError(f"{self} is a file. Name a folder.")
        sizes = {}
        for name in os.listdir(self.location) if os.path.exists(self.location) else ():
            with suppress(FileNotFoundError):  # Another process may just have renamed it.
                sizes[name] = os.stat(self.path(name)).st_size
        return sizes

    def read(self, name: str) -> bytes:
        return Path(self.path(name)).read_bytes()

    def view(self, name: str) -> Content:
        return LocalFile(self.path(name))

    def write(self, name: str, content: bytes | memoryview) -> None:
        try:
            with whole_file(self.path(name), sweeps=False) as draft:
                draft.write_bytes(content)
        except OSError as error:
            cause = error.strerror or error
            raise OSError(f"{self.path(name)} cannot be written: {cause}") from None
        if hasattr(os, "posix_fadvise"):  # Shards should not push the corpus out of the page cache.
            with open(self.path(name), "rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def remove(self, names: Iterable[str]) -> None:
        for path in (Path(self.path(name)) for name in names):
            if path.is_dir():  # What a killed write left.
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink(missing_ok=True)


class RemoteStore(Store):
    def sizes(self) -> dict[str, int]:
        """Not by `exists`, which takes any failure for a missing folder."""
        try:
            with self._connected() as (filesystem, folder):
                listed = filesystem.ls(folder, detail=True)
        except FileNotFoundError:
            return {}
        if any(
            entry["name"].strip("/") == folder.strip("/") and entry["size"]
            for entry in listed
            if entry["type"] == "file"
        ):
            raise NotADirectoryError(f"{self} is a file. Name a folder.")
        names = (entry["name"].removeprefix(folder).strip("/") for entry in listed)
        return {name: entry["size"] for name, entry in zip(names, listed, strict=True) if name}

    def read(self, name: str) -> bytes:
        with self._connected(name) as (filesystem, path):
            return filesystem.cat_file(path)

    def write(self, name: str, content: bytes | memoryview) -> None:
        with self._connected(name) as (filesystem, path):
            try:
                filesystem.pipe_file(path, bytes(content))
            except FileNotFoundError:
                if not filesystem.exists(re.sub(r"(?<=[^/])/.*", "", path)):
                    raise StoreError(f"{self}: there is no such bucket. Check its name.") from None
                filesystem.makedirs(path.removesuffix(name), exist_ok=True)
                filesystem.pipe_file(path, bytes(content))

    def remove(self, names: Iterable[str]) -> None:
        for name in names:
            with suppress(FileNotFoundError), self._connected(name) as (filesystem, path):
                filesystem.rm_file(path)

    @contextmanager
    def _connected(self, name: str = "") -> Iterator[tuple[Any, str]]:
        address = self.path(name) if name else self.location
        with failures_naming(address):
            filesystem, path = filesystem_of(address)
            filesystem.invalidate_cache(path)  # Other machines write here too.
            yield filesystem, path
