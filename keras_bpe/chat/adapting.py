"""Gives a message the shape that one template expects. Templates disagree on nearly every field."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from keras_bpe.chat.messages import Message, Parts
from keras_bpe.documents.text import as_json


class Capabilities(NamedTuple):
    """What a template can write.

    Attributes:
        roles_with_parts: The roles whose content may be a list of parts.
        roles_with_text: Those whose content may be a string.
        writes_json_results: Whether a tool's result may be an object or a list.
        arguments: The type in which it writes a call's arguments, if it does: `dict` or `str`.
        no_content: How it wants the content of a message that has only calls: `""`, `None`, or
            no such key.
        needs_reasoning: Whether each reply must have that key, if only with `""`.
        writes_reasoning: Whether it reads that key.
        takes_no_id, takes_any_id: Whether a call may lack an id, and have one of any length.
    """

    roles_with_parts: frozenset[str]
    roles_with_text: frozenset[str]
    writes_json_results: bool
    arguments: type | None
    no_content: Mapping[str, Any]
    needs_reasoning: bool = False
    writes_reasoning: bool = False
    takes_no_id: bool = True
    takes_any_id: bool = True

    def takes_id(self, id: Any) -> bool:
        return self.takes_no_id if id is None else self.takes_any_id or len(str(id)) == 9

    def adapted(self, message: Message) -> Message:
        role, content = message["role"], message["content"]
        if role == "developer" and role not in self.roles_with_text | self.roles_with_parts:
            return self.adapted(message | {"role": "system"})
        if self.needs_reasoning and role == "assistant":
            message = {"reasoning_content": ""} | message
        if len(message) == 2 and type(content) is str and role in self.roles_with_text:
            return message
        adapted = message | {"content": self._content(content, role)}
        if "reasoning_content" in message:
            adapted["thinking"] = message["reasoning_content"]
        if calls := message.get("tool_calls"):
            if not content:
                del adapted["content"]
                adapted |= self.no_content
            if self.arguments is str:
                adapted["tool_calls"] = list(map(_with_text_arguments, calls))
        return adapted

    def _content(self, content: Any, role: str) -> Any:
        if not isinstance(content, str | Parts):
            if self.writes_json_results:
                return content
            content = as_json(content)  # Or else the template could take it for parts.
        parts = [content] if isinstance(content, str) else content
        is_text_enough = isinstance(content, str) and role in self.roles_with_text
        if is_text_enough or role not in self.roles_with_parts:
            return "".join(parts)
        return [{"type": "text", "text": part} for part in parts]


def _with_text_arguments(call: dict[str, Any]) -> dict[str, Any]:
    function = call["function"]
    return call | {"function": function | {"arguments": as_json(function["arguments"])}}
