"""A Spec as a small dict of strings, for Keras configs and so for .keras files and pickles.

The names of the steps and of all fields are part of this format: renaming one needs a new version.
Version 2 added the chat template. Version 3 added affixes, two steps and the preferences.
Version 4 added further preferences, and marks the configs that have the defaults of release 0.2.
Version 5 added the steps that rewrite by a table.

Shards are fingerprinted by the description and the merges. So a new field is left out where it has
its default, and what changes no ids stands beside those two.
"""

import base64
import json
import zlib
from collections.abc import Container, Mapping
from dataclasses import fields, replace
from functools import cache
from typing import Any, Literal, get_args, get_origin, get_type_hints

import numpy as np

from keras_bpe.formats.files import MAX_FILE_BYTES
from keras_bpe.plumbing.collector import collector_paused
from keras_bpe.plumbing.json_values import brief, choice, count, expect, field, parse_object, texts
from keras_bpe.spec import steps
from keras_bpe.spec.description import AddedToken, Preferences, Slot, Spec, Template
from keras_bpe.spec.model import MAX_ID, MAX_TOKEN_LENGTH, Merges, Model

VERSION = 5

_STAGES = {
    "normalizers": steps.Normalizer,
    "pre_tokenizers": steps.PreTokenizer,
    "decoders": steps.Decoder,
}
_MODEL_SETTINGS = ("byte_level", "ignore_merges", "byte_fallback", "unknown_id", "fuse_unknown")
_AFFIXES = ("continuing_subword_prefix", "end_of_word_suffix")
# Far above any real tokenizer. Each costs some hundred bytes once it is parsed.
_MOST_CONTAINERS = 2**20
_MOST_VALUES = 2**24
_SPEC_SETTINGS = ("trim_offsets", "start_id", "end_id", "pad_id", "unknown_id")


def to_config(spec: Spec) -> dict[str, Any]:
    description: dict[str, Any] = {
        "tokens": spec.model.tokens,
        "model": {name: getattr(spec.model, name) for name in _MODEL_SETTINGS},
        "settings": {name: getattr(spec, name) for name in _SPEC_SETTINGS},
        "added_tokens": list(map(_changed_fields, spec.added_tokens)),
        "template": {"single": spec.template.single, "pair": spec.template.pair},
    }
    description["model"] |= {
        name: affix for name, affix in zip(_AFFIXES, spec.model.affixes, strict=True) if affix
    }
    if spec.chat_template is not None:
        description["chat_template"] = spec.chat_template
    for stage in _STAGES:
        if (members := getattr(spec, stage)) is not None:
            description[stage] = [{"type": type(step).__name__, **vars(step)} for step in members]
    text = json.dumps(description, ensure_ascii=False, separators=(",", ":"), default=int)
    merges = np.array(spec.model.merges, "<i4")
    return {
        "version": VERSION,
        "description": _pack(text.encode()),
        "merges": _pack(merges.tobytes()),
        "preferences": json.dumps(vars(spec.preferences)),
    }


@collector_paused()
def from_config(config: Mapping[str, Any]) -> Spec:
    version = config.get("version") if isinstance(config, Mapping) else None
    if type(version) is int and version > VERSION:
        raise ValueError(
            f"This tokenizer was saved in format {version}, and this keras_bpe reads up to "
            f"format {VERSION}. Upgrade keras_bpe."
        )
    try:
        if version not in range(1, VERSION + 1):
            raise ValueError(f"It has no known version: {brief(config)}.")
        description, merges = (_unpack(config.get(key)) for key in ("description", "merges"))
        preferences = _preferences(field(dict(config), "preferences", str, default="{}"))
        return replace(_spec(_parsed(description), merges), preferences=preferences)
    except (ValueError, zlib.error) as error:
        raise ValueError(f"The saved tokenizer is damaged. Save it again. {error}") from None


def _pack(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data, level=1)).decode()


def _unpack(text: Any) -> bytes:
    if not isinstance(text, str):
        raise ValueError(f"Expected base64. Received: {brief(text)}")
    inflater = zlib.decompressobj()
    data = inflater.decompress(base64.b64decode(text), MAX_FILE_BYTES)
    if not inflater.eof:
        raise ValueError(f"A part is cut short, or unpacks to over {MAX_FILE_BYTES >> 20} MiB.")
    return data


def _parsed(description: bytes) -> dict[str, Any]:
    """A few kilobytes can unpack to a description that would take gigabytes as objects."""
    containers = description.count(b"[") + description.count(b"{")
    if containers > _MOST_CONTAINERS or description.count(b",") > _MOST_VALUES:
        raise ValueError("It has far more parts than a tokenizer can.")
    return parse_object(description)


def _preferences(text: str) -> Preferences:
    entry = parse_object(text.encode())

    def ids(key: str) -> tuple[int, ...]:
        return tuple(expect(id, "An id", int) for id in field(entry, key, list, default=[]))

    def by_name(key: str, kind: type) -> dict[str, Any]:
        members = field(entry, key, dict, default={})
        return {name: field(members, name, kind) for name in members}

    roles = by_name("other_roles", int)
    if (mask_id := field(entry, "mask_id", int, default=None)) is not None:  # In version 3.
        roles["mask_token"] = mask_id
    return Preferences(
        field(entry, "split_special_tokens", bool, default=False),
        choice(entry, "padding_side", ("", "left", "right"), default="") or "right",
        choice(entry, "truncation_side", ("left", "right"), default="right"),
        ids("end_ids"),
        roles,
        ids("marker_ids"),
        by_name("named_templates", str),
        field(entry, "model_max_length", int, default=None),
        texts(entry, "allowed_special"),
        texts(entry, "guessed_roles"),
    )


def _changed_fields(token: AddedToken) -> dict[str, Any]:
    values = ((member, getattr(token, member.name)) for member in fields(token))
    return {member.name: value for member, value in values if value != member.default}


def _spec(description: dict[str, Any], merges: bytes) -> Spec:
    model = _model(field(description, "tokens", list), merges, field(description, "model", dict))
    stages: dict[str, Any] = {"decoders": None} | {
        stage: tuple(_step(entry, kinds) for entry in field(description, stage, list))
        for stage, kinds in _STAGES.items()
        if stage != "decoders" or stage in description
    }
    added = [_build(AddedToken, entry) for entry in field(description, "added_tokens", list)]
    chat_template = field(description, "chat_template", str, default=None)
    spec = Spec(model, **stages, chat_template=chat_template).with_added_tokens(added)
    template = field(description, "template", dict)
    slots = (tuple(map(_slot, field(template, key, list))) for key in ("single", "pair"))
    settings = field(description, "settings", dict)
    return replace(spec, template=Template(*slots), **_checked(Spec, settings, _SPEC_SETTINGS))


def _model(tokens: list[Any], data: bytes, settings: dict[str, Any]) -> Model:
    """Trusts that the merges are the live ones, but not that they fit the tokens."""
    if set(map(type, tokens)) != {str} or len(tokens) > MAX_ID + 1:
        raise ValueError(f"The tokens must be 1 to {MAX_ID + 1} strings.")
    merges = Merges(*np.frombuffer(data, "<i4").astype(np.int32).reshape(4, -1))
    model = Model(tuple(tokens), merges, **_checked(Model, settings, _MODEL_SETTINGS + _AFFIXES))
    lengths = model.spellings.lengths
    if lengths.max() > MAX_TOKEN_LENGTH or len(model.ids) != np.count_nonzero(lengths):
        raise ValueError("A token is too long, or has two ids.")
    if (
        any(
            ((ids < 0) | (ids >= len(tokens))).any() or not lengths[ids].all() for ids in merges[:3]
        )
        or (lengths[merges.left] + lengths[merges.right] != lengths[merges.result]).any()
        or (np.diff(merges.rank, prepend=0) < 0).any()
    ):
        raise ValueError("The merges do not fit the tokens.")
    return model


def _step(entry: Any, kinds: Any) -> Any:
    classes = {kind.__name__: kind for kind in get_args(kinds)}
    name = choice(entry, "type", tuple(classes))
    members = {key: value for key, value in entry.items() if key != "type"}
    if name == "CharacterMap":
        return steps.CharacterMap(field(entry, "compiled", str), texts(entry, "user_pieces"))
    return _build(classes[name], members)


def _slot(entry: Any) -> Slot:
    match entry:
        case ["A" | "B" | int() as content, int() as type_id]:
            return Slot(content, type_id)
    raise ValueError(f"Expected a place in a template. Received: {brief(entry)}")


def _build(kind: type, entry: Any) -> Any:
    try:
        return kind(**_checked(kind, entry, _hints(kind)))
    except TypeError:
        raise ValueError(f"A field of {kind.__name__} is missing from {brief(entry)}.") from None


def _checked(kind: type, entry: Any, names: Container[str]) -> dict[str, Any]:
    """Returns `entry` if it holds only `names`, each of the type that the dataclass declares."""
    for name, value in expect(entry, kind.__name__, dict).items():
        if name not in names:
            raise ValueError(f"{kind.__name__} has no field {brief(name)}.")
        types, options = _allowed(kind, name)
        if options:
            choice(entry, name, options)
        else:
            expect(value, name, *types)
        if type(value) is int:
            count(entry, name)
    return entry


@cache
def _allowed(kind: type, name: str) -> tuple[tuple[type, ...], tuple[str, ...]]:
    """The types that a field can have, or else the strings that it can be."""
    hint = _hints(kind)[name]
    return ((), get_args(hint)) if get_origin(hint) is Literal else (get_args(hint) or (hint,), ())


_hints = cache(get_type_hints)
