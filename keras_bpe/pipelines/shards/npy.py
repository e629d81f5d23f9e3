"""A shard as flat NumPy arrays: the fields of a `JoinedDocuments`."""

import io
from tokenize import TokenError
from typing import Any

import numpy as np

from keras_bpe.core.packing import Fields, JoinedDocuments, Packing, id_type
from keras_bpe.pipelines.shards.store import Content

_LONGEST_HEADER = 2**12


def suffixes(is_chat: bool) -> tuple[str, ...]:
    return ".tokens.npy", ".starts.npy", *([".kinds.npy"] if is_chat else [])


def encode(
    joined: JoinedDocuments, rows: int, packing: Packing, vocabulary_size: int
) -> tuple[list[bytes], dict[str, Any]]:
    """The files' content, and what the manifest must add: the last label, if there is a token.

    So the token arrays of all shards, end to end, are exactly the corpus.
    """
    size = rows * packing.sequence_length
    own, after = joined.part(0, size), joined.part(size, size + 1)
    following = None
    if len(after) and own.kinds is None:  # A conversation ends within its row.
        following = {"id": int(after.ids[0]), "starts_document": bool(len(after.starts))}
    files = [_saved(own.ids, id_type(vocabulary_size)), _saved(own.starts, "<u4")]
    if own.kinds is not None:
        files.append(_saved(own.kinds, "u1"))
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


def _saved(values: np.ndarray, dtype: str) -> bytes:
    """As `np.save`, with one copy."""
    array, header = np.ascontiguousarray(values, dtype), io.BytesIO()
    np.lib.format.write_array_header_1_0(header, np.lib.format.header_data_from_array_1_0(array))
    return b"".join([header.getvalue(), array.data])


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
