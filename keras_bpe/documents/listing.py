"""Finds the files of a corpus, here or at an address.

It walks folders itself, since `glob`, `os.walk` and fsspec leave out one that they cannot list.
"""

import glob
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from keras_bpe.documents.files import CorpusFile
from keras_bpe.documents.layouts import data_files
from keras_bpe.documents.options import Reading, holds_records
from keras_bpe.documents.remote import failures_naming, filesystem_of, is_on_the_web
from keras_bpe.plumbing.addresses import PathLike, address_of

_WILDCARD = re.compile(r"[*?[]")
# Hidden entries, and the notes that Spark and Hadoop leave beside their output.
_UNWANTED = re.compile(
    r"\..*|_(SUCCESS|temporary|delta_log|(common_|spark_)?metadata|(started|committed)_.*)"
)


class _Entry(NamedTuple):
    """`file` is `None` for a folder. It looks the file up only when that is wanted."""

    name: str
    location: str
    file: Callable[[], CorpusFile] | None


Lister = Callable[[str], list[_Entry]]


def find_files(*names: PathLike, reading: Reading | None = None) -> list[CorpusFile]:
    """The files that each path, address, folder or glob stands for, in order of name."""
    return FoundOnce().add([file for name in names for file in _find(name, reading or Reading())])


class FoundOnce:
    """Refuses a file that a corpus names again, which may be a slip or a wish to repeat it."""

    def __init__(self) -> None:
        self._seen: set[tuple[str, str]] = set()
        self._real = cache(os.path.realpath)

    def key(self, file: CorpusFile) -> tuple[str, str]:
        """By its real folder, since two links to one file may well be two documents."""
        folder, name = os.path.split(file.location)
        return folder if address_of(file.location) else self._real(folder), name

    def add(self, files: list[CorpusFile]) -> list[CorpusFile]:
        for file in files:
            if (key := self.key(file)) in self._seen:
                raise ValueError(
                    f"The corpus names {file} twice. Name it once, or to repeat it, make a link "
                    "to it under another name."
                )
            self._seen.add(key)
        return files


def _find(name: PathLike, reading: Reading) -> list[CorpusFile]:
    if isinstance(name, CorpusFile):
        return [name]
    address = address_of(name)
    found = _find_remote(address) if address else _find_local(os.path.expanduser(name))
    # `**` matches both a folder and what is in it, and a link may lead to a folder that is read.
    once: dict[tuple[str, str], CorpusFile] = {}
    key = FoundOnce().key
    for file in sorted(found, key=lambda file: re.split(r"[/\\]", file.location)):
        once.setdefault(key(file), file)
    files = list(once.values())
    is_one_file = [file.location for file in files] == [address or str(Path(name).expanduser())]
    if not is_one_file and reading.input_format not in ("text", "bytes"):
        files = data_files(files, _holds_remotely if address else _holds_locally)
    if not files:
        raise FileNotFoundError(
            f"No file or folder matches {address or os.fspath(name)!r:.200}, or it holds only "
            "hidden files. Check the path. If it is text, pass it on standard input, or from "
            "Python in a list."
        )
    return files if reading.input_format else _of_one_kind(files, address or os.fspath(name))


def _of_one_kind(files: list[CorpusFile], name: str) -> list[CorpusFile]:
    """A README beside records is no document, and a package.json beside code is no record."""
    records = [file.name for file in files if holds_records(file.name)]
    others = [file.name for file in files if not holds_records(file.name)]
    if records and others:
        folder = _literal_start(name.rstrip("/"))[0] if _WILDCARD.search(name) else name.rstrip("/")
        globs = [f"'{folder or '.'}/**/*{ending}'" for ending in sorted(set(map(_ending, records)))]
        raise ValueError(
            f"{name} mixes records, such as {records[0]}, with other files, such as {others[0]}. "
            f"For the records, give {' and '.join(globs)}. To take every file as one document, "
            'give input_format="text" (--input-format text).'
        )
    return files


def _ending(name: str) -> str:
    """`a.1.jsonl.gz` has `.jsonl.gz`."""
    endings = (name[dot.start() :] for dot in re.finditer(r"\.", name))
    return min((ending for ending in endings if holds_records(f"a{ending}")), key=len)


def _find_local(path: str) -> Iterator[CorpusFile]:
    """Not by fsspec, which opens no pipe, and gives times too coarse for a manifest."""
    if os.path.lexists(path) and not os.path.isdir(path):
        return iter([CorpusFile.local(str(Path(path)))])
    folder, patterns = (path, []) if os.path.isdir(path) else _literal_start(Path(path).as_posix())
    if not os.path.isdir(folder := folder or "."):
        return iter([])
    return _matches(folder, patterns, _list_local)


def _list_local(folder: str) -> list[_Entry]:
    """A link that leads nowhere may stand for a folder, so it fails if it is entered."""
    entries = []
    for child in sorted(Path(folder).iterdir()):
        if child.exists() and not child.is_dir():
            entries.append(_Entry(child.name, str(child), partial(CorpusFile.local, str(child))))
        elif not (child.is_symlink() and _leads_in_a_circle(child)):
            entries.append(_Entry(child.name, str(child), None))
    return entries


def _leads_in_a_circle(link: Path) -> bool:
    target = os.path.realpath(link)
    return any(way.resolve().is_relative_to(target) for way in Path(os.path.abspath(link)).parents)


def _find_remote(address: str) -> Iterator[CorpusFile]:
    try:
        with failures_naming(address):
            filesystem, path = filesystem_of(address)
            filesystem.invalidate_cache()
            details = filesystem.info(path)
    except FileNotFoundError:
        folder, patterns = _literal_start(address)
        is_glob = bool(patterns) and not is_on_the_web(address)
        return _matches(folder, patterns, _list_remote) if is_glob else iter([])
    file = CorpusFile.remote(address, details, was_listed=False)
    if is_on_the_web(address):
        if details.get("mimetype") == "text/html" and not file.name.endswith((".html", ".htm")):
            raise ValueError(f"{address} is a web page or a folder. Name each file by its address.")
        return iter([file])
    is_file = details["type"] == "file"
    if is_file and (file.size or not _list_remote(address)):  # An empty object may name a folder.
        return iter([file])
    return _matches(address.rstrip("/"), [], _list_remote)


def _holds_locally(folder: str, pattern: str) -> bool:
    return bool(glob.glob(pattern, root_dir=folder or "/"))


def _holds_remotely(folder: str, pattern: str) -> bool:
    filesystem, path = filesystem_of(f"{folder}/{pattern}")
    with suppress(OSError):  # A store may forbid looking above the corpus.
        return bool(filesystem.glob(path))
    return False


def _list_remote(folder: str) -> list[_Entry]:
    with failures_naming(folder):
        filesystem, path = filesystem_of(folder)
        listed = filesystem.ls(path, detail=True)
    folders = {details["name"].rstrip("/") for details in listed if details["type"] == "directory"}
    entries = []
    for details in listed:
        own, is_folder = details["name"].rstrip("/"), details["type"] == "directory"
        is_placeholder = not is_folder and own in folders and not details["size"]
        if own.strip("/") != path.strip("/") and not is_placeholder:
            address = f"{folder}/{(name := own.rpartition('/')[2])}"
            file = None if is_folder else partial(CorpusFile.remote, address, details, True)
            entries.append(_Entry(name, address, file))
    return entries


def _literal_start(pattern: str) -> tuple[str, list[str]]:
    """`a/b/*/c.txt` gives the folder `a/b`, and the patterns `*` and `c.txt`."""
    steps = pattern.rstrip("/").split("/")
    first = next((at for at, step in enumerate(steps) if _WILDCARD.search(step)), len(steps))
    return "/".join(steps[:first]) or "/" * pattern.startswith("/"), steps[first:]


def _matches(folder: str, patterns: Sequence[str], list_folder: Lister) -> Iterator[CorpusFile]:
    """What matches the patterns, one for each level. A folder that matches gives all it holds."""
    first, *rest = patterns or ["*"]
    if first == "**":
        yield from _matches(folder, rest, list_folder)
    for name, location, file in list_folder(folder):
        is_wanted = not _UNWANTED.fullmatch(name) or first[0] == name[0]
        if first == "**":
            if is_wanted and rest and not file:
                yield from _matches(location, patterns, list_folder)
        elif is_wanted and (name == first or fnmatchcase(name, first)):
            if not file:
                yield from _matches(location, rest, list_folder)
            elif not rest:
                yield file()
