"""Writes a Keras model as a SavedModel, with its tokenizer inside or in front of it."""

from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_bpe.engines.choice import EngineName, traced_on
from keras_bpe.layers.byte_pair_tokenizer import BytePairTokenizer
from keras_bpe.pipelines import on_ids, warmup
from keras_bpe.pipelines.rebuilding import on_tensorflow

_TOLERANCE = 0.05  # Of the largest value. It allows for half precision on an accelerator.


def save_model(
    model: keras.Model, tokenizer: BytePairTokenizer | None, folder: Path, engine: EngineName
) -> None:
    """With a `tokenizer`, the model is one that takes its ids."""
    backend = keras.backend.backend()
    if tokenizer is not None:
        tokenizer = on_ids.tokenizer_for(model, tokenizer)
        on_ids.sample_predictions(model, tokenizer)  # It names what does not fit.
    if backend == "tensorflow" or (backend == "jax" and tokenizer is None):
        _write(model, tokenizer, folder, engine)
    else:
        expected = None if tokenizer is None else _steady_predictions(model, tokenizer)
        on_tensorflow(
            partial(_write_rebuilt, tokenizer, expected, folder.absolute(), engine), model
        )


def _write(
    model: keras.Model, tokenizer: BytePairTokenizer | None, folder: Path, engine: EngineName
) -> Any:
    with traced_on(engine):
        if tokenizer is None:
            model.export(str(folder), verbose=False)
        else:
            archive = keras.export.ExportArchive()
            tokenizer.build()
            archive.track(tokenizer)
            archive.track(model)
            text = warmup.text_spec(tokenizer, "text")
            archive.add_endpoint(
                "serve", lambda text: model(_as_in_training(tokenizer(text))), [text]
            )
            archive.write_out(str(folder), verbose=False)
    saved = tf.saved_model.load(str(folder))  # Only the export knows what its inputs are called.
    endpoints = {
        name: warmup.Endpoint(function, list(function.structured_input_signature[1].values()))
        for name, function in saved.signatures.items()
    }
    layers = (part for part in on_ids.parts_of(model) if isinstance(part, BytePairTokenizer))
    warmup.write_requests(folder, endpoints, next(layers, tokenizer))
    return saved


def _as_in_training(tokens: Any) -> Any:
    """Ids that come through an input pipeline have lost the mask that they carried."""
    return tf.nest.map_structure(tf.identity, tokens)


def _write_rebuilt(
    tokenizer: BytePairTokenizer | None,
    expected: list[np.ndarray | None] | None,
    folder: Path,
    engine: EngineName,
    model: keras.Model,
) -> None:
    saved = _write(model, tokenizer, folder, engine)
    if tokenizer is None or expected is None:
        return
    served = keras.tree.flatten(saved.serve(tf.constant(on_ids.sample_for(tokenizer))))
    for found, right in zip(served, expected, strict=True):
        if right is not None and not np.allclose(
            tf.cast(found, tf.float32), right, atol=_TOLERANCE * np.abs(right).max(initial=0)
        ):
            raise ValueError(
                "The rebuilt model predicts other values. See that each layer's get_config holds "
                "all that its result depends on."
            )


def _steady_predictions(model: keras.Model, tokenizer: BytePairTokenizer) -> list[Any]:
    """Each output for a sample, or `None` for one that is random or that rounding could flip."""

    def floats(output: Any) -> np.ndarray | None:
        is_plain = keras.backend.is_float_dtype(output.dtype) and not hasattr(output, "row_splits")
        return keras.ops.convert_to_numpy(keras.ops.cast(output, "float32")) if is_plain else None

    first, second = (
        map(floats, keras.tree.flatten(on_ids.sample_predictions(model, tokenizer))) for _ in "12"
    )
    return [
        None if one is None or other is None or not np.allclose(one, other, rtol=1e-3) else one
        for one, other in zip(first, second, strict=True)
    ]
