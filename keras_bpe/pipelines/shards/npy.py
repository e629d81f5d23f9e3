"""A shard as flat NumPy arrays: the fields of a `JoinedDocuments`."""

import io
from collections.abc import Sequence
from tokenize import TokenError
from typing import Any

import numpy as np

from keras_bpe.core.packing import Fields, JoinedDocuments, Packing, id_type, starts_of
from keras_bpe.pipelines.shards.store import Content

_LONGEST_HEADER = 2**12


def suffixes(is_chat: bool) -> tuple[str, ...]:
    return ".tokens.npy", ".starts.npy", *([".kinds.npy"] if is_chat else [])


def encode(
    parts: Sequence[JoinedDocuments], rows: int, packing: Packing, vocabulary_size: int
) -> tuple[list[memoryview], dict[str, Any]]:
    """The files' content, and what the manifest must add: the last label, if there is a token.

    So the token arrays of all shards, end to end, are exactly the corpus.
    """
    size = min(rows * packing.sequence_length, sum(map(len, parts)))
    starts, kinds = starts_of(parts), [part.kinds for part in parts if part.kinds is not None]
    content, ids = _saved([part.ids for part in parts], id_type(vocabulary_size), size)
    following = None
    if len(ids) > size and not kinds:  # A conversation ends within its row.
        following = {"id": int(ids[size]), "starts_document": bool((starts == size).any())}
    files = [content, _saved([starts], "<u4", int(starts.searchsorted(size)))[0]]
    if kinds:
        files.append(_saved(kinds, "u1", size)[0])
    return files, {"next_token": following}


class Decoder:
    """Makes the rows of one shard. `rows` is how many its files hold."""

    def __init__(self, contents: list[Content], entry: dict[str, Any], packing: Packing) -> None:
        self._ids, starts, *kinds = map(_Array, contents)
        self._starts, self._kinds = starts[0 : len(starts)], kinds[0] if kinds else None
        self._following, self._packing = entry["next_token"], packing
        self.rows = -(-len(self._ids) // packing.sequence_length)

    def row(self, index: int) -> Fields:
        length, following = self._packing.sequence_length, self._following
        joined = JoinedDocuments(self._ids, self._starts, self._kinds)  # type: ignore[arg-type]
        part = joined.part(index * length, (index + 1) * length + 1)
        if following and index + 1 == self.rows:
            starts = np.zeros(int(following["starts_document"]), np.int64)
            part = JoinedDocuments.of([part, JoinedDocuments(np.array([following["id"]]), starts)])
        return {name: matrix[0] for name, matrix in self._packing.rows(part, 0, 1).items()}


def _saved(arrays: list[np.ndarray], dtype: str, count: int) -> tuple[memoryview, np.ndarray]:
    """What `np.save` gives for the first `count` values, and all values. They are copied once."""
    header, size = io.BytesIO(), np.dtype(dtype).itemsize
    description = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": (count,)}
    np.lib.format.write_array_header_1_0(header, description)
    opening = np.frombuffer(header.getvalue(), dtype)
    whole = np.concatenate([opening, *arrays], dtype=dtype, casting="unsafe")
    return whole.view(np.uint8)[: (len(opening) + count) * size].data, whole[len(opening) :]


class _Array:
    """As `np.load`, but it reads only the slices that are asked for."""

    def __init__(self, content: Content) -> None:
        header = io.BytesIO(content[:_LONGEST_HEADER])
        try:
            np.lib.format.read_magic(header)
            shape, _, self._dtype = np.lib.format.read_array_header_1_0(header)
        except (ValueError, SyntaxError, TokenError):
            raise ValueError("Its header, or that of a file beside it, is not NumPy's.") from None
        self._content, self._start = content, header.tell()
        if self._dtype.kind != "u" or shape != (len(self),):
            raise ValueError("It is not a whole, flat array of unsigned integers.")

    def __len__(self) -> int:
        return (len(self._content) - self._start) // self._dtype.itemsize

    def __getitem__(self, wanted: slice) -> np.ndarray:
        start, stop = (
            self._start + at * self._dtype.itemsize for at in (wanted.start, wanted.stop)
        )
        return np.frombuffer(self._content[start:stop], self._dtype)
