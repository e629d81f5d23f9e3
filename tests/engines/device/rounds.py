"""Counts the merge rounds, which the layer does not show."""

from keras import ops, tree


def encode_with_rounds(layer, texts):
    arguments = layer._engine.vectors, layer._engine.allowed_mask(None), *layer.to_bytes(texts)
    result = layer._engine.encode(*tree.map_structure(ops.convert_to_tensor, arguments))
    ids, masks, _, rounds = map(ops.convert_to_numpy, result)
    return [row[mask].tolist() for row, mask in zip(ids, masks, strict=True)], rounds
