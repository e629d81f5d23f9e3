"""Takes conversations as people store them, and gives each as a template expects it."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from keras_bpe.documents import text
from keras_bpe.documents.text import joined_parts
from keras_bpe.spec.checks import as_python

REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")
_PART_TYPES = ("text", "input_", "output_text", "image", "audio", "video", "file")
_EXAMPLE = '{"role": "user", "content": "Hi"}'


class Capabilities(NamedTuple):
    """What a template can write.

    Attributes:
        roles_with_parts: The roles whose content may be a list of parts.
        roles_with_text: Those whose content may be a string.
        writes_json_results: Whether a tool's result may be an object or a list.
        arguments: The types that the arguments of a tool call may have: `dict`, `str` or both.
        needs_content: Whether a message with tool calls must have a content too.
    """

    roles_with_parts: frozenset[str]
    roles_with_text: frozenset[str]
    writes_json_results: bool
    arguments: tuple[type, ...]
    needs_content: bool


def checked_tools(tools: Any) -> list[Any] | None:
    tools = _plain(tools, "tools")
    if tools is not None and not (
        isinstance(tools, list) and all(isinstance(t, dict) for t in tools)
    ):
        raise ValueError(f"tools is a list of JSON schemas. Received: {tools!r:.80}")
    return tools


def read(
    conversation: Any, capabilities: Capabilities
) -> tuple[list[dict[str, Any]], list[Any] | None]:
    """The messages, and the record's own tools if it has any. Raises a ValueError."""
    record, tools = _plain(conversation, "It"), None
    if isinstance(record, dict):
        if "messages" not in record:
            raise ValueError(f'It has no key "messages", only {list(record)!r:.120}.')
        record, tools = _plain(record["messages"], '"messages"'), record.get("tools")
    if not isinstance(record, list) or not record:
        raise ValueError(
            f"Expected a list of messages such as {_EXAMPLE}. Received: {record!r:.80}"
        )
    is_missing = isinstance(tools, float) or (isinstance(tools, str) and not tools)  # In a table.
    messages = [_message(message, index, capabilities) for index, message in enumerate(record)]
    return messages, None if is_missing else checked_tools(tools)


def as_json(value: Any) -> bytes:
    try:
        return text.as_json(value).encode()
    except UnicodeEncodeError:
        raise ValueError("It has a lone surrogate, which UTF-8 cannot hold.") from None


def _plain(value: Any, name: str) -> Any:
    """Lists and dicts, from JSON text or from another library's containers."""
    if isinstance(value, str | bytes):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            raise ValueError(f"{name} is text, but not JSON: {value!r:.80}") from None
    return value if type(value) in (list, dict) else text.as_container(value)


def _message(given: Any, index: int, capabilities: Capabilities) -> dict[str, Any]:
    try:
        given = given if isinstance(given, str) else _plain(given, "It")
        if not isinstance(given, dict) or not isinstance(given.get("role"), str):
            raise ValueError(f"Expected a dict such as {_EXAMPLE}. Received: {given!r:.80}")
        # As transformers does. A table gives each message the keys of all.
        message = {key: value for key, value in given.items() if value is not None}
        if message.get("weight", 1) not in (0, 1):
            raise ValueError(f'"weight" is 0 or 1. Received: {message["weight"]!r:.60}')
        if reasonings := [message[key] for key in REASONING_KEYS if key in message]:
            reasoning = next(filter(None, reasonings), reasonings[0])
            message = {"thinking": reasoning, **message, "reasoning_content": reasoning}
        # Many templates take an empty list for a call.
        if calls := _tool_calls(message.pop("tool_calls", []), capabilities):
            message["tool_calls"] = calls
        if (
            type(message.get("content")) is not str
            or message["role"] not in capabilities.roles_with_text
        ):
            message |= _content(message, capabilities)
        return message
    except ValueError as error:
        raise ValueError(f"Message {index}: {error}") from None


def _content(message: dict[str, Any], capabilities: Capabilities) -> dict[str, Any]:
    if "content" not in message:
        if message["role"] != "assistant" or not {"tool_calls", "thinking"} & message.keys():
            raise ValueError(f'It has no "content", only {list(message)!r:.120}.')
        return {"content": ""} if capabilities.needs_content else {}
    role, content = message["role"], as_python(message["content"])
    if role == "tool" and not (isinstance(content, str) or _are_parts(content)):
        if capabilities.writes_json_results and isinstance(content, Mapping | list):
            return {"content": content}
        content = text.as_json(content)  # Or else the template could take it for parts.
    if not isinstance(content, str | list | tuple):
        raise ValueError(f'"content" is text, or a list of parts. Received: {content!r:.80}')
    parts = [content] if isinstance(content, str) else content
    is_text_enough = isinstance(content, str) and role in capabilities.roles_with_text
    if is_text_enough or role not in capabilities.roles_with_parts:
        return {"content": joined_parts(parts)}
    return {"content": [{"type": "text", "text": joined_parts([part])} for part in parts]}


def _are_parts(content: Any) -> bool:
    parts = content if isinstance(content, list | tuple) and content else [None]
    types = (part.get("type") if isinstance(part, Mapping) else None for part in parts)
    return all(isinstance(kind, str) and kind.startswith(_PART_TYPES) for kind in types)


def _tool_calls(calls: Any, capabilities: Capabilities) -> list[Any]:
    calls = _plain(calls, '"tool_calls"')
    if not isinstance(calls, list) or not all(isinstance(call, Mapping) for call in calls):
        raise ValueError(f'"tool_calls" is a list of dicts. Received: {calls!r:.80}')
    return [
        {**call, "function": _with_arguments(call["function"], capabilities)}
        if isinstance(call.get("function"), Mapping)
        else _with_arguments(call, capabilities)
        for call in calls
    ]


def _with_arguments(function: Mapping[str, Any], capabilities: Capabilities) -> Mapping[str, Any]:
    arguments = function.get("arguments")
    if isinstance(arguments, str) and str not in capabilities.arguments:
        return {**function, "arguments": _plain(arguments or "{}", '"arguments"')}
    if isinstance(arguments, Mapping) and dict not in capabilities.arguments:
        return {**function, "arguments": as_json(arguments).decode()}
    return function
