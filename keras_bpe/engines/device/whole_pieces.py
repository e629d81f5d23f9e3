"""Looks pieces up whole. Nine in ten pieces of English are one token, and need no merging.

The commonest characters of the vocabulary each have a *code* of one byte, so a piece of up to 16
symbols is four 32-bit words. Those are compared in full: no hash is trusted.

    piece   t h e r e              words   [t h e r] [e 0 0 0] [0 0 0 0] [0 0 0 0]

The table has only the tokens that their own spelling encodes to. A piece that is not found is
merged, which gives the same ids later.
"""

from typing import NamedTuple

import numpy as np
from keras import ops

from keras_bpe.engines.device import arrays
from keras_bpe.engines.device.arrays import Tensor
from keras_bpe.engines.device.lookups import PairIndex
from keras_bpe.engines.device.text import NOTHING
from keras_bpe.spec.characters import CODE_POINTS
from keras_bpe.spec.tables import Tables

_LONGEST = 16
_NO_CODE = 255  # No key has it. The code 0 pads a key.


class WholePieces(NamedTuple):
    """The tokens by their words.

    Attributes:
        codes: Each symbol's code, at its id plus one. The last entry serves all beyond.
        tokens: By the first word and the `_digest` of the others: two words more, and the id.
    """

    codes: Tensor
    tokens: PairIndex

    @classmethod
    def of(cls, tables: Tables) -> "WholePieces":
        spellings, (points, symbols) = tables.spec.model.spellings, tables.characters
        ids = tables.whole_piece_ids
        ids = ids[(spellings.lengths[ids] > 1) & (spellings.lengths[ids] <= _LONGEST)]
        offsets = np.arange(_LONGEST)
        inside = offsets < spellings.lengths[ids, None]
        letters = spellings.values.take(spellings.row_splits[ids, None] + offsets, mode="clip")

        counts = np.bincount(letters[inside], minlength=CODE_POINTS)
        distinct = np.unique(points)
        common = distinct[np.argsort(-counts[distinct], kind="stable")][: _NO_CODE - 1]
        code_of_point = np.full(CODE_POINTS, _NO_CODE, np.uint8)
        code_of_point[common] = 1 + np.arange(len(common))
        symbols, points = (it[code_of_point[points] < _NO_CODE] for it in (symbols, points))
        codes = np.full(symbols.max(initial=0) + 3, _NO_CODE, np.int32)
        codes[symbols + 1] = code_of_point[points]

        keys = np.where(inside, code_of_point[letters], 0).astype(np.uint8)
        is_coded = (keys < _NO_CODE).all(axis=1)
        ids, words = ids[is_coded], keys[is_coded].view("<i4").T
        digests = _digest(*words[1:])
        kept = PairIndex.distinguishable(words[0], digests)
        columns = words[0], digests, words[1], words[2], ids
        return cls(codes, PairIndex.of(*(column[kept] for column in columns)))

    def held_ids(self) -> np.ndarray:
        return self.tokens.records[:-1, -1]

    def replace(self, ids: Tensor, first: Tensor) -> tuple[Tensor, Tensor]:
        """Makes each piece that is found its token and gaps. Also returns the mask of the gaps."""
        last = arrays.shift(first, -1, True)
        code = arrays.look_up(self.codes, ids + 1)
        pair = code + ops.where(last, 0, arrays.shift(code, -1) * 2**8)
        ends_in_pair = last | arrays.shift(last, -1)
        word = pair + ops.where(ends_in_pair, 0, arrays.shift(pair, -2) * 2**16)
        ends_in_word = ends_in_pair | arrays.shift(ends_in_pair, -2)

        # The other positions all ask for one key, which stays in the cache.
        words, has_ended = [], ~first
        for offset in range(0, _LONGEST, 4):
            words.append(ops.where(has_ended, 0, arrays.shift(word, -offset)))
            has_ended = has_ended | arrays.shift(ends_in_word, -offset)
        index, second, third, token = self.tokens.find(words[0], _digest(*words[1:]))
        found = (index >= 0) & (second == words[1]) & (third == words[2]) & has_ended
        gaps = ~first & arrays.spread(found, ~first, 1, longest=_LONGEST)
        return ops.where(found, token, ops.where(gaps, NOTHING, ids)), gaps


def _digest(second: Tensor, third: Tensor, fourth: Tensor) -> Tensor:
    """With the two words before it, this determines the fourth, which so need not be stored."""
    return second * 0x2F0B4C87 + third * 0x5851F42D + fourth
