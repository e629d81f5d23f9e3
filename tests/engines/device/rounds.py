"""Counts the merge rounds, which the layer does not show."""

from keras import ops, tree


def encode_with_rounds(layer, texts):
    arguments = (
        layer.device_engine.vectors,
        layer.device_engine.allowed_vector(layer.core.allowed_mask()),
        *layer.to_bytes(texts),
    )
    result = layer.device_engine.encode(*tree.map_structure(ops.convert_to_tensor, arguments))
    ids, masks, _, rounds = map(ops.convert_to_numpy, result)
    return [row[mask].tolist() for row, mask in zip(ids, masks, strict=True)], rounds
