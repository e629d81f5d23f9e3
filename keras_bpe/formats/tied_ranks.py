"""Finds a list order for merges of equal rank, since tokenizer.json cannot say that they tie.

Under a tie the leftmost pair merges first. Listing longer results first has the same effect on
SentencePiece's runs of spaces, but not everywhere, so each group of ties is proved or refused.
"""

from itertools import product

import numpy as np

from keras_bpe.spec.model import Merges, Model
from keras_bpe.spec.plain import merge_symbols

MAX_TIED_MERGES = 64


def in_list_order(model: Model) -> Merges:
    """Returns the merges in an order that gives the same ids with no two ranks equal."""
    lengths = model.spellings.lengths[model.merges.result]
    merges = model.merges.select(np.lexsort((-lengths, model.merges.rank)))
    _, starts, sizes = np.unique(merges.rank, return_index=True, return_counts=True)
    for start, size in zip(starts[sizes > 1], sizes[sizes > 1], strict=True):
        group = merges.select(np.arange(start, start + size))
        if size > MAX_TIED_MERGES or not _runs_in_one_go(group, merges) or not _agrees(group):
            first, second = (model.tokens[id] for id in group.result[:2])
            raise ValueError(
                f"The tied ranks of {first!r} and {second!r} cannot be written to tokenizer.json, "
                "as no order of merges is known to give the same ids. Keep the original file."
            )
    return merges


def _runs_in_one_go(group: Merges, merges: Merges) -> bool:
    """Whether the group neither feeds an earlier merge nor is fed by a later one."""
    earlier, later = merges.rank < group.rank[0], merges.rank > group.rank[0]
    feeds = np.isin([merges.left[earlier], merges.right[earlier]], group.result)
    is_fed = np.isin(merges.result[later], [group.left, group.right])
    return not feeds.any() and not is_fed.any()


def _agrees(group: Merges) -> bool:
    """Tokens are fixed by which neighbours stay apart, so it is enough to try every two."""
    rows = list(zip(group.left.tolist(), group.right.tolist(), group.result.tolist(), strict=True))
    tied = {(left, right): (0, result) for left, right, result in rows}
    listed = {(left, right): (rank, result) for rank, (left, right, result) in enumerate(rows)}
    leaves: dict[int, list[int]] = {}
    for left, right, result in reversed(rows):
        leaves[result] = leaves.setdefault(left, [left]) + leaves.setdefault(right, [right])
    texts = (first + second for first, second in product(leaves.values(), [[], *leaves.values()]))
    return all(merge_symbols(text, tied) == merge_symbols(text, listed) for text in texts)
