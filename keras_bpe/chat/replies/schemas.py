"""Tells `7` from `"7"` by a tool's schema, where a template writes both alike."""

from collections.abc import Sequence
from typing import Any

from keras_bpe.chat.replies import values

_TYPES = {
    type(None): {"null"},
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"number", "integer"},
    str: {"string"},
    list: {"array"},
    dict: {"object"},
}


class Ambiguous(ValueError):
    """Only the caller can say what is meant."""


def typed(written: str, name: str, key: str, tools: Sequence[dict[str, Any]] | None) -> Any:
    """The argument `key` of the tool `name`. Raises a ValueError if it cannot be of its type."""
    parameters = _member(function_named(name, tools or ()), "parameters")
    declared = _types_in(_member(_member(parameters, "properties"), key), parameters)
    try:
        value, end = values.literal(written.strip(), 0)
        if end < len(written.strip()) or isinstance(value, str):  # A string has no quotes here.
            raise ValueError
    except ValueError:
        if declared and "string" not in declared:
            raise
        return written
    if tools is None:
        raise Ambiguous(
            f"This model writes text and other values alike, so the argument {key!r:.60} of "
            f"{name!r:.60} could be {value!r:.60} or {written!r:.60}. Pass tools, whose schemas "
            "decide."
        )
    return written if "string" in declared and declared.isdisjoint(_TYPES[type(value)]) else value


def function_named(name: str, tools: Sequence[dict[str, Any]]) -> dict[str, Any]:
    functions = (_member(tool, "function") for tool in tools)
    return next((function for function in functions if function.get("name") == name), {})


def _types_in(schema: dict[str, Any], root: dict[str, Any]) -> set[str]:
    if isinstance(reference := schema.get("$ref"), str):  # As in "#/$defs/Unit".
        schema, root = root, {}
        for step in reference.split("/")[1:]:
            schema = _member(schema, step)
    types = {kind.lower() for kind in _listed(schema.get("type")) if isinstance(kind, str)}
    types = {"string" if kind == "str" else kind for kind in types}
    for option in _listed(schema.get("enum")) + _listed(schema.get("const")):
        types |= _TYPES.get(type(option), set())
    for option in (one for key in ("anyOf", "oneOf", "allOf") for one in _listed(schema.get(key))):
        types |= _types_in(option, root) if isinstance(option, dict) else set()
    return types | {"null"} if types and schema.get("nullable") else types


def _member(schema: dict[str, Any], key: str) -> dict[str, Any]:
    return member if isinstance(member := schema.get(key), dict) else {}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
