"""Runs DeviceTokenizer on the backend of this process, compiled by XLA where it can be."""

import keras
import pytest

from keras_bpe import DeviceTokenizer
from tests.support.pairs import assert_rows_equal, reference_ids
from tests.support.variants import mostly_slow

BACKEND = keras.backend.backend()
COMPILES = BACKEND in ("tensorflow", "jax")

# XLA takes seconds for each tokenizer, so by default the many made-up ones run on NumPy alone.
quick_on_numpy = [] if BACKEND == "numpy" else [pytest.mark.slow]


def variants(*values):
    """All of them, or under XLA every third."""
    return values[:: 3 if COMPILES else 1]


def seeds(count, quick):
    return mostly_slow(range(count) if BACKEND == "numpy" else [1], range(quick))


def compiled(tokenizer, max_bytes, sequence_length=None, **options):
    """By default the rows have room for any ids."""
    layer = DeviceTokenizer(tokenizer, max_bytes, sequence_length or 4 * max_bytes, **options)
    if BACKEND == "tensorflow":
        import tensorflow as tf

        # Here `allowed_special` is a tensor, so one program serves all its values, as on JAX.
        engine_of(layer).encode = tf.function(engine_of(layer).encode, jit_compile=True)
    return layer


def outputs(layer, texts, allowed_special=None):
    result = layer(layer.to_bytes(texts, allowed_special), allowed_special=allowed_special)
    return {name: keras.ops.convert_to_numpy(rows) for name, rows in result.items()}


def unpadded(result):
    rows = zip(result["token_ids"], result["padding_mask"], strict=True)
    return [ids[mask].tolist() for ids, mask in rows]


def encode(layer, texts, allowed_special=None):
    """The ids of texts that fit. Batches have one size, so that they share a program."""
    size = max(1, 2**15 // layer.max_bytes)
    rows = []
    for start in range(0, len(texts), size):
        batch = texts[start : start + size]
        result = outputs(layer, batch + [""] * (size - len(batch)) * COMPILES, allowed_special)
        assert not result["truncated"].any()
        rows += unpadded(result)[: len(batch)]
    return rows


def assert_same_ids(layer, reference, texts, allowed_special="all"):
    expected = reference_ids(reference, texts, allowed_special)
    assert_rows_equal(texts, encode(layer, texts, allowed_special), expected)


def engine_of(layer):
    return layer._engine  # noqa: SLF001
