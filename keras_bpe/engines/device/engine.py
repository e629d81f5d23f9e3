"""The way of a batch of bytes through the device engine."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import keras
import numpy as np

from keras_bpe.engines.device import utf8
from keras_bpe.engines.device.arrays import Tensor
from keras_bpe.engines.device.characters import Characters, tabulate
from keras_bpe.engines.device.host import HostSteps
from keras_bpe.engines.device.merge import Merger
from keras_bpe.engines.device.normalize import normalize, replaced_by
from keras_bpe.engines.device.placeholders import TokenFinder
from keras_bpe.engines.device.rows import lay_out
from keras_bpe.engines.device.split import pre_tokenize, sets_of
from keras_bpe.engines.device.symbols import Symbols
from keras_bpe.engines.device.text import Text
from keras_bpe.spec.layout import Layout
from keras_bpe.spec.tables import Tables


class Encoded(NamedTuple):
    token_ids: Tensor
    padding_mask: Tensor
    truncated: Tensor
    merge_rounds: Tensor


class DeviceEngine:
    """Holds no tensor. The tables are arguments, so no compiled program has them as constants.

    Attributes:
        host_steps: What must be done to a row's bytes beforehand.
        vectors: All the tables, as int32 NumPy vectors.
        encode: Takes `vectors` as tensors, what `allowed_mask` gave, the bytes and the lengths.
    """

    def __init__(self, tables: Tables, layout: Layout) -> None:
        self._spec, self._layout = tables.spec, layout
        self._allowed_mask = tables.allowed_mask
        sets = [charset for step in self._spec.pre_tokenizers for charset in sets_of(step)]
        self.host_steps = HostSteps(self._spec, layout.truncation_side)
        self._normalizers = self._spec.normalizers[len(self.host_steps.steps) :]
        sets += [charset for step in self._normalizers for charset in replaced_by(step)]
        self._find_raw = TokenFinder(self._spec, False, bracketed=bool(self.host_steps.steps))
        self._find_normalized = TokenFinder(self._spec, True)
        self._symbols = Symbols(tables)
        self._sets, classes = tabulate([*self._find_raw.sets, *self._find_normalized.sets, *sets])
        stages = self._find_raw, self._find_normalized, self._symbols
        self._tables = (classes, *(stage.tables for stage in stages), Merger.of(tables))
        self.vectors: list[np.ndarray] = keras.tree.flatten(self._tables)
        self.encode = _traced_once(self._encode)

    def allowed_mask(self, allowed: frozenset[str] | None) -> np.ndarray:
        """Which added tokens may match, given the special ones that may, or `None` for all."""
        return np.append(self._allowed_mask(allowed), 0).astype(np.int32)

    def _encode(
        self, vectors: Sequence[Tensor], allowed: Tensor, data: Tensor, lengths: Tensor
    ) -> Encoded:
        classes, raw, normalized, symbols, merger = keras.tree.pack_sequence_as(
            self._tables, vectors
        )
        read = partial(Characters, sets=self._sets, table=classes)
        text = Text.from_points(utf8.decode(data, lengths, self._layout.truncation_side))
        text = self._find_raw(raw, text, allowed, read)
        for normalizer in self._normalizers:
            text = normalize(text, read(text), normalizer, self._spec.model)
        text = self._find_normalized(normalized, text, allowed, read)
        for pre_tokenizer in self._spec.pre_tokenizers:
            text = pre_tokenize(text, read, pre_tokenizer, self._spec.model)
        ids, rounds = merger.merge(*self._symbols(symbols, text))
        rows, mask, too_many = lay_out(ids, self._layout)
        return Encoded(rows, mask, too_many | (lengths > data.shape[1]), rounds)


def _traced_once(function: Callable[..., Encoded]) -> Any:
    """Without this, each eager call on JAX compiles every loop again."""
    if keras.backend.backend() == "jax":
        import jax

        return jax.jit(function)
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        return tf.function(function, autograph=False)
    return function
