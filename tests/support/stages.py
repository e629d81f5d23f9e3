"""Runs single steps on an engine, without merging."""

from functools import lru_cache

import tensorflow as tf

from keras_bpe.engines.choice import Engines
from keras_bpe.engines.plain import PlainEngine
from keras_bpe.spec.alphabet import BYTE_LETTERS
from keras_bpe.spec.description import Spec
from keras_bpe.spec.model import Model
from tests.support import engines

_BYTES = Model.from_pairs({letter: byte for byte, letter in enumerate(BYTE_LETTERS)}, [])


def pieces(engine, texts, *pre_tokenizers, normalizers=()):
    """The pieces of each text, as bytes. `engine` may also be "plain"."""
    made = _engines(normalizers, pre_tokenizers)
    allowed = made.tables.allowed_mask(None)
    with engines.only(engine):
        if engine == "graph":
            splits, flat, _ = made.graph.pieces(tf.constant(texts, tf.string), allowed)
            return tf.RaggedTensor.from_row_splits(flat, splits).to_list()
        runner = PlainEngine(made.tables) if engine == "plain" else made.direct(engine)
        return [[piece.text for piece in row] for row in runner.pieces(texts, allowed)]


def normalized(engine, texts, *normalizers):
    return list(map(b"".join, pieces(engine, texts, normalizers=normalizers)))


@lru_cache(maxsize=16)  # Each holds a cache of the kernel's.
def _engines(normalizers, pre_tokenizers):
    return Engines(Spec(_BYTES, normalizers=normalizers, pre_tokenizers=pre_tokenizers))
