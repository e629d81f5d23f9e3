"""Counts the merge rounds, which the layer does not show."""

from keras import ops, tree

from keras_bpe.core.vocabulary import setup_of
from tests.support import device


def encode_with_rounds(layer, texts):
    arguments = (
        device.engine_of(layer).vectors,
        device.engine_of(layer).allowed_vector(setup_of(layer.core).allowed_mask()),
        *layer.to_bytes(texts),
    )
    result = device.engine_of(layer).encode(*tree.map_structure(ops.convert_to_tensor, arguments))
    ids, masks, _, rounds = map(ops.convert_to_numpy, result)
    return [row[mask].tolist() for row, mask in zip(ids, masks, strict=True)], rounds
