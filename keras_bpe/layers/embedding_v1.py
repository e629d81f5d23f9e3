"""Opens the `TokenEmbedding`s that release 0.2 stored, so that they keep their ways."""

from collections.abc import Callable, Mapping
from typing import Any

import keras


def rule_fields(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Such a layer padded ragged ids on its model's side, and took all dense ids for its own."""
    later = {"closing_pads": None, "sequence_length": None, "width": None, "trusts_others": True}
    return {**stored, **later, "ragged_side": stored["side"]}


class InnerEmbedding(keras.layers.Layer):
    """Stands where 0.2 had a layer that held the matrix, so that Keras hands it those weights.

    Attributes:
        is_awaited: Whether the file has nothing in the owner's own place.
    """

    def __init__(self, owner: keras.layers.Embedding, load: Callable[[Any], None]) -> None:
        super().__init__(name="embedding")
        self.is_awaited = False
        self._load = lambda store: _load_matrix(owner, load, store)

    def load_own_variables(self, store: Any) -> None:
        if self.is_awaited:
            self._load(store)


def _load_matrix(owner: keras.layers.Embedding, load: Callable[[Any], None], store: Any) -> None:
    if len(store.keys()) > 1 and owner.quantization_mode is None:  # The config did not say so.
        owner.quantize("int8" if len(store.keys()) == 2 else "int4")
    load(store)  # It raises if the weights are not here either.
