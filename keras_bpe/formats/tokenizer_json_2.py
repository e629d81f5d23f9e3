"""Restates a tokenizer.json of version 2.0, as tokenizers 1.0 writes it, in the words of 1.0.

A key that is not known is passed on as it is, for the reader to refuse.
"""

from typing import Any

from keras_bpe.formats import components
from keras_bpe.formats.rust_regex import respelled
from keras_bpe.plumbing.json_values import choice, expect, field

Entry = dict[str, Any]


def as_version_1(content: Entry) -> Entry:
    model = field(content, "model", dict)
    splits = components.flatten(content.get("pre_tokenizer"), "pretokenizers")
    if older := [entry for entry in splits if entry["type"] in ("ByteLevel", "Metaspace")]:
        raise ValueError(f"Version 2.0 has no pre-tokenizer {older[0]['type']}. Save it again.")
    if (piece_normalizer := field(content, "piece_normalizer", dict, default=None)) is not None:
        splits.insert(0, _piece_normalizer(piece_normalizer))
    if field(model, "type", str) == "BPE" and field(model, "byte_level", bool):
        splits.append({"type": "ByteLevel", "add_prefix_space": False, "use_regex": False})
    normalizers = components.flatten(content.get("normalizer"), "normalizers")
    return _without(content, "piece_normalizer", "role_to_token") | {
        "model": _without(model, "byte_level"),
        "normalizer": {"type": "Sequence", "normalizers": list(map(_step, normalizers))},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": list(map(_step, splits))},
        "post_processor": _template(field(content, "post_processor", dict, default=None)),
    }


def _piece_normalizer(entry: Entry) -> Entry:
    match field(entry, "type", str):
        case "PrefixSpace":  # It is a Metaspace that replaces a space by itself.
            return entry | {"type": "Metaspace", **vars(components.PREFIX_SPACE)}
        case "Metaspace":
            if choice(entry, "whitespace_match", ("only_space", "any_unicode")) != "only_space":
                raise ValueError('The "whitespace_match" any_unicode is not supported.')
            restated = {"prepend_scheme": field(entry, "prepend", str), "split": False}
            return _without(entry, "prepend", "whitespace_match") | restated
    raise components.unsupported("piece normalizer", entry)


def _step(entry: Entry) -> Entry:
    defaults: dict[str, Entry] = {
        "Split": {"behavior": "Isolated", "invert": False},
        "Digits": {"individual_digits": False},
    }
    entry = defaults.get(entry["type"], {}) | entry
    if regex := field(field(entry, "pattern", dict, default={}), "Regex", dict, default=None):
        pattern = field(regex, "pattern", str)
        is_rust = choice(regex, "syntax", ("oniguruma", "fancy_regex")) == "fancy_regex"
        entry["pattern"] = {"Regex": respelled(pattern) if is_rust else pattern}
    return entry


def _template(entry: Entry | None) -> Entry | None:
    """Version 2.0 writes a run of ids in place, where 1.0 refers to it by a name."""
    if entry is None:
        return None
    choice(entry, "type", ("TemplateProcessing",))
    runs: dict[str, Entry] = {}

    def piece(given: Any) -> Entry:
        type_id = field(expect(given, "A template's piece", dict), "type_id", int, default=0)
        if "seq" in given:
            return {"Sequence": {"id": given["seq"], "type_id": type_id}}
        runs[name := str(len(runs))] = {"ids": field(given, "ids", list)}
        return {"SpecialToken": {"id": name, "type_id": type_id}}

    pieces = {key: list(map(piece, field(entry, key, list))) for key in ("single", "pair")}
    return entry | pieces | {"special_tokens": runs}


def _without(entry: Entry, *keys: str) -> Entry:
    return {key: value for key, value in entry.items() if key not in keys}
