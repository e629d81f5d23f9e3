"""Reads the character maps that SentencePiece compiles. A map is untrusted, so none is ever run.

A map is the size of a trie in four bytes, that trie, and the replacements, each ended by NUL. The
trie is a *double array* of 32-bit units. A node has a `base`, and its child for a byte is the unit
at `base ^ byte`, if that unit is labelled with the byte. Nodes may be shared, or in a damaged map
form a loop, so the walk has limits.
"""

import base64
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate

import numpy as np

MAX_KEY_BYTES = 256
MAX_TOTAL_KEY_BYTES = 2**25  # Those of `nmt_nfkc`, with all their prefixes, are 3 MB.

_IS_VALUE, _ENDS_KEY, _WIDE_OFFSET = 1 << 31, 1 << 8, 1 << 9


@lru_cache(maxsize=8)
def entries_of(compiled: str) -> dict[str, str]:
    """What each key is replaced by. `compiled` is in base64."""
    try:
        return _entries(base64.b64decode(compiled, validate=True))
    except ValueError as error:
        raise ValueError(
            f"The Precompiled character map is damaged. Download the file again. {error}"
        ) from None


def _entries(data: bytes) -> dict[str, str]:
    size = int.from_bytes(data[:4], "little")
    if not 0 < size < len(data) - 4 or size % 4 or data[-1]:
        raise ValueError("It is cut short, or its size is wrong.")
    units = np.frombuffer(data, "<u4", size // 4, offset=4).astype(np.int64)
    replacements = data[4 + size : -1].split(b"\0")
    offsets = accumulate((len(text) + 1 for text in replacements), initial=0)
    by_offset = dict(zip(offsets, map(bytes.decode, replacements), strict=False))

    entries: dict[str, str] = {}
    for keys, values in _keys_by_length(units):
        if not by_offset.keys() >= set(values):
            raise ValueError("A key leads to no replacement.")
        texts = np.pad(keys, [(0, 0), (0, 1)]).tobytes().decode().split("\0")
        entries.update(zip(texts, map(by_offset.__getitem__, values), strict=False))
    return entries


def _keys_by_length(units: np.ndarray) -> Iterator[tuple[np.ndarray, list[int]]]:
    """Walks all paths at once. Yields the keys as rows of bytes, and each one's offset."""
    places, labels = np.arange(len(units)), units & 0xFF
    bases = places ^ (units >> 10) << np.where(units & _WIDE_OFFSET, 8, 0)
    children = np.flatnonzero((units < _IS_VALUE) & (labels > 0))
    children = children[np.argsort(children ^ labels[children])]
    parent_bases = children ^ labels[children]

    nodes, paths, total = np.zeros(1, np.int64), np.zeros((1, 0), np.uint8), 0
    while len(nodes):
        if bases[nodes].max() >= len(units):
            raise ValueError("A node lies outside the trie.")
        if paths.shape[1]:
            is_key = units[nodes] & _ENDS_KEY > 0
            yield paths[is_key], (units[bases[nodes[is_key]]] & ~_IS_VALUE).tolist()
        firsts = np.searchsorted(parent_bases, bases[nodes])
        counts = np.searchsorted(parent_bases, bases[nodes], side="right") - firsts
        total += counts.sum() * (paths.shape[1] + 1)
        if total > MAX_TOTAL_KEY_BYTES or (counts.any() and paths.shape[1] == MAX_KEY_BYTES):
            raise ValueError(
                f"A key has over {MAX_KEY_BYTES} bytes, or all have over {MAX_TOTAL_KEY_BYTES:,}."
            )
        parents = np.repeat(np.arange(len(nodes)), counts)
        nodes = children[np.arange(len(parents)) + (firsts - counts.cumsum() + counts)[parents]]
        paths = np.column_stack([paths[parents], labels[nodes].astype(np.uint8)])
