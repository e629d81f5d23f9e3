"""What `Tokenizer.encode_batch` and `encode_chat` return."""

from dataclasses import dataclass, field

import numpy as np

from keras_bpe.spec import checks, rows
from keras_bpe.spec.array_ops import NUMPY
from keras_bpe.spec.layout import FILLERS, Layout
from keras_bpe.spec.ragged import Ragged

_HOW_TO_ASK = {
    "starts": "Pass spans to encode_batch.",
    "ends": "Pass spans to encode_batch.",
    "segment_ids": "Pass text_pair to encode_batch.",
    "sequence_ids": "Pass text_pair to encode_batch.",
    "word_ids": "Pass is_split_into_words to encode_batch.",
    "assistant_mask": "It comes from encode_chat.",
}


@dataclass(frozen=True, eq=False)
class Encodings:
    """Rows of tokens as flat arrays, without padding. `rows[i]` is the ids of row `i`.

    Attributes:
        token_ids: The ids of all rows, one row after the other.
        row_splits: Row `i` lies from `row_splits[i]` up to `row_splits[i + 1]`. It is int64.
        starts: With `spans`, where each token starts in its text. A template's tokens have 0.
        ends: Likewise, where it ends.
        segment_ids: With `text_pair`, the model's token type ids.
        sequence_ids: With `text_pair`, 0 on the first text, 1 on the second, and -1 elsewhere.
        word_ids: With `is_split_into_words`, each token's word. A template's tokens have -1.
        assistant_mask: From `encode_chat`, true on what the model is to write.
        skipped: From `encode_chat`, why each conversation that has no row was left out, by index.
    """

    token_ids: np.ndarray
    row_splits: np.ndarray
    starts: np.ndarray | None = None
    ends: np.ndarray | None = None
    segment_ids: np.ndarray | None = None
    sequence_ids: np.ndarray | None = None
    word_ids: np.ndarray | None = None
    assistant_mask: np.ndarray | None = None
    skipped: dict[int, str] = field(default_factory=dict)
    _layout: Layout = field(default=Layout(), repr=False)
    _text_index: np.ndarray | None = field(default=None, repr=False)

    def __setstate__(self, state: dict[str, object]) -> None:
        of_0_1 = {"layout": "_layout", "input_index": "_text_index"}
        vars(self).update({of_0_1.get(name, name): value for name, value in state.items()})

    def __len__(self) -> int:
        return len(self.row_splits) - 1

    def __getitem__(self, row: int) -> np.ndarray:
        if not isinstance(row, int | np.integer):
            raise TypeError(
                "Encodings are indexed by the number of a row. For more, see token_ids, to_list() "
                f"and padded(). Received: {row!r:.60}"
            )
        if not -len(self) <= row < len(self):
            raise IndexError(f"There is no row {row} among {len(self)}.")
        row %= len(self)
        return self.token_ids[self.row_splits[row] : self.row_splits[row + 1]]

    @property
    def text_index(self) -> np.ndarray:
        """For each row, the index of the text that it came from."""
        return np.arange(len(self)) if self._text_index is None else self._text_index

    def to_list(self, field: str = "token_ids") -> list[list[int]]:
        """The rows of one of the arrays, as lists."""
        values = getattr(self, checks.one_of("field", field, tuple(FILLERS)))
        if values is None:
            raise ValueError(f"These rows have no {field}. {_HOW_TO_ASK[field]}")
        return Ragged(values, self.row_splits).to_list()

    def padded(self) -> dict[str, np.ndarray]:
        """The arrays as matrices, and a `"padding_mask"` that is false on padding.

        They are as wide as the tokenizer's `sequence_length`. Without one, or with
        `padding="longest"`, they are as wide as the longest row.
        """
        layout, splits = self._layout, self.row_splits
        matrices = {
            name: rows.padded(layout, name, values, splits, NUMPY)
            for name in FILLERS
            if (values := getattr(self, name)) is not None
        }
        return matrices | {"padding_mask": rows.padding_mask(layout, splits, NUMPY)}
