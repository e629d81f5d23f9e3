"""What `Tokenizer.encode_batch` returns."""

from dataclasses import dataclass, field

import numpy as np

from keras_bpe.spec import checks
from keras_bpe.spec.layout import Layout
from keras_bpe.spec.ragged import Ragged

_FIELDS = ("token_ids", "starts", "ends", "segment_ids")


@dataclass(frozen=True, eq=False)
class Encodings:
    """Rows of tokens as flat int32 arrays, without padding. `rows[i]` is the ids of row `i`.

    Attributes:
        token_ids: The ids of all rows, one row after the other.
        row_splits: Row `i` lies from `row_splits[i]` up to `row_splits[i + 1]`. It is int64.
        starts: With `spans`, where each token starts in its text. A template's tokens have 0.
        ends: Likewise, where it ends.
        segment_ids: With `text_pair`, the model's token type ids.
    """

    token_ids: np.ndarray
    row_splits: np.ndarray
    starts: np.ndarray | None = None
    ends: np.ndarray | None = None
    segment_ids: np.ndarray | None = None
    layout: Layout = field(default=Layout(), repr=False)  # For `padded`.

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
        return np.arange(len(self))

    def to_list(self, field: str = "token_ids") -> list[list[int]]:
        """The rows of one of the arrays, as lists."""
        values = getattr(self, checks.one_of("field", field, _FIELDS))
        if values is None:
            option = "text_pair" if field == "segment_ids" else "spans"
            raise ValueError(f"These rows have no {field}. Pass {option} to encode_batch.")
        return Ragged(values, self.row_splits).to_list()

    def padded(self) -> dict[str, np.ndarray]:
        """The arrays as matrices, and a `"padding_mask"` that is false on padding.

        They are as wide as the tokenizer's `sequence_length`, or else as the longest row.
        """
        layout, lengths = self.layout, np.diff(self.row_splits)
        columns = np.arange(layout.length or lengths.max(initial=0))
        mask = (columns if layout.padding_side == "right" else columns[::-1]) < lengths[:, None]
        matrices = {}
        for name in _FIELDS:
            if (values := getattr(self, name)) is not None:
                padding = layout.pad_id if name == "token_ids" else 0
                matrices[name] = np.full(mask.shape, padding, np.int32)
                matrices[name][mask] = values
        return matrices | {"padding_mask": mask}
