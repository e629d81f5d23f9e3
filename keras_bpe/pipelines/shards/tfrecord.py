"""A shard as a TFRecord file with a `tf.train.Example` for each row, without TensorFlow.

A record is its length, a checksum of that, its bytes, and their checksum. In an Example, every
level is a protocol buffer's field: a tag, a length and the content. Lengths and ids are *varints*,
which hold seven bits in each byte, the lowest first, with the top bit set on all but the last.
"""

import struct
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import google_crc32c
import numpy as np

from keras_bpe.core.packing import FIELD_TYPES, Fields, JoinedDocuments, Packing
from keras_bpe.pipelines.shards.store import Content
from keras_bpe.plumbing import protobuf
from keras_bpe.spec.ragged import Ragged

_NAMES = sorted(FIELD_TYPES)  # The order in which TensorFlow's deterministic writer puts them.
_LENGTH, _CHECKSUM = struct.Struct("<Q"), struct.Struct("<I")
_TOKENS_AT_ONCE = 2**16


def suffixes(is_chat: bool) -> tuple[str, ...]:
    return (".tfrecord",)


def encode(
    parts: Sequence[JoinedDocuments], rows: int, packing: Packing, vocabulary_size: int
) -> tuple[list[bytes], dict[str, Any]]:
    """The file's content. The manifest needs to add nothing."""
    joined, step = JoinedDocuments.of(parts), max(1, _TOKENS_AT_ONCE // packing.sequence_length)
    blocks = (
        packing.rows(joined, first, min(rows, first + step)) for first in range(0, rows, step)
    )
    return [b"".join(_framed(example) for fields in blocks for example in _examples(fields))], {}


class Decoder:
    """Finds and parses the rows of one shard. `rows` is how many its file holds."""

    def __init__(self, contents: list[Content], entry: dict[str, Any], packing: Packing) -> None:
        (self._content,) = contents
        self._offsets = _offsets(self._content)
        self.rows = len(self._offsets) - 1

    def row(self, index: int) -> Fields:
        example = _unframed(self._content[self._offsets[index] : self._offsets[index + 1]])
        try:
            packed = dict(_features(example))
            return {
                name: _from_varints(packed[name]).astype(kind) for name, kind in FIELD_TYPES.items()
            }
        except (ValueError, KeyError):
            raise ValueError("A record is no Example of a packed row.") from None


def examples_in(content: bytes) -> list[bytes]:
    return [_unframed(content[start:end]) for start, end in pairwise(_offsets(content))]


def _offsets(content: Content) -> list[int]:
    offsets = [0]
    while (at := offsets[-1]) + _LENGTH.size <= len(content):
        (length,) = _LENGTH.unpack(content[at : at + _LENGTH.size])
        offsets.append(at + _LENGTH.size + length + 2 * _CHECKSUM.size)
    return offsets


def _unframed(record: bytes) -> bytes:
    example = record[_LENGTH.size + _CHECKSUM.size : -_CHECKSUM.size]
    if _framed(example) != record:
        raise ValueError("A record does not match its checksum.")
    return example


def _framed(record: bytes) -> bytes:
    length = _LENGTH.pack(len(record))
    return b"".join((length, _checksum(length), record, _checksum(record)))


def _checksum(data: bytes) -> bytes:
    """CRC-32C, rotated and offset as the format prescribes."""
    crc = google_crc32c.value(data)
    return _CHECKSUM.pack((((crc >> 15) | (crc << 17)) + 0xA282EAD8) % 2**32)


def _examples(fields: Fields) -> Iterator[bytes]:
    for row in zip(*(_varint_rows(fields[name]) for name in _NAMES), strict=True):
        features = b"".join(
            _feature_header(name, len(values)) + values
            for name, values in zip(_NAMES, row, strict=True)
        )
        yield protobuf.header(1, len(features)) + features


@lru_cache(maxsize=2**14)
def _feature_header(name: str, size: int) -> bytes:
    """All that stands before `size` bytes of varints, built from the inside out."""
    header = b""
    for number in (1, 3, 2):  # The values of a list, the int64 list of a feature, a map's value.
        header = protobuf.header(number, len(header) + size) + header
    header = protobuf.header(1, len(name)) + name.encode() + header
    return protobuf.header(1, len(header) + size) + header


def _features(example: bytes) -> Iterator[tuple[str, bytes]]:
    for entry in protobuf.Message(example).message(1).messages(1):
        yield entry.text(1), entry.message(2).message(3).data(1)


def _varint_rows(matrix: np.ndarray) -> list[bytes]:
    """Each row's varints: `[[1, 300]]` gives `01 ac 02`."""
    width = max(1, -(-int(matrix.max()).bit_length() // 7))
    if width == 1:
        return [row.tobytes() for row in matrix.astype(np.uint8)]
    digits = np.empty((*matrix.shape, width), np.uint8)
    is_needed = np.ones(digits.shape, bool)
    for place in range(width):
        rest = matrix >> 7 * place
        has_more = rest > 0x7F
        digits[..., place] = rest.astype(np.uint8) & 0x7F | has_more.view(np.uint8) << 7
        if place + 1 < width:
            is_needed[..., place + 1] = has_more
    kept = np.flatnonzero(is_needed)
    row_splits = kept.searchsorted(np.arange(len(matrix) + 1) * digits[0].size)
    return Ragged(digits.take(kept), row_splits).to_bytes()


def _from_varints(data: bytes) -> np.ndarray:
    digits = np.frombuffer(data, np.uint8)
    ends = np.flatnonzero(digits < 0x80) + 1
    if len(ends) == len(digits):
        return digits
    starts = np.concatenate([[0], ends[:-1]])
    places = np.arange(len(digits)) - np.repeat(starts, ends - starts)
    return np.add.reduceat((digits & 0x7F).astype(np.int64) << 7 * places, starts)
