"""Hands a Spec's tables to the kernel, and calls it. No TensorFlow is involved."""

import os
import sys
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from keras_bpe import library
from keras_bpe.engines.interface import Engine, Piece, SingleCalls, SpanUnit, Texts, Tokens
from keras_bpe.engines.native import plan
from keras_bpe.engines.native.parts import decoder_of, encoder_of, pretokenizer_of
from keras_bpe.spec.layout import Need
from keras_bpe.spec.lazy import computed_once
from keras_bpe.spec.tables import Tables

_MOST_THREADS = 1024


class NativeEngine(Engine):
    """Raises `ImportError` where the kernel is not built.

    Attributes:
        encoder, decoder: The kernel's objects, which the TensorFlow ops share.
    """

    name = "native"

    def __init__(self, tables: Tables) -> None:
        super().__init__(tables)
        self.spec = tables.spec
        self._kernel = library.kernel()

    def encode(
        self,
        texts: Texts,
        allowed: np.ndarray,
        spans: SpanUnit | None = None,
        threads: int | None = None,
        need: Need | None = None,
    ) -> Tokens:
        unit = spans and self._kernel.SpanUnit[spans]
        threads = min(threads or usable_cores(), _MOST_THREADS)
        return Tokens(*self.encoder.encode(tuple(texts), allowed, unit, threads, need))

    def single_calls(
        self, allowed: np.ndarray, need: Need | None, refused: list[int]
    ) -> SingleCalls:
        return SingleCalls(*self.encoder.single_calls(allowed, need, refused, usable_cores))

    def pieces(self, texts: Texts, allowed: np.ndarray) -> list[list[Piece]]:
        rows = self.encoder.encode_by_piece(self._pretokenizer, tuple(texts), allowed)
        return [list(map(Piece._make, row)) for row in rows]

    def count_pieces(self, batches: Iterable[Texts], allowed: np.ndarray) -> Counter[bytes]:
        counts: Counter[bytes] = Counter()
        self._pretokenizer.count(batches, allowed, usable_cores(), counts)
        return counts

    def decode(self, ids: list[int] | np.ndarray, skips_special: bool, replaces: bool) -> Any:
        return self.decoder.decode(ids, skips_special, replaces)

    @computed_once
    def _plan(self) -> plan.Plan:
        return plan.exact_plan(self.spec)

    @computed_once
    def _pretokenizer(self) -> Any:
        return pretokenizer_of(self._tables, self._plan)

    @computed_once
    def encoder(self) -> Any:
        return encoder_of(self._tables, plan.with_shortcuts(self._plan, self.spec.model))

    @computed_once
    def decoder(self) -> Any:
        return decoder_of(self._tables)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
