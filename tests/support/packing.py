"""Packed rows by their definition, and a small tokenizer to pack with."""

from functools import cache

from tests.support import pairs

START, END = 259, 260
DOCUMENTS = ["the hat", "", "a<end>b<start>", "é\r\n.EOF\r\n", "the " * 20, "t"]


@cache
def small():
    """Our layer, and the reference."""
    merges = [("t", "h"), ("th", "e"), ("Ġ", "the")]
    specials = [pairs.added(token, "special") for token in ("<start>", "<end>")]
    layer, reference = pairs.made_up(merges, added_tokens=specials)
    return layer.with_special_tokens(start_token="<start>", end_token="<end>"), reference


def expected_rows(documents, length, before=(), after=(END,), drop_remainder=False):
    encoded = pairs.reference_ids(small()[1], documents, "none")
    tokens = [(id, owner) for owner, ids in enumerate(encoded) for id in (*before, *ids, *after)]
    rows = []
    for start in range(0, len(tokens) - (length - 1) * drop_remainder, length):
        window = (tokens[start : start + length + 1] + [(0, None)] * length)[: length + 1]
        ids, owners = map(list, zip(*window, strict=True))
        segments = list(dict.fromkeys(owners))
        real = [(at, owner) for at, owner in enumerate(owners[:-1]) if owner is not None]
        padding = [0] * (length - len(real))
        x = {
            "token_ids": ids[:-1],
            "padding_mask": [1] * len(real) + padding,
            "segment_ids": [segments.index(owner) + 1 for _, owner in real] + padding,
            "positions": [at - owners.index(owner) for at, owner in real] + padding,
        }
        rows.append((x, ids[1:], [owners[at + 1] == owner for at, owner in real] + padding))
    return rows


def as_lists(dataset):
    return [
        ({name: values.tolist() for name, values in x.items()}, labels.tolist(), weights.tolist())
        for x, labels, weights in dataset.as_numpy_iterator()
    ]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}
