"""Reads files that may be anything, and says what is wrong with them."""

import gc
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]

MAX_FILE_BYTES = 256 * 2**20

_IMPOSTORS = {
    rb"\s*\Z": "The file is empty. Download it again.",
    rb"version https://git-lfs": (
        "This is a Git LFS pointer, not the file itself. Run `git lfs pull` to fetch it."
    ),
    rb"\s*<(!doctype|html|head|body)[\s>][^\n]*>": (
        "This is an HTML page, not a tokenizer file. Download the raw file, not the page about it."
    ),
}


def read_bytes(path: Path) -> bytes:
    with open(path, "rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise ValueError(
            f"A tokenizer file has at most {MAX_FILE_BYTES >> 20} MiB, and this one has more. "
            "Name the tokenizer's file, not the weights."
        )
    for signature, problem in _IMPOSTORS.items():
        if re.match(rb"(\xef\xbb\xbf)?" + signature, data, re.IGNORECASE):
            raise ValueError(problem)
    return data


def read_text(path: Path) -> str:
    with errors_naming(path):
        return decode_text(read_bytes(path))


def decode_text(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(
            f"Byte {error.start} is not UTF-8. Save the file as UTF-8, or download it again."
        ) from None


@contextmanager
def errors_naming(*culprits: object) -> Iterator[None]:
    """Puts the names of files before the message of a ValueError."""
    try:
        yield
    except ValueError as error:
        if not culprits:
            raise
        raise ValueError(f"{' and '.join(map(str, culprits))}: {error}") from None


@contextmanager
def collector_paused() -> Iterator[None]:
    """Half a million small lists set off the garbage collector again and again, for nothing."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
