"""Turns pieces into the tokens that new merges start from."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from keras_bpe.engines.choice import Engines
from keras_bpe.spec.alphabet import BYTE_LETTERS
from keras_bpe.spec.description import Spec
from keras_bpe.spec.ragged import Ragged


class StartEncoder:
    """Gives the ids that pieces have before any new merge."""

    def __init__(self, start: Spec) -> None:
        self._start = start
        self._engines = Engines(for_pieces(start))

    def __call__(self, pieces: Collection[bytes]) -> Ragged:
        model = self._start.model
        byte_ids = [model.ids.get(letter) for letter in BYTE_LETTERS]
        only_bytes = not (len(model.merges.rank) or model.ignore_merges or None in byte_ids)
        if pieces and not (model.byte_level and only_bytes):
            none_allowed = np.zeros(len(self._start.added_tokens), bool)
            return Ragged(*self._engines.direct().encode(list(pieces), none_allowed)[:2])
        data = np.frombuffer(b"".join(pieces), np.uint8)
        lengths = np.fromiter(map(len, pieces), np.int64, len(pieces))
        return Ragged.from_lengths(np.array([id or 0 for id in byte_ids], np.int32)[data], lengths)


def for_pieces(spec: Spec) -> Spec:
    """For text that has been normalized and split already."""
    return replace(spec, normalizers=(), pre_tokenizers=())
