"""Finds the neighbouring wide characters that some token joins. Text can be cut between others.

A Chinese clause is one piece, and seldom comes twice, so it would have to be merged. But few tokens
reach from one of its words into the next, and the words do come again. So those are merged once.

    piece   软件包的安装目录
    parts   软件|包|的|安装|目录      if no token holds 件包, 包的, 的安 or 装目

A token may hold only the last bytes of the left character, or the first of the right one. It then
counts as joining every character that ends, or starts, with that byte.
"""

from typing import NamedTuple

import numpy as np

from keras_bpe.spec.characters import ESCAPED_BYTES
from keras_bpe.spec.ragged import Ragged
from keras_bpe.spec.tables import Tables

LAST_POINT = 0xFFFF  # It stands for all later ones too.
_FIRST_WIDE, _FIRST_OF_THREE_BYTES = 0x80, 0x800
_PAIRS_OF_A_KNOWN_ALPHABET = 200
# Two values of `point_bits`. A code point has none of the first's bits if it is ASCII, and none of
# the second's if it is below U+0800, or among the punctuation and symbols from U+2000 to U+27FF.
_BITS_OF_WIDE, _BITS_BEYOND_ALPHABETS = LAST_POINT & ~0x7F, LAST_POINT & ~0x27FF
_BEFORE, _AFTER = 0, 1
_ANY_BYTE = 0xFFFFFFFF


class Neighbours(NamedTuple):
    """What some token may join.

    Attributes:
        pairs: In order, the code points of two characters, with the left in the upper 16 bits.
        bytes_beside: For each code point, the set of bytes that may join it from before, and the
            set from after. A set has the bit `byte % 32`. A code point ends in the same five bits
            as its last byte, so it can be asked for in that byte's place.
        point_bits: Text is cut only between characters whose code points have one of these bits.
    """

    pairs: np.ndarray
    bytes_beside: np.ndarray
    point_bits: int


def neighbours_of(tables: Tables) -> Neighbours | None:
    """None for a model with affixes, in which a part would not know its place in the piece."""
    model = tables.spec.model
    if model.affixes.used:
        return None
    points = _code_points(tables.token_bytes)
    (places,) = np.nonzero((points[:-1] >= _FIRST_WIDE) & (points[1:] >= _FIRST_WIDE))
    left, right = points[places], points[places + 1]
    pairs = np.unique((left << 16 | right)[_is_whole(left) & _is_whole(right)])
    beside = _partial_neighbours(left, right)

    # A model that knows Cyrillic or Arabic joins nearly all their letters, so asking would not pay.
    knows_alphabets = (pairs >> 16 < _FIRST_OF_THREE_BYTES).sum() > _PAIRS_OF_A_KNOWN_ALPHABET
    point_bits = _BITS_BEYOND_ALPHABETS if knows_alphabets else _BITS_OF_WIDE
    every = np.arange(len(beside))
    may_be_cut = (every & point_bits > 0) & _is_whole(every) & _is_known(tables)
    beside[~may_be_cut] = _ANY_BYTE

    # `ignore_merges` holds for whole pieces only. So no cut may start or end a token that needs it.
    unreachable = tables.whole_piece_ids[~model.reachable[tables.whole_piece_ids]]
    (edges,) = np.nonzero(points == 0)
    beside[points[edges[unreachable] + 1], _BEFORE] = _ANY_BYTE
    beside[points[edges[unreachable + 1] - 1], _AFTER] = _ANY_BYTE
    return Neighbours(pairs, beside, point_bits)


def _code_points(tokens: Ragged) -> np.ndarray:
    """Each token's characters between zeros. The bytes of a partial character are escaped."""
    without_zeros = np.maximum(tokens.values, 1)  # Any ASCII will do in place of a token's NUL.
    data = np.insert(without_zeros, tokens.row_splits, 0)
    text = data.tobytes().decode(errors="surrogateescape")
    points = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
    return np.minimum(points, LAST_POINT)


def _partial_neighbours(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`Neighbours.bytes_beside`, from the pairs that lack a part of one character or of both."""
    beside = np.zeros((LAST_POINT + 1, 2), np.uint32)
    is_last_byte = (left >= ESCAPED_BYTES + 0x80) & (left < ESCAPED_BYTES + 0xC0)
    is_first_byte = (right >= ESCAPED_BYTES + 0xC0) & (right < ESCAPED_BYTES + 0x100)
    np.bitwise_or.at(beside[:, _BEFORE], right[is_last_byte], 1 << left[is_last_byte] % 32)
    np.bitwise_or.at(beside[:, _AFTER], left[is_first_byte], 1 << right[is_first_byte] % 32)
    # What may follow a last byte may follow each character that ends with it. That byte is
    # `0x80 + point % 64`. So in rows of 64, the escaped AD stands in one column with 中, U+4E2D.
    after = beside.reshape(-1, 64, 2)[:, :, _AFTER]
    after |= after[(ESCAPED_BYTES + 0x80) // 64].copy()
    return beside


def _is_known(tables: Tables) -> np.ndarray:
    """The wide characters that give symbols. Unknown ones may fuse, or leave neighbours to meet.

    `<0xNN>` tokens count as symbols too, since a `Model` refuses merges of them.
    """
    # Characters of four bytes are never cut off, so their first bytes are not needed.
    has_their_bytes = tables.byte_ids[np.r_[0x80:0xC0, 0xC2:0xF0]].min() >= 0
    known = np.full(LAST_POINT + 1, has_their_bytes)
    if not tables.spec.model.byte_level:
        known[np.minimum(tables.characters[0], LAST_POINT)] = True
    return known


def _is_whole(points: np.ndarray) -> np.ndarray:
    """Whether each stands for one character: it is neither an escaped byte nor `LAST_POINT`."""
    return (points >> 8 != ESCAPED_BYTES >> 8) & (points < LAST_POINT)
