"""Learns what a template can write by rendering a few made-up conversations."""

import json
import os
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from keras_bpe.chat.aliases import AliasedSpec
from keras_bpe.chat.messages import Capabilities
from keras_bpe.chat.sandbox import Rendered

Render = Callable[[Sequence[dict[str, Any]]], list[Rendered]]

_WORD = "ProbeWord"
_ARGUMENTS = f'{{"key":  "{_WORD}"}}'  # No serializer writes two spaces.
_RESULTS = {"image": None}, ["image", {"type": "image", "image": None}]
_ID = "abcdefghi"  # Mistral wants nine letters.
_SCHEMA = {"type": "object", "properties": {"key": {"type": "string", "description": "Text"}}}
_TOOL = {
    "type": "function",
    "function": {"name": "f", "description": "Text", "parameters": _SCHEMA},
}


class Framing(NamedTuple):
    """What a template puts around the assistant's own text.

    Attributes:
        prompt: What it adds after a user's message when the assistant is to speak.
        prompt_after_tool: Likewise after a tool's result.
        closes_turns: Whether a reply ends with a marker of its own.
        has_tags: Whether `{% generation %}` marks the replies.
        shows_turns: Whether its loops show which text belongs to which message.
    """

    prompt: str
    prompt_after_tool: str
    closes_turns: bool
    has_tags: bool
    shows_turns: bool


def probe(render: Render, aliased: AliasedSpec, given: str) -> tuple[Capabilities, Framing]:
    """Raises a ValueError if the template spells a control token in a way that has no alias.

    `given` is the caller's variables as text. A token that they spell is rightly left as text.
    """

    def attempt(*messages: dict[str, Any], prompted: bool = False) -> Rendered:
        has_calls = any("tool_calls" in message for message in messages)
        variables = {"messages": messages, "add_generation_prompt": prompted}
        (rendered,) = render([variables | ({"tools": [_TOOL]} if has_calls else {})])
        spelled = aliased.token_pattern.findall(rendered.text or "")
        if spelled := [token for token in spelled if token not in given]:
            raise ValueError(
                f"it puts {spelled[0]!r} together from parts, so that a caller's data could too. "
                "Write the token whole"
            )
        if aliased.has_debris(rendered.text or ""):
            raise ValueError("it cuts a control token apart")
        return rendered

    def writes(expected: str, *messages: dict[str, Any]) -> bool:
        return expected in (attempt(*messages).text or "")

    def prompt_after(*messages: dict[str, Any]) -> str:
        """What follows the last turn, or what the prompt adds within it."""
        prompted, plain = attempt(*messages, prompted=True), attempt(*messages)
        if not (prompted.text and prompted.turns):
            return ""
        shared = shared_length(prompted.text, plain.text or prompted.text, aliased.alias_pattern)
        return prompted.text[min(shared, prompted.turns[-1][1]) :]

    user, reply = _message("user"), _message("assistant")
    result = _message("tool") | {"tool_call_id": _ID, "name": "f"}
    calls = {dict: _call({"key": _WORD}), str: _call(_ARGUMENTS)}
    if not writes("Text", user):  # A template for images may take nothing but parts.
        for message in user, reply, result, *calls.values():
            message["content"] = [{"type": "text", "text": message["content"]}]
    expected = {dict: _WORD, str: _ARGUMENTS}
    kinds = tuple(kind for kind, call in calls.items() if writes(expected[kind], user, call))
    call = calls[kinds[0] if kinds else dict]
    bare_call = {key: value for key, value in call.items() if key != "content"}

    before = {"system": [], "user": [], "assistant": [user], "tool": [user, call]}

    def with_content(role: str, content: Any) -> str:
        own = (result if role == "tool" else _message(role)) | {"content": content}
        return attempt(*before[role], own, *([user] if role == "system" else [])).text or ""

    def takes_parts(role: str) -> bool:
        text = with_content(role, [{"type": "text", "text": "PartWord"}])
        return "PartWord" in text and not re.search(r"text\W+PartWord\W*[}\]]", text)

    capabilities = Capabilities(
        frozenset(filter(takes_parts, before)),
        frozenset(role for role in before if "PartWord" in with_content(role, "PartWord")),
        all(json.dumps(value) in with_content("tool", value) for value in _RESULTS),
        kinds or (dict, str),
        needs_content=attempt(user, bare_call).text is None,
    )
    three = attempt(user, reply, user)
    replies = [
        (three.text or "")[turn[0] : turn[1]] for turn in three.turns if turn[3] == "assistant"
    ]
    after_reply = replies[0].rpartition("Text")[2] if replies else ""
    framing = Framing(
        prompt_after(user),
        prompt_after(user, call, result),
        closes_turns=bool(aliased.alias_pattern.search(after_reply)),
        has_tags=bool(three.generated or attempt(user, reply).generated),
        shows_turns=bool(replies) or three.text is None,
    )
    return capabilities, framing


def _message(role: str) -> dict[str, Any]:
    return {"role": role, "content": "Text"}


def _call(arguments: Any) -> dict[str, Any]:
    call = {"id": _ID, "type": "function", "function": {"name": "f", "arguments": arguments}}
    return {"role": "assistant", "content": "", "tool_calls": [call]}


def shared_length(first: str, second: str, markers: re.Pattern[str]) -> int:
    """How far two texts agree, in whole markers."""
    shared = len(os.path.commonprefix([first, second]))
    return next(
        (m.start() for m in markers.finditer(first) if m.start() < shared < m.end()), shared
    )
