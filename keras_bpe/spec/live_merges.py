"""Finds the merges that can ever happen.

If a token forms anywhere, it forms by the last merge of its own text. So encoding the
vocabulary once finds all merges that matter, and the tokens that a whole-piece table may hold.
"""

from itertools import pairwise

import numpy as np

from keras_bpe import library
from keras_bpe.spec.ragged import Ragged


def find_live_merges(
    symbols: Ragged, left: np.ndarray, right: np.ndarray, result: np.ndarray, rank: np.ndarray
) -> np.ndarray:
    """Returns the ascending indexes of the live ones among merges in rank order.

    `symbols` has the ids that each token's own text starts from.
    """
    if not len(left):
        return np.zeros(0, np.int32)
    if library.is_built():
        return np.flatnonzero(library.kernel().live_merges(*symbols, left, right, result, rank))
    # Of a pair that is listed twice, the later counts.
    pairs = zip(left.tolist(), right.tolist(), strict=True)
    merge_of = {pair: merge for merge, pair in enumerate(pairs)}
    ranks, results, live = rank.tolist(), result.tolist(), []
    for ids in symbols.to_list():
        while candidates := [
            (ranks[merge], at, merge)
            for at, merge in enumerate(map(merge_of.get, pairwise(ids)))
            if merge is not None
        ]:
            _, at, merge = min(candidates)
            ids[at : at + 2] = [results[merge]]
            if len(ids) == 1:
                live.append(merge)
    return np.array(sorted(live), np.int32)
