"""Carries a model's rows for one vocabulary over to another."""

from typing import Any

import numpy as np

from keras_bpe.core.tokenizer import core_of
from keras_bpe.core.vocabulary import VocabularyMethods, setup_of
from keras_bpe.engines.choice import Engines
from keras_bpe.spec.description import Spec
from keras_bpe.spec.tables import Tables

# Models pad their rows to a round number. Qwen 3 has 267 spare ones, and Phi-2 has 905.
_ROUND, _MOST_SPARE_SHARE, _MOST_SPARE_IF_SMALL = 8, 0.05, 256


def transfer_embeddings(matrix: Any, old: VocabularyMethods, new: VocabularyMethods) -> np.ndarray:
    """Returns a NumPy array with a row for each id of `new`.

    A token that `old` has keeps its row. Another gets the mean of the rows of its old pieces.

    Args:
        matrix: A row for each id of `old`, perhaps with spare rows after them: the embeddings, or
            the weights or the bias of an output layer. An array, a tensor or a variable.
        old: The `Tokenizer` or layer that the matrix was trained with.
        new: One that was made from it by `with_tokens`, `train` or `prune`.
    """
    before, after = (setup_of(core_of(tokenizer)).spec for tokenizer in (old, new))
    if before.model.byte_level != after.model.byte_level:
        raise ValueError("One tokenizer merges bytes and one characters, so new is not from old.")
    matrix = _as_array(matrix)
    _check(matrix, before, after)

    old_ids = np.array([before.ids.get(token, -1) for token in after.tokens])
    has_row = (old_ids >= 0) & (old_ids < len(matrix))
    result = matrix[np.where(has_row, old_ids, 0)]
    new_ids = np.flatnonzero(~has_row).tolist()
    for id, pieces in zip(new_ids, _old_pieces(new_ids, before, after), strict=True):
        rows = matrix[pieces[pieces < len(matrix)]]
        result[id] = rows.mean(axis=0, dtype=np.float64) if len(rows) else 0
    return result


def _as_array(matrix: Any) -> np.ndarray:
    if hasattr(matrix, "detach"):  # PyTorch cannot hand its bfloat16 to NumPy.
        matrix = matrix.detach().cpu()
        matrix = matrix.float() if "bfloat16" in str(matrix.dtype) else matrix
    return np.asarray(matrix)


def _old_pieces(ids: list[int], before: Spec, after: Spec) -> list[np.ndarray]:
    if not ids:
        return []
    merged, added = Tables(after).token_bytes.to_bytes(), set(after.added_ids)
    texts = [after.tokens[id].encode() if id in added else merged[id] for id in ids]
    return Engines(before.within_a_text()).ids(texts, allowed=()).rows()


def _check(matrix: np.ndarray, old: Spec, new: Spec) -> None:
    if not matrix.ndim or "float" not in matrix.dtype.name:
        raise TypeError(
            "matrix is an array of floats, with a row for each id. For a layer, pass its "
            "`embeddings` or `weight`, and dequantize first. "
            f"Received: {matrix.dtype} of shape {matrix.shape}"
        )
    is_within_new = old.ids.keys() < new.ids.keys() and not old.ids.items() < new.ids.items()
    if is_within_new and len(matrix) != len(old.tokens) and _fits(len(matrix), new):
        raise ValueError("old is pruned from new. Pass the matrix's own tokenizer first.")
    if not _fits(len(matrix), old):
        is_turned = _fits(matrix.shape[-1], old)
        advice = "Transpose it." if is_turned else "Pass the tokenizer that it was trained with."
        raise ValueError(
            f"A matrix of shape {matrix.shape} cannot be that of the old tokenizer, which has "
            f"{len(old.tokens):,} ids. {advice}"
        )


def _fits(row_count: int, spec: Spec) -> bool:
    size = len(spec.tokens)
    if row_count > size:
        most = max(_MOST_SPARE_IF_SMALL, _MOST_SPARE_SHARE * size)
        return row_count % _ROUND == 0 and row_count - size <= most
    # Gemma 3's last token stands for a part of an image, and its text models have no row for it.
    optional = set(spec.special_ids.values()) - {
        spec.start_id,
        spec.end_id,
        *spec.marker_ids.values(),
    }
    is_one_short = row_count == size - 1 >= len(spec.model.tokens) and row_count in optional
    return row_count == size or (is_one_short and row_count % _ROUND == 0)
