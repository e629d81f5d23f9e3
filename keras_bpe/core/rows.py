"""Lays tokens out in rows, in NumPy: template and truncation."""

from collections.abc import Sequence

import numpy as np

from keras_bpe.core.encodings import Encodings
from keras_bpe.engines.interface import Tokens
from keras_bpe.spec.layout import Layout
from keras_bpe.spec.ragged import row_splits_of


def lay_out_one(layout: Layout, ids: list[int]) -> list[int]:
    if (
        layout.length is not None
        and (extra := len(ids) + len(layout.fixed_ids) - layout.length) > 0
    ):
        ids = ids[:-extra] if layout.truncation_side == "right" else ids[extra:]
    opening = layout.opening_length
    return layout.fixed_ids[:opening] + ids + layout.fixed_ids[opening:]


def lay_out(layout: Layout, texts: Sequence[Tokens]) -> Encodings:
    """`texts` is the tokens of the first texts, and for pairs also those of the second."""
    if layout.is_text_alone:
        return Encodings(*texts[0], layout=layout)
    lengths = layout.kept_lengths([np.diff(tokens.row_splits) for tokens in texts], np)
    kept = {
        name: _truncated(tokens, length, layout)
        for name, tokens, length in zip("AB", texts, lengths, strict=False)
    }

    # For `<s> A </s>` and texts of 2 and 0 tokens, the sizes are [[1, 2, 1], [1, 0, 1]].
    contents: list[int | str] = [slot.content for slot in layout.slots]
    sizes = np.ones((len(lengths[0]), len(contents)), np.int64)
    for name, length in zip("AB", lengths, strict=False):
        sizes[:, contents.index(name)] = length

    def by_token(by_slot: Sequence[int], dtype: type) -> np.ndarray:
        return np.tile(np.array(by_slot, dtype), len(sizes)).repeat(sizes.ravel())

    ids = by_token([0 if content in kept else int(content) for content in contents], np.int32)
    columns = [ids, *(np.zeros_like(ids) for _ in kept["A"][1:])]
    for name, own_columns in kept.items():
        is_own = by_token([content == name for content in contents], bool)
        for column, values in zip(columns, own_columns, strict=True):
            column[is_own] = values
    starts, ends = columns[1:] or (None, None)
    type_ids = [slot.type_id for slot in layout.slots]
    segment_ids = by_token(type_ids, np.int32) if len(texts) > 1 else None
    return Encodings(ids, row_splits_of(sizes.sum(axis=1)), starts, ends, segment_ids, layout)


def _truncated(tokens: Tokens, kept: np.ndarray, layout: Layout) -> list[np.ndarray]:
    """The ids that are kept, and their starts and ends if there are any."""
    columns = [column for column in (tokens.ids, tokens.starts, tokens.ends) if column is not None]
    dropped = np.diff(tokens.row_splits) - kept
    if not dropped.any():
        return columns
    keeps_start = layout.truncation_side == "right"
    halves = np.stack([kept, dropped] if keeps_start else [dropped, kept], axis=1)
    is_kept = np.tile([keeps_start, not keeps_start], len(kept)).repeat(halves.ravel())
    return [column[is_kept] for column in columns]
