"""Puts a tokenizer in front of a model that was trained on its ids."""

from collections.abc import Iterator, Mapping
from typing import Any

import keras

from keras_bpe.core.vocabulary import setup_of
from keras_bpe.layers.byte_pair_tokenizer import BytePairTokenizer
from keras_bpe.layers.padding import PaddingRule

_SAMPLE = ["Hi", "A few more words, and 12 digits. " * 8]


def tokenizer_for(model: keras.Model, layer: BytePairTokenizer) -> BytePairTokenizer:
    """The tokenizer, with the outputs that the model takes."""
    _check_is_the_models_own(model, layer)
    inputs = getattr(model, "input", None)
    if isinstance(inputs, tuple | list) and [part.dtype for part in inputs[1:]] == ["bool"]:
        layer = layer.replace(return_padding_mask=True)
    elif isinstance(inputs, Mapping):
        if others := sorted(inputs.keys() - {"token_ids", "padding_mask", *(layer.outputs or ())}):
            raise ValueError(
                f"The model takes {others[0]!r}, which the tokenizer does not give. Name it in "
                "the layer's outputs, or export a model that takes token_ids and padding_mask."
            )
        layer = layer.replace(outputs=list(inputs))
    if setup_of(layer).layout.is_dense:
        return layer
    if "padding_mask" in (layer.outputs or ()) or layer.return_padding_mask:
        return layer.replace(padding="longest", padding_side="right")  # As `padded_batch` does.
    if (backend := keras.backend.backend()) != "tensorflow":
        raise ValueError(
            f"This tokenizer gives ragged ids, which no model takes on the {backend} backend. "
            'Pass it with the options that it had in training, such as padding="longest".'
        )
    return layer


def _check_is_the_models_own(model: keras.Model, layer: BytePairTokenizer) -> None:
    if any(tensor.dtype == "string" for tensor in getattr(model, "inputs", None) or ()):
        raise ValueError("This model takes text already. Leave tokenizer out.")
    own = PaddingRule.of(setup_of(layer))
    differences = [
        part.difference_from(own) for part in parts_of(model) if isinstance(part, PaddingRule)
    ]
    if differences and all(differences):
        raise ValueError(
            f"This tokenizer's {differences[0]} for the model's TokenEmbedding. Pass the tokenizer "
            "that the model was made with."
        )


def sample_for(layer: BytePairTokenizer) -> list[Any]:
    return [[word, word] for word in _SAMPLE] if layer.is_split_into_words else _SAMPLE


def sample_predictions(model: keras.Model, layer: BytePairTokenizer) -> Any:
    tokens = layer(sample_for(layer))
    try:
        return model(keras.tree.map_structure(keras.ops.convert_to_tensor, tokens))
    except Exception as error:  # A user's layer may raise anything.
        raise ValueError(
            "The model fails on what the tokenizer gives. It must take ids, and the tokenizer must "
            f"have the options that it had in training, such as its padding. {error}"
        ) from error


def parts_of(model: keras.layers.Layer) -> Iterator[Any]:
    """The model, its layers at any depth, and their other attributes, such as activations."""
    waiting, seen = [model], set()
    while waiting:
        if id(part := waiting.pop()) in seen:
            continue
        seen.add(id(part))
        yield part
        if isinstance(part, keras.Operation):
            waiting += vars(part).values()
        elif isinstance(part, Mapping | list | tuple):
            waiting += part.values() if isinstance(part, Mapping) else part
