"""Reads the keys and values at the start of a GGUF file, and never the tensors after them."""

import mmap
import struct
from pathlib import Path
from typing import Any

from keras_bpe.formats.files import MAX_FILE_BYTES

_MAGIC = b"GGUF"
_STRING, _ARRAY = 8, 9
_NUMBERS = {
    0: "B",
    1: "b",
    2: "H",
    3: "h",
    4: "I",
    5: "i",
    6: "f",
    7: "?",
    10: "Q",
    11: "q",
    12: "d",
}
_MOST_ITEMS = 2**23  # In all arrays together.
_MOST_NESTING = 8
_LENGTH = struct.Struct("<Q")


def is_gguf(path: Path) -> bool:
    if not path.is_file():  # A pipe can be read only once.
        return False
    with open(path, "rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


def read_header(path: Path) -> dict[str, Any]:
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return _Reader(data).header()


class _Reader:
    def __init__(self, data: mmap.mmap) -> None:
        self._data, self._at, self._items = data, len(_MAGIC), 0

    def header(self) -> dict[str, Any]:
        (version,) = self._numbers("I", 1)
        if version not in (2, 3):
            raise ValueError(
                f"GGUF versions 2 and 3 are supported, in little-endian order. This has {version}."
            )
        _tensors, count = self._numbers("Q", 2)
        self._count(count)
        return {self._string(): self._values(self._numbers("I", 1)[0], 1)[0] for _ in range(count)}

    def _values(self, kind: int, count: int, depth: int = 0) -> list[Any]:
        if kind in _NUMBERS:
            return self._numbers(_NUMBERS[kind], count)
        if kind == _STRING:
            return [self._string() for _ in range(count)]
        if kind == _ARRAY and depth < _MOST_NESTING:
            return [self._array(depth) for _ in range(count)]
        raise _damaged(f"a value has the unknown type {kind}, or is nested too deeply")

    def _array(self, depth: int) -> list[Any]:
        (kind,), (count,) = self._numbers("I", 1), self._numbers("Q", 1)
        self._count(count)
        return self._values(kind, count, depth + 1)

    def _string(self) -> str:
        (length,) = _LENGTH.unpack(self._take(_LENGTH.size))
        return self._take(length).decode(errors="surrogateescape")

    def _numbers(self, code: str, count: int) -> list[Any]:
        layout = f"<{count}{code}"
        return list(struct.unpack(layout, self._take(struct.calcsize(layout))))

    def _take(self, size: int) -> bytes:
        start, self._at = self._at, self._at + size
        if self._at > len(self._data):
            raise _damaged("its header is cut short")
        if self._at > MAX_FILE_BYTES:
            raise _damaged(f"its header has over {MAX_FILE_BYTES >> 20} MiB")
        return self._data[start : self._at]

    def _count(self, items: int) -> None:
        self._items += items
        if self._items > _MOST_ITEMS:
            raise _damaged(f"its header has over {_MOST_ITEMS:,} values")


def _damaged(problem: str) -> ValueError:
    return ValueError(f"The GGUF file is damaged: {problem}. Download it again.")
