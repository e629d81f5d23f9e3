"""Turns pieces into the tokens that new merges start from."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from keras_bpe.documents.batches import batches
from keras_bpe.spec.alphabet import BYTE_LETTERS, Runs
from keras_bpe.spec.description import Spec
from keras_bpe.spec.tables import Tables

if TYPE_CHECKING:
    from keras_bpe.engines.graph.engine import GraphEngine


class StartEncoder:
    """Gives the ids that pieces have before any new merge."""

    def __init__(self, start: Spec) -> None:
        self._start = start

    def __call__(self, pieces: Collection[bytes]) -> Runs:
        model = self._start.model
        byte_ids = [model.ids.get(letter) for letter in BYTE_LETTERS]
        only_bytes = not (len(model.merges.rank) or model.ignore_merges or None in byte_ids)
        if pieces and not only_bytes:
            return self._by_engine(pieces)
        data = np.frombuffer(b"".join(pieces), np.uint8)
        lengths = np.fromiter(map(len, pieces), np.int64, len(pieces))
        return Runs.from_lengths(np.array([id or 0 for id in byte_ids], np.int32)[data], lengths)

    def _by_engine(self, pieces: Collection[bytes]) -> Runs:
        import tensorflow as tf

        none_allowed = np.zeros(len(self._start.added_tokens), bool)
        parts = [self._engine.encode(tf.constant(batch), none_allowed) for batch in batches(pieces)]
        lengths = np.concatenate([np.diff(splits) for splits, _ in parts])
        return Runs.from_lengths(np.concatenate([ids for _, ids in parts]), lengths)

    @cached_property
    def _engine(self) -> "GraphEngine":
        from keras_bpe.engines.graph.engine import GraphEngine

        return GraphEngine(Tables(replace(self._start, normalizers=(), pre_tokenizers=())))
