"""Finds where a character of several bytes may start as its token, and so skip its own merges.

In Chinese those are four merges in five. Making them first changes nothing if two things hold:

- Every merge that uses the token comes after all that make it.
- No neighbour takes one of its parts before that part is used up. Such a *rival* ends, or starts,
  with the byte that stands beside the token. So the token has a set of those bytes for each side.

With the merges `_ E4`, `B8 AD` and `E4 B8AD`, in that order, 中 may start as its token, but not
after a space: `_ E4` would come first.

The same holds for two of a character's three bytes, where it has no token. All this counts on a
Model's having one merge for each token. A rival that ties in rank may come first, so it counts.
"""

import numpy as np

from keras_bpe.spec.tables import Tables

_POINTS, _NEVER = 2**16, np.iinfo(np.int32).max
# As in kernel/alphabet.h. A set has the bit `byte % 64`, which tells continuation bytes apart.
PREMERGED = np.dtype(
    [("before", "u8"), ("after", "u8"), ("id", "i4"), ("offset", "u2"), ("length", "u2")]
)


def premerged(tables: Tables) -> np.ndarray:
    """For each code point below 2**16, the token within it that forms first, or a length of 0.

    It is empty for a model that does not start from bytes.
    """
    model = tables.spec.model
    if not (model.byte_level and tables.knows_all_bytes and tables.placed_ids is None):
        return np.zeros(0, PREMERGED)
    tokens, last_rank = _short_tokens(tables)
    data, starts = tables.token_bytes.values.astype(np.int32), tables.token_bytes.row_splits
    first, second, third = (data.take(starts[tokens["id"]] + at, mode="clip") for at in range(3))
    of_pair = np.full(2**16, -1)  # The last token is none.
    (pairs,) = np.nonzero(tokens["length"] == 2)
    of_pair[first[pairs] << 8 | second[pairs]] = pairs

    points = np.arange(_POINTS)
    last_two = of_pair[
        (np.where(points < 0x800, 0xC0, 0x80) | points >> 6 & 63) << 8 | 0x80 | points & 63
    ]
    first_two = of_pair[(0xE0 | points >> 12) << 8 | 0x80 | points >> 6 & 63]
    is_wide = points >= 0x800
    takes_first = is_wide & (last_rank[first_two] <= last_rank[last_two])
    table = tokens[np.where(takes_first, first_two, last_two)]
    table["offset"] = is_wide & ~takes_first

    own_points = (first & 15) << 12 | (second & 63) << 6 | third & 63
    is_whole = (first >> 4 == 0xE) & (second >> 6 == 2) & (third >> 6 == 2) & (own_points >= 0x800)
    (whole,) = np.nonzero(is_whole & (tokens["length"] == 3))
    table[own_points[whole]] = tokens[whole]
    table["length"][:0x80] = table["length"][0xD800:0xE000] = 0  # These stand for invalid bytes.
    return table


def _short_tokens(tables: Tables) -> tuple[np.ndarray, np.ndarray]:
    """Those of two or three bytes that may be made early, and the last rank that each needs."""
    left, right, result, rank = tables.spec.model.merges
    data, splits = tables.token_bytes
    lengths = np.diff(splits)
    is_short = (lengths <= 3) & (data.take(splits[:-1], mode="clip") >= 0x80)
    place = np.cumsum(is_short) - 1
    (own,) = np.nonzero(is_short[result] & is_short[right])
    made, firsts, lasts = place[result[own]], place[left[own]], place[right[own]]
    last_rank = np.full(place[-1] + 1, -1, np.int32)
    last_rank[made] = rank[own]  # A part of two bytes may have a later rank than its whole.
    last_rank[made] = np.maximum(rank[own], np.maximum(last_rank[firsts], last_rank[lasts]))

    tokens = np.zeros(len(own), PREMERGED)
    tokens["id"], tokens["length"] = result[own], lengths[result[own]]
    is_used_later = np.ones(len(own), bool)
    for side, parts, taken, rival_bytes in (
        ("before", firsts, right, data[splits[left + 1] - 1]),
        ("after", lasts, left, data[splits[right]]),
    ):
        earliest = np.full((len(last_rank), 64), _NEVER, np.int32)
        (rivals,) = np.nonzero(is_short[taken])
        np.minimum.at(earliest, (place[taken[rivals]], rival_bytes[rivals] % 64), rank[rivals])
        is_rival = earliest[parts] <= last_rank[made, None]
        sets = np.zeros(len(last_rank), np.uint64)
        sets[made] = np.packbits(is_rival, axis=1, bitorder="little").view("<u8")[:, 0]
        tokens[side] = sets[made] | sets[parts]
        is_used_later &= (earliest[made] > last_rank[made, None]).all(axis=1)
    none = np.zeros(1, PREMERGED)
    return np.append(tokens[is_used_later], none), np.append(last_rank[made[is_used_later]], _NEVER)
