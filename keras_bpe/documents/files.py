"""Finds the files of a corpus, and reads each as its name says."""

import glob
import gzip
import os
import zlib
from collections.abc import Iterator
from pathlib import Path

from keras_bpe.documents.codec import DocumentCodec
from keras_bpe.documents.json_lines import read_json_lines
from keras_bpe.formats.files import PathLike, errors_naming

# Public corpora often ship JSON lines as .json.gz.
_JSON_LINES = (".jsonl", ".ndjson", ".jsonl.gz", ".ndjson.gz", ".json.gz")
_PACKED = (".7z", ".arrow", ".bz2", ".parquet", ".tar", ".tar.gz", ".tgz", ".xz", ".zip", ".zst")


def find_files(name: PathLike) -> list[Path]:
    """The files that a path, folder or glob stands for, in order of name. Never empty."""
    path = os.path.expanduser(name)
    matches = [path] if os.path.exists(path) else glob.glob(path, recursive=True)
    if not matches:
        raise FileNotFoundError(
            f"No file or folder matches {os.fspath(name)!r:.200}. Check the path. If it is text, "
            "pass it on standard input, or from Python in a list."
        )
    # A set, since `**` matches both a folder and what is in it.
    if not (files := {file for match in matches for file in _walk(Path(match))}):
        raise FileNotFoundError(f"{name} holds no files, or only hidden ones.")
    return sorted(files, key=lambda file: file.parts)


def read_file(
    path: Path, *, text_key: str = "text", codec: DocumentCodec | None = None
) -> Iterator[bytes]:
    name = path.name.lower()
    with errors_naming(path):
        if name.endswith(_PACKED):
            raise ValueError("This is not text, JSON lines or gzip. Unpack it, or leave it out.")
        try:
            with gzip.open(path) if name.endswith(".gz") else open(path, "rb") as file:
                if name.endswith(_JSON_LINES):
                    yield from read_json_lines(file, text_key)
                elif codec:
                    yield from codec.decode(file)
                else:
                    yield file.read()
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise ValueError(f"This is no whole gzip file. Fetch it again. {error}") from None


def _walk(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for child in path.iterdir():
        # A link to a folder could lead in a circle.
        if not child.name.startswith(".") and not (child.is_symlink() and child.is_dir()):
            yield from _walk(child)
