"""Takes ids as users hold them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from keras_bpe.core.encodings import Encodings
from keras_bpe.spec.checks import as_python
from keras_bpe.spec.ragged import Ragged


class NotARow(TypeError):
    def __str__(self) -> str:
        (ids,) = self.args
        return f"Expected one row of integers. For several, use decode_batch. Received: {ids!r:.80}"


def id_row(ids: Any) -> list[int] | np.ndarray:
    """One row, or one id. The items of a list are checked by the engine that reads them."""
    if type(ids) is list or (type(ids) is np.ndarray and ids.ndim == 1 and ids.dtype.kind in "iu"):
        return ids
    ids = as_python(ids)
    if isinstance(ids, str | bytes | Mapping) or not isinstance(ids, int | Iterable):
        raise NotARow(ids)
    return [ids] if isinstance(ids, int) else list(ids)


def id_rows(rows: Any) -> Iterable[Any]:
    if isinstance(rows, Encodings):
        return Ragged(rows.token_ids, rows.row_splits).rows()
    if not (isinstance(rows, np.ndarray) and rows.ndim == 2):
        rows = as_python(rows)
    if isinstance(rows, Iterable) and not isinstance(rows, str | bytes | Mapping):
        rows = list(rows)
        if not any(issubclass(kind, int | np.integer) for kind in set(map(type, rows))):
            return rows
    raise TypeError(f"Expected rows of integers. For one row, use decode. Received: {rows!r:.80}")
