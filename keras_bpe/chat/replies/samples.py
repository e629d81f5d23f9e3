"""The made-up replies that a grammar is read from, and the awkward ones that prove it."""

from itertools import product
from typing import Any

from keras_bpe.chat.messages import Message

QUESTION, RESULT, THOUGHT, ANSWER = "ProbeQuestion", "ProbeResult", "ProbeThought", "ProbeAnswer"
NAMES, IDS, KEYS = ("probe_one", "probe_two"), ("probeidaa", "probeidbb"), ("probe_a", "probe_b")
TEXT, NUMBER = "Probe\\Text\nEnd", 7319  # A template that escapes strings changes this text.

_AWKWARD_TEXT = "a \"b\" 'c', d=\"e\", f='g')]}: \\n\\\n\t<h> & 日本 é 😀"
_AWKWARD: list[dict[str, Any]] = [
    {"text": _AWKWARD_TEXT, "padded": " \n x \n", "empty": "", "digits": "7", "count": 7},
    {"ratio": -1.5, "flag": True, "nested": {"k": [_AWKWARD_TEXT, 1, False, {}], "none": []}},
    {"nothing": None, "list": [None, "7"]},
]
_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array"}
_PROPERTIES = {
    key: {"type": _JSON_TYPES.get(type(value), "object"), "description": "Text"}
    for arguments in _AWKWARD
    for key, value in arguments.items()
}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": "Text",
            "parameters": {"type": "object", "properties": _PROPERTIES, "required": []},
        },
    }
    for name in NAMES
]


def reply(*calls: dict[str, Any], content: str = "", reasoning: str = "") -> Message:
    """Each call is given by its arguments."""
    message: Message = {"role": "assistant", "content": content}
    if reasoning:
        message["reasoning_content"] = reasoning
    if calls:
        message["tool_calls"] = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
            for id, name, arguments in zip(IDS, NAMES, calls, strict=False)
        ]
    return message


def openings(*calls: dict[str, Any]) -> list[Message]:
    """With and without reasoning and content."""
    texts = product(("", ANSWER), ("", THOUGHT))
    return [reply(*calls, content=c, reasoning=r) for c, r in texts if c or calls]


WITH_TEXT = {KEYS[0]: TEXT}
_LAST_ARGUMENTS: list[dict[str, Any]] = [{}, WITH_TEXT, {KEYS[0]: NUMBER}]

USER = {"role": "user", "content": QUESTION}
AFTER_A_TOOL = [
    USER,
    reply(WITH_TEXT),
    {"role": "tool", "content": RESULT, "tool_call_id": IDS[0], "name": NAMES[0]},
]
# Together they have each kind of slot before each kind that can follow it.
CALLS = [
    *(message for arguments in _LAST_ARGUMENTS for message in openings(arguments)),
    *(reply(arguments, WITH_TEXT) for arguments in _LAST_ARGUMENTS),
    *(reply(dict.fromkeys(KEYS, value)) for value in (TEXT, NUMBER)),
    *(reply({KEYS[0]: value}) for value in (True, None, [NUMBER], {"k": NUMBER})),
]

AWKWARD_ANSWERS = [reply(content=_AWKWARD_TEXT, reasoning=text) for text in ("", _AWKWARD_TEXT)]
AWKWARD_CALLS = [
    *map(reply, _AWKWARD),
    reply({}),
    reply(*_AWKWARD[:2]),
    reply(_AWKWARD[0], content=_AWKWARD_TEXT),
    reply(_AWKWARD[0], reasoning=_AWKWARD_TEXT),
]
