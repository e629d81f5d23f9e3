"""Lays tokens out in rows, in NumPy: template, truncation and windows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from keras_bpe.chat.encoder import Chats
from keras_bpe.core.encodings import Encodings
from keras_bpe.engines.interface import Tokens
from keras_bpe.spec import windows
from keras_bpe.spec.layout import FILLERS, Layout
from keras_bpe.spec.ragged import row_splits_of


class Columns(NamedTuple):
    """The tokens of some texts: for each of `Encodings`' arrays, one value for each token."""

    row_splits: np.ndarray
    values: Mapping[str, Any]

    @classmethod
    def of(cls, tokens: Tokens) -> "Columns":
        values = {"token_ids": tokens.ids, "starts": tokens.starts, "ends": tokens.ends}
        return cls(tokens.row_splits, {name: v for name, v in values.items() if v is not None})

    def as_words(self, word_splits: np.ndarray) -> "Columns":
        """Takes each text for a word, and joins the words between two of `word_splits`."""
        numbers = _ranges(np.zeros_like(word_splits[1:]), np.diff(word_splits)).astype(np.int32)
        word_ids = numbers.repeat(np.diff(self.row_splits))
        return Columns(self.row_splits[word_splits], {**self.values, "word_ids": word_ids})


def lay_out_one(layout: Layout, ids: list[int]) -> list[int]:
    if (
        layout.length is not None
        and (extra := len(ids) + len(layout.fixed_ids) - layout.length) > 0
    ):
        if layout.truncation == "only_second":
            raise ValueError(f"The text {layout.misfit_reason(None)}")
        ids = ids[:-extra] if layout.truncation_side == "right" else ids[extra:]
    opening = layout.opening_length
    return layout.fixed_ids[:opening] + ids + layout.fixed_ids[opening:]


def lay_out(layout: Layout, texts: Sequence[Columns], stride: int | None = None) -> Encodings:
    """`texts` is the tokens of the first texts, and for pairs also those of the second."""
    if layout.is_text_alone:
        splits, values = texts[0]
        return Encodings(row_splits=splits, _layout=layout, **values)
    text_index, shown = _windows(layout, [np.diff(text.row_splits) for text in texts], stride)

    # For `<s> A </s>` and texts of 2 and 0 tokens, the sizes are [[1, 2, 1], [1, 0, 1]].
    contents: list[int | str] = [slot.content for slot in layout.slots]
    sizes = np.ones((len(text_index), len(contents)), np.int64)
    type_ids = np.tile(_int32(slot.type_id for slot in layout.slots), (len(sizes), 1))
    for name, window in zip("AB", shown, strict=False):
        sizes[:, contents.index(name)] = window.length
        type_ids[window.number > 0, contents.index(name)] = windows.later_type_id(layout, name)

    def by_token(by_slot: Any) -> np.ndarray:
        return np.broadcast_to(by_slot, sizes.shape).ravel().repeat(sizes.ravel())

    sequence_ids = by_token(_int32(["AB".index(c) if isinstance(c, str) else -1 for c in contents]))
    arrays: dict[str, Any] = {
        name: np.full(len(sequence_ids), FILLERS[name], values.dtype)
        for name, values in texts[0].values.items()
    }
    arrays["token_ids"] = by_token(_int32([0 if isinstance(c, str) else c for c in contents]))
    for number, (text, window) in enumerate(zip(texts, shown, strict=True)):
        is_own = sequence_ids == number
        is_whole = stride is None and window.length.sum() == text.row_splits[-1]
        starts = text.row_splits[text_index] + window.start
        picked = slice(None) if is_whole else _ranges(starts, window.length)
        for name, values in text.values.items():
            arrays[name][is_own] = values[picked]
    if len(texts) > 1:
        arrays |= {"segment_ids": by_token(type_ids), "sequence_ids": sequence_ids}
    row_splits = row_splits_of(sizes.sum(axis=1))
    return Encodings(row_splits=row_splits, _layout=layout, _text_index=text_index, **arrays)


def of_chats(layout: Layout, chats: Chats) -> Encodings:
    rows = chats.rows.values()
    return Encodings(
        np.concatenate([np.zeros(0, np.int32), *(row.ids for row in rows)]),
        row_splits_of(list(map(len, rows))),
        assistant_mask=np.concatenate([np.zeros(0, bool), *(row.mask for row in rows)]),
        skipped=dict(sorted(chats.skipped.items())),
        _layout=layout,
        _text_index=np.fromiter(chats.rows, np.int64),
    )


def with_segments(rows: Encodings, layout: Layout) -> Encodings:
    """Gives rows of single texts the `segment_ids` and `sequence_ids` that pairs have."""
    slots, at = layout.slots, layout.opening_length
    sizes = np.ones((len(rows), len(slots)), np.int64)
    sizes[:, at] = np.diff(rows.row_splits) - (len(slots) - 1)
    slot_numbers = np.tile(np.arange(len(slots)), len(rows)).repeat(sizes.ravel())
    type_ids = np.array([slot.type_id for slot in slots], np.int32)
    sequence_ids = (slot_numbers == at).astype(np.int32) - 1
    return replace(rows, segment_ids=type_ids[slot_numbers], sequence_ids=sequence_ids)


def _windows(
    layout: Layout, lengths: list[np.ndarray], stride: int | None
) -> tuple[np.ndarray, list[windows.Window]]:
    """For each row, its input and what it shows of each text."""
    kept = layout.kept_lengths(lengths, np)
    if (misfits := layout.misfits(lengths, kept, stride)) is not None and misfits.any():
        raise ValueError(f"Row {misfits.argmax()} {layout.misfit_reason(stride)}")
    text_index = np.arange(len(lengths[0]))
    numbers = [np.zeros_like(text_index)] * len(lengths)
    if stride is not None:
        counts = windows.window_counts(lengths, kept, stride, np)
        rows = np.prod(counts, axis=0)
        text_index, within = text_index.repeat(rows), _ranges(np.zeros_like(rows), rows)
        numbers = windows.window_numbers([count[text_index] for count in counts], within, np)
    return text_index, [
        windows.window(
            whole[text_index], part[text_index], number, stride or 0, layout.truncation_side, np
        )
        for whole, part, number in zip(lengths, kept, numbers, strict=True)
    ]


def _ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The starts `[5, 0]` and lengths `[2, 3]` give `[5, 6, 0, 1, 2]`."""
    splits = row_splits_of(lengths)
    return np.arange(splits[-1]) + (starts - splits[:-1]).repeat(lengths)


def _int32(values: Iterable[int]) -> np.ndarray:
    return np.fromiter(values, np.int32)
