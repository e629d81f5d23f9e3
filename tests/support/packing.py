"""Packed rows by their definition, and a small tokenizer to pack with."""

import json
from collections.abc import Sequence
from functools import cache

import fsspec

from tests.support import pairs

_KINDS = "jsonl", "json", "csv", "tsv", "parquet", "arrow"
START, END = 259, 260
DOCUMENTS = ["the hat", "", "a<end>b<start>", "é\r\n.EOF\r\n", "the " * 20, "t"]


@cache
def small():
    """Our layer, and the reference."""
    merges = [("t", "h"), ("th", "e"), ("Ġ", "the")]
    specials = [pairs.added(token, "special") for token in ("<start>", "<end>")]
    layer, reference = pairs.made_up(merges, added_tokens=specials)
    # It pads with id 0, as the stored samples of shards do.
    roles = {"start_token": "<start>", "end_token": "<end>"}
    return layer.replace(**roles, pad_with_end_token=False), reference


def save_small_model():
    """As the folder "model", from which it pads with id 0 too."""
    layer = small()[0]
    layer.replace(pad_token=layer.id_to_token(0)).save_pretrained("model")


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


def as_lists(rows):
    return [
        ({name: values.tolist() for name, values in x.items()}, labels.tolist(), weights.tolist())
        for x, labels, weights in (rows if isinstance(rows, Sequence) else rows.as_numpy_iterator())
    ]


def contents(folder):
    filesystem, path = fsspec.url_to_fs(str(folder))
    filesystem.invalidate_cache()
    names = filesystem.ls(path, detail=False)
    return {name.rpartition("/")[2]: filesystem.cat_file(name) for name in names}


def shard_contents(folder):
    return {name: data for name, data in contents(folder).items() if name.startswith("shard-")}


def save_as(path, texts):
    """Writes the texts as records, in the format and compression that the name says."""
    import pandas as pd

    table = pd.DataFrame({"id": range(len(texts)), "text": pd.Series(texts, dtype="string")})
    with fsspec.open(str(path), "wb", compression="infer") as file:
        match next(kind for kind in _KINDS if f".{kind}" in str(path)):
            case "jsonl":
                file.writelines(json.dumps({"text": text}).encode() + b"\n" for text in texts)
            case "json":
                file.write(table.to_json(orient="records", indent=1, force_ascii=False).encode())
            case "csv" | "tsv" as kind:
                separator = "," if kind == "csv" else "\t"
                file.write(table.to_csv(index=False, sep=separator, lineterminator="\r\n").encode())
            case "parquet":
                table.to_parquet(file, row_group_size=2)
            case "arrow":
                table.to_feather(file)
    return path
