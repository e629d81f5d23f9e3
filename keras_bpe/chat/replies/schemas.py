"""Tells `7` from `"7"` by a tool's schema, where a template writes both alike."""

import json
from collections.abc import Mapping
from functools import reduce
from typing import Any

from keras_bpe.chat.replies import values

Tools = Mapping[str, Any]  # The schema of each one's parameters, by its name.

_TYPES = {type(None): "null", bool: "boolean", str: "string", list: "array", dict: "object"}
_TYPES |= {int: "number", float: "number"}
_SYNONYMS = {"str": "string", "integer": "number", "int": "number", "float": "number"}


class Ambiguous(ValueError):
    """Only the caller can say what is meant."""


def by_name(tools: list[Any] | None) -> Tools:
    functions = (_member(tool, "function") for tool in tools or ())
    return {str(one["name"]): _member(one, "parameters") for one in functions if "name" in one}


def typed(written: str, name: str, key: str, tools: Tools) -> Any:
    """The argument `key` of the tool `name`. Raises a ValueError if it cannot be of its type."""
    declared = _types(root := tools.get(name, {}), key, root, {})
    try:
        value, end = values.literal(written.strip(), 0)
        if end < len(written.strip()) or isinstance(value, str):  # A string has no quotes here.
            raise ValueError
    except ValueError:
        if declared and "string" not in declared:
            raise
        return written
    if not tools:
        raise Ambiguous(
            f"This model writes text and other values alike, so the argument {key!r:.60} of "
            f"{name!r:.60} could be {value!r:.60} or {written!r:.60}. Pass tools, whose schemas "
            "decide."
        )
    if declared and "string" not in declared:
        return value
    # Where both are allowed, `3.10` is text, since the number would be written `3.1`.
    is_altered = isinstance(value, int | float) and written not in (str(value), json.dumps(value))
    return written if is_altered or (declared and _TYPES[type(value)] not in declared) else value


def _types(schema: Any, key: str | None, root: Any, known: dict[Any, set[str]]) -> set[str]:
    """The types that a schema allows, or allows for its property `key`. None, if it is silent."""
    if (place := (id(schema), key)) in known or not isinstance(schema, dict):
        return known.get(place, set())
    known[place] = set()  # A schema may refer to itself.
    if key is None:
        names = (name.lower() for name in _listed(schema.get("type")) if isinstance(name, str))
        options = _listed(schema.get("enum")) + [schema[k] for k in schema.keys() & {"const"}]
        demands = [
            {_SYNONYMS.get(name, name) for name in names},
            {_TYPES[type(o)] for o in options},
        ]
    else:
        own = _member(schema, "properties").get(key, schema.get("additionalProperties"))
        demands = [_types(own, None, root, known)]
    parts = _listed(schema.get("allOf"))
    if isinstance(reference := schema.get("$ref"), str):  # As in "#/$defs/Unit".
        parts = [*parts, reduce(_member, reference.split("/")[1:], root)]
    demands += (_types(part, key, root, known) for part in parts)
    for choices in map(_listed, (schema.get("anyOf"), schema.get("oneOf"))):
        demands.append({name for one in choices for name in _types(one, key, root, known)})
    types = set.intersection(*filter(None, demands)) if any(demands) else set()
    known[place] = types | {"null"} if types and schema.get("nullable") else types
    return known[place]


def _member(schema: dict[str, Any], key: str) -> dict[str, Any]:
    return member if isinstance(member := schema.get(key), dict) else {}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
