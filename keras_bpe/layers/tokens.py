"""Reads whatever a tokenizer gives, as the dense ids and the mask that an embedding needs."""

from collections.abc import Mapping
from functools import reduce
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from keras_bpe.documents.nested import Nested
from keras_bpe.layers import callers
from keras_bpe.layers.calls import is_tracing
from keras_bpe.layers.padding import PaddingRule
from keras_bpe.spec import rows
from keras_bpe.spec.array_ops import NUMPY
from keras_bpe.spec.description import Side
from keras_bpe.spec.layout import Layout

_KEYS = ("token_ids", "padding_mask", "positions")
_ONE_SHAPE = "A mask and positions must have the shape of the ids."


def carrying_mask(ids: Any, mask: Any) -> Any:
    """Lets a tensor of dense ids bring its mask along to a `TokenEmbedding`.

    A Keras mask would reach every other layer too, and change what stored models compute.
    """
    if not isinstance(ids, np.ndarray | list):
        ids.keras_bpe_mask = mask
    return ids


class Tokens(NamedTuple):
    ids: Any
    padding_mask: Any = None
    positions: Any = None

    @classmethod
    def of(cls, given: Any) -> "Tokens":
        """Takes ids, `(ids, mask)` or a dict apart."""
        if isinstance(given, Mapping):
            return cls(*map(given.get, _KEYS))
        return cls(*given) if _is_ids_and_mask(given) else cls(given)

    def check_type(self) -> None:
        if "int" not in str(getattr(self.ids, "dtype", "")):
            _raise_unless_made_up(_not_tokens(self.ids))

    def dense(self, rule: PaddingRule, keras_mask: Any) -> "Tokens":
        """With a boolean mask, and at least one column."""
        ids, own_mask, positions = self
        masks = [mask for mask in keras.tree.flatten([own_mask, keras_mask]) if mask is not None]
        for other in *masks, positions:
            _check_shape(other, ids)
        if hasattr(ids, "row_splits"):
            masks.append(ids.with_flat_values(ops.ones_like(ids.flat_values, "bool")))
        elif not masks and hasattr(ids, "keras_bpe_mask"):
            masks.append(ids.keras_bpe_mask)
        elif not masks:
            if problem := rule.why_padding_is_hidden(ids):
                _raise_unless_made_up(ValueError(problem))
            masks.append(rule.mask_of(ops.cast(ids, "int32")))

        def matrix(values: Any, dtype: str) -> Any:
            return _at_least_one_wide(ops.cast(_padded(values, rule.ragged_side), dtype))

        mask = reduce(ops.logical_and, (matrix(mask, "bool") for mask in masks))
        return Tokens(
            matrix(ids, "int32"), mask, None if positions is None else matrix(positions, "int32")
        )


def for_keras(given: Any, rule: PaddingRule) -> Any:
    """Pads the ragged rows that Keras cannot take: lists, and tensors of another backend."""
    tokens = Tokens.of(given)
    if not _is_foreign_ragged(tokens.ids):
        tokens.check_type()
        return given
    parts = {key: part for key, part in zip(_KEYS, tokens, strict=True) if part is not None}
    try:
        batches = {key: Nested.of_integers(part) for key, part in parts.items()}
    except TypeError:
        raise _not_tokens(given) from None
    ids = batches["token_ids"]
    if not all(batch.has_shape_of(ids) for batch in batches.values()):
        raise ValueError(_ONE_SHAPE)
    if rule.is_dense and len(batches) == 1 and not ids.is_ragged:  # A padded matrix, as lists.
        return ids.to_python()
    batches.setdefault("padding_mask", ids._replace(values=np.ones(len(ids.values), bool)))
    return {key: _as_array(batch, rule.ragged_side) for key, batch in batches.items()}


@keras.saving.register_keras_serializable(package="keras_bpe")
class TokenMask(keras.Operation):
    """The mask of a `TokenEmbedding`. As an operation, it can be a step of a functional model."""

    def __init__(self, rule: PaddingRule | Mapping[str, Any], name: str | None = None) -> None:
        super().__init__(name=name)
        self._rule = rule if isinstance(rule, PaddingRule) else PaddingRule.from_config(rule)

    def call(self, tokens: Any, keras_mask: Any = None) -> Any:
        return mask_for(tokens, keras_mask, self._rule)

    def compute_output_spec(self, tokens: Any, keras_mask: Any = None) -> keras.KerasTensor:
        return keras.KerasTensor(Tokens.of(tokens).ids.shape, "bool")

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "rule": self._rule.get_config()}


def mask_for(tokens: Any, keras_mask: Any, rule: PaddingRule) -> Any:
    if keras.backend.is_keras_tensor(Tokens.of(tokens).ids):
        return TokenMask(rule)(tokens, keras_mask)
    return rule.never_empty(Tokens.of(tokens).dense(rule, keras_mask).padding_mask)


def _is_ids_and_mask(given: Any) -> bool:
    """Two ragged rows are no such pair. A mask is boolean, or else has the axes of a batch.

    Keras and data loaders turn tuples into lists, and some stored models pass `[ids]`.
    """
    if not isinstance(given, tuple | list) or len(given) not in (1, 2):
        return False
    last = given[-1]
    if keras.backend.is_keras_tensor(last):
        return True
    if hasattr(last, "dtype"):
        return len(last.shape) > 1 or "bool" in str(last.dtype)
    flags = keras.tree.flatten(last)
    is_mask = all(type(flag) is bool for flag in flags) and (flags or not keras.tree.flatten(given))
    return isinstance(given, tuple) and bool(is_mask)


def _is_foreign_ragged(ids: Any) -> bool:
    is_ragged_tensor = hasattr(ids, "row_splits")
    return isinstance(ids, list | tuple) or (is_ragged_tensor and not ops.is_tensor(ids))


def _as_array(batch: Nested, side: Side) -> np.ndarray:
    (values, splits), outer = batch.rows()
    matrix = rows.padded(Layout(padding_side=side), "token_ids", values, splits, NUMPY)
    if (padded := Nested.of_rows(matrix, outer)).is_ragged:
        raise ValueError("Lists of ids may differ in length only along their last axis.")
    return padded.to_python()


def _padded(values: Any, side: Side) -> Any:
    if not hasattr(values, "row_splits"):
        return values
    if side == "right":
        return values.to_tensor()
    return ops.flip(values[..., ::-1].to_tensor(), -1)


def _at_least_one_wide(matrix: Any) -> Any:
    """A batch of empty texts, padded to the longest, has no column."""
    if matrix.shape[-1]:
        return matrix
    width = ops.shape(matrix)[-1]
    column = ops.zeros((*ops.shape(matrix)[:-1], 1), matrix.dtype)
    longer = ops.concatenate([matrix, column], -1)
    return longer if matrix.shape[-1] == 0 else longer[..., : ops.maximum(width, 1)]


def _check_shape(other: Any, ids: Any) -> None:
    if other is None:
        return
    sizes = zip(other.shape, ids.shape, strict=False)
    if len(other.shape) != len(ids.shape) or any(
        None not in two and two[0] != two[1] for two in sizes
    ):
        raise ValueError(f"{_ONE_SHAPE} Received: {tuple(other.shape)} and {tuple(ids.shape)}")


def _raise_unless_made_up(error: Exception) -> None:
    """Raises, unless Keras has made the input up: dense, and perhaps of floats.

    It does so to rebuild a stored subclass of `Model`, and for a signature that it gives every
    model within an export. That signature then fails if it is ever called.
    """
    if callers.is_loading():
        return
    if is_tracing():
        from keras_bpe.engines.tracing import is_in_default_signature
        from keras_bpe.tensors.arrays import fail_unless

        if is_in_default_signature():
            fail_unless(False, str(error))
            return
    raise error


def _not_tokens(given: Any) -> TypeError:
    return TypeError(
        "Expected what a tokenizer layer gives: integer ids, (ids, mask), or a dict with "
        '"token_ids". An Input for ids needs dtype="int32", and vectors need reverse=True. '
        f"Received: {given!r:.80}"
    )
