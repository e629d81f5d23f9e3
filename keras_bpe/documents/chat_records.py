"""Finds the messages in one record of a dataset, under whichever columns it keeps them."""

import json
from collections.abc import Mapping
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

from keras_bpe.documents import conversations as columns
from keras_bpe.documents.conversations import without_nulls
from keras_bpe.documents.skipping import BadRecord
from keras_bpe.documents.text import as_container

RESERVED_VARIABLES = frozenset(("messages", "add_generation_prompt"))
EXAMPLE = '{"role": "user", "content": "Hi"}'


class Contents(NamedTuple):
    """What a record holds. Each message is still as it was stored."""

    messages: list[Any]
    system: Any
    tools: list[Any] | None
    variables: dict[str, Any]


def contents_of(given: Any) -> Contents:
    """Takes a record or a list of messages, or either as JSON. A bad one raises a ValueError."""
    record = parsed(given, "It")
    if not isinstance(record, dict):
        record = {"messages": record}
    if str(label := optional(record, *columns.LABEL_KEYS)).lower() in ("false", "0"):
        raise ValueError(
            f"Its label is {label}, which marks a reply that is not to be learned. Leave such rows "
            "out, or remove the column if it means something else."
        )
    listed = [one if type(one) is dict else as_dict(one) for one in _listed(record)]
    tools = optional(record, "tools") or optional(record, "functions")
    if _is_from_a_table(listed):
        listed, tools = without_nulls(listed), without_nulls(tools)
    system = optional(record, *columns.SYSTEM_KEYS)
    return Contents(listed, system, checked_tools(tools), _variables(record))


def with_usual_keys(given: Any) -> Any:
    """A message in ShareGPT's shape gets a role and a content. Any other stays as it is."""
    if not (isinstance(given, dict) and "from" in given and given.get("role") is None):
        return given
    rest = {key: value for key, value in given.items() if key not in ("from", "value")}
    speaker, value = given["from"], given.get("value")
    if speaker == "function_call":
        calls = parsed(value, '"value"')
        return rest | {"role": "assistant", "tool_calls": calls if type(calls) is list else [calls]}
    return rest | {"role": "tool" if speaker == "observation" else speaker, "content": value}


def checked_tools(tools: Any) -> list[Any] | None:
    if (tools := parsed(tools, "tools")) is None:
        return None
    listed: list[Any] = [as_dict(tool) for tool in tools] if isinstance(tools, list) else [None]
    if not all(isinstance(tool, dict) for tool in listed):
        raise ValueError(f"tools is a list of JSON schemas. Received: {tools!r:.80}")
    return list(map(_tool, listed)) if tools else None


def _tool(given: dict[str, Any]) -> dict[str, Any]:
    """ShareGPT has bare functions. A parameter without a schema is one that a table has added."""
    is_function = given.get("type") in (None, "function")
    if is_function and "name" in given and given.get("function") is None:
        function = {key: value for key, value in given.items() if key not in ("type", "function")}
        given = {"type": "function", "function": function}
    parameters: Any = given
    for key in "function", "parameters", "properties":
        parameters = parameters.get(key) if isinstance(parameters, dict) else None
    is_from_a_table = isinstance(parameters, dict) and None in parameters.values()
    return without_nulls(given) if is_from_a_table else given


def _listed(record: dict[str, Any]) -> list[Any]:
    key = next((key for key in columns.MESSAGE_KEYS if not _is_missing(record.get(key))), None)
    if key is None:
        replies = [record[key] for key in columns.COMPLETION_KEYS if key in record]
        if not replies or record.keys().isdisjoint(columns.PROMPT_KEYS):
            raise ValueError(
                'It has no "messages", "conversations", "prompt" and "completion", or '
                f'"instruction" and "output". Its keys are {list(record)!r:.120}. '
                "In a corpus, name that of the messages or of the reply with text_key."
            )
        reply = optional(record, *columns.COMPLETION_KEYS) or replies[0]
        return _prompt(record) + _side(reply, "assistant")
    if not isinstance(listed := parsed(record[key], f'"{key}"'), list) or not listed:
        raise ValueError(f"Expected a list of messages such as {EXAMPLE}. Received: {listed!r:.80}")
    if not _is_missing(record.get("completion")):
        return _unweighted(_side(listed, "user")) + _side(record["completion"], "assistant")
    # Beside messages that end in a reply, these mostly repeat it.
    if (answer := optional(record, *columns.COMPLETION_KEYS)) and _roles(listed)[-1] == "user":
        return listed + _side(answer, "assistant")
    if optional(record, *columns.PROMPT_KEYS) and "user" not in _roles(listed):
        return _prompt(record) + listed  # Otherwise it only repeats the first question.
    return listed


def _roles(listed: list[Any]) -> list[str]:
    return list(map(columns.role_of, _side(listed, "user")))


def _prompt(record: dict[str, Any]) -> list[dict[str, Any]]:
    """The messages before a completion. Alpaca's `history` is pairs of question and reply."""
    prompt, instruction = record.get("prompt"), optional(record, "instruction")
    if "prompt" in record and "completion" in record and not (instruction and _is_missing(prompt)):
        return _unweighted(_side(prompt, "user"))
    # Beside an instruction, a prompt is mostly that one again, in some model's format.
    if instruction and not _is_missing(prompt) and str(instruction) not in str(prompt):
        raise ValueError('It has both a "prompt" and an "instruction". Join them, or remove one.')
    given = instruction or prompt, *(optional(record, key) for key in columns.INPUT_KEYS)
    texts: list[Any] = [one for one in given if not _is_missing(one)]
    pairs = parsed(optional(record, "history"), '"history"') or []
    try:
        listed = (pair if isinstance(pair, list) else [] for pair in map(as_container, pairs))
        earlier = [_side(ask, "user") + _side(reply, "assistant") for ask, reply in listed]
        question = "\n\n".join(texts) if len(texts) > 1 else next(iter(texts), None)
    except (TypeError, ValueError):
        raise ValueError('"instruction" and "input" are text, and "history" pairs of it.') from None
    return [*chain(*earlier), *_unweighted(_side(question, "user"))]


def _unweighted(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [one | {"weight": 0} for one in messages]


def _side(value: Any, role: str) -> list[dict[str, Any]]:
    """A prompt or a completion: text, or messages."""
    listed = as_container(value)
    if isinstance(value, str) and columns.is_json_list(value):
        with suppress(ValueError):
            listed = parsed(value, "It")
    messages = list(map(as_dict, listed)) if isinstance(listed, list) else []
    if messages and all(
        isinstance(one, dict) and one.keys() & {"role", "from"} for one in messages
    ):
        return messages
    return [{"role": role, "content": value}]


def _is_from_a_table(messages: list[Any]) -> bool:
    """A table gives each object the keys of all in its column, so that even users have calls."""
    return any(
        isinstance(one, dict) and one.get("tool_calls", ()) is None and one.get("role") == "user"
        for one in messages
    )


def _variables(record: dict[str, Any]) -> dict[str, Any]:
    variables = parsed(optional(record, "chat_template_kwargs"), '"chat_template_kwargs"') or {}
    if not isinstance(variables, dict) or variables.keys() & {*RESERVED_VARIABLES, "tools"}:
        raise ValueError(
            '"chat_template_kwargs" is a dict, without messages, tools or add_generation_prompt. '
            f"Received: {variables!r:.80}"
        )
    return {name: value for name, value in variables.items() if value is not None}


def optional(record: Mapping[str, Any], *keys: str) -> Any:
    """The value of the first key that has one."""
    for key in keys:
        if key in record and not _is_missing(record[key]):
            return as_container(record[key])
    return None


def _is_missing(value: Any) -> bool:
    """As a table's empty cell is, in any library."""
    return value is None or isinstance(value, float) or (isinstance(value, str) and not value)


def as_dict(value: Any) -> Any:
    """Leaves alone what is none, for its reader to name."""
    is_json = isinstance(value, str) and value.lstrip().startswith("{")
    return parsed(value, "It") if is_json else as_container(value)


def parsed(value: Any, name: str) -> Any:
    """Lists and dicts, from JSON text or from another library's containers."""
    if isinstance(value, str | bytes):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            raise BadRecord("not JSON", f"{name} is text, but not JSON: {value!r:.80}") from None
    return value if value is None or type(value) in (list, dict) else as_container(value)
