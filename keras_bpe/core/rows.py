"""Makes the rows for a batch of texts or conversations, in NumPy."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_bpe.chat.encoder import Chats
from keras_bpe.core.encodings import Encodings
from keras_bpe.core.options import AllowedSpecial
from keras_bpe.core.setup import Setup
from keras_bpe.engines.interface import SpanUnit
from keras_bpe.spec.array_ops import NUMPY
from keras_bpe.spec.layout import Layout
from keras_bpe.spec.ragged import Ragged, row_splits_of
from keras_bpe.spec.rows import Columns, Rows


def of_texts(
    setup: Setup,
    sides: Sequence[Any],
    allowed_special: AllowedSpecial | None,
    spans: SpanUnit | None,
    stride: int | None,
    threads: int | None = None,
) -> Rows:
    """`sides` are the first texts, and for pairs the second: each a list, or `Ragged` words."""
    allowed, markers = setup.allowed_mask(allowed_special), setup.marker_check(allowed_special)
    layout = setup.layout if len(sides) == 1 else setup.pair_layout
    are_words = isinstance(sides[0], Ragged)
    is_simple = spans is None and stride is None and not are_words
    need = setup.need(layout, allowed_special) if is_simple else None

    def encoded(number: int) -> Columns:
        texts, word_splits = sides[number] if are_words else (sides[number], None)
        ids, splits, *offsets = setup.direct.encode(texts, allowed, spans, threads, need)
        if markers:
            markers.check(texts, Ragged(ids, splits), word_splits, is_second=number == 1)
        columns = Columns.of(splits, ids, *offsets)
        return columns.as_words(word_splits, NUMPY) if are_words else columns

    return Rows(layout, list(map(encoded, range(len(sides)))), stride, NUMPY)


def as_encodings(rows: Rows) -> Encodings:
    arrays = {name: rows.flat(name) for name in rows.names}
    return Encodings(
        row_splits=rows.row_splits, _layout=rows.layout, _text_index=rows.text_index, **arrays
    )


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
