"""The one reading of messages: however people spell them, they come out in OpenAI's shape."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from keras_bpe.chat.pairing import in_order_of_calls
from keras_bpe.documents import chat_records
from keras_bpe.documents.chat_records import EXAMPLE, as_dict, optional, parsed
from keras_bpe.documents.conversations import usual_role
from keras_bpe.documents.text import as_container, as_json

Message = dict[str, Any]

REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")
WEIGHT_KEYS = ("weight", "train", "training", "loss")
# Jinja trims what Python calls whitespace, which is four characters more than tokenizers do.
SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))

_TEXT_PARTS = ("text", "input_text", "output_text")
_MEDIA = ("input_", "image", "audio", "video", "file")
_MEDIA_KEYS = ("url", "image_url", "path", "data", "mimeType", "source", "detail", "file_id")


class Parts(tuple[str, ...]):
    """A content that was given as a list of parts of text."""


class PlainMessage(NamedTuple):
    role: str
    content: str


class Conversation(NamedTuple):
    """Messages, and their record's own tools and variables.

    Each has its `role` as given, and a `content`: text, `Parts`, or a tool's JSON. It has
    `reasoning_content` and `tool_calls` only if they hold anything. Arguments are a dict.
    """

    messages: list[Message]
    tools: list[Any] | None = None
    variables: Mapping[str, Any] = {}


def text_of(content: Any) -> Any:
    """A content as one text, for where parts cannot be told apart."""
    if isinstance(content, Parts):
        return "".join(content)
    return as_json(content) if isinstance(content, dict | list) else content


def _is_str(value: Any) -> bool:
    return isinstance(value, str)


def read(given: Any, is_text: Callable[[Any], bool] = _is_str) -> Conversation:
    """Raises a ValueError that names the message. What `is_text` may be a role or a content."""
    listed, system, tools, variables = chat_records.contents_of(given)
    messages = []
    for index, message in enumerate(listed):
        try:
            messages.append(_message(message, is_text))
        except ValueError as error:
            raise ValueError(f"Message {index}: {error}") from None
    if any("tool_calls" in message for message in messages):
        messages = in_order_of_calls(messages, [usual_role(str(one["role"])) for one in messages])
    if system:
        first = _message({"role": "system", "content": system}, is_text)
        is_system = usual_role(str(messages[0]["role"])) == "system"
        if not is_system or messages[0]["content"] != first["content"]:
            messages.insert(0, first)
    return Conversation(messages, tools, variables)


def _message(given: Any, is_text: Callable[[Any], bool]) -> Message:
    given = chat_records.with_usual_keys(given)
    if not isinstance(given, dict) or not is_text(given.get("role")):
        raise ValueError(f"Expected a dict such as {EXAMPLE}. Received: {given!r:.80}")
    if len(given) == 2 and is_text(given.get("content")):
        return given
    message = {key: value for key, value in given.items() if value is not None}
    for key in filter(message.__contains__, WEIGHT_KEYS):
        if message[key] not in (0, 1):
            raise ValueError(f'"{key}" is 0 or 1. Received: {message[key]!r:.60}')
        message["weight"] = message.get("weight", 1) and message[key]
    reasonings = [message.pop(key) for key in REASONING_KEYS if key in message]
    if reasoning := next(filter(None, reasonings), None):
        if not isinstance(reasoning, str):
            raise ValueError(f'"reasoning_content" is text. Received: {reasoning!r:.80}')
        message["reasoning_content"] = reasoning
    older_call = [message.pop("function_call")] if "function_call" in message else []
    if calls := _calls(optional(given, "tool_calls") or older_call):
        message["tool_calls"] = calls
    else:  # Many templates take an empty list for a call.
        message.pop("tool_calls", None)
    if "content" in given and usual_role(str(given["role"])) == "tool":
        message.setdefault("content", "null")  # What a function without a result returns.
    if "content" not in message and not (calls or reasoning):
        raise ValueError(f'It has no "content", only {list(message)!r:.120}.')
    content = message.get("content", "")
    return message | {"content": content if is_text(content) else _content(content, given["role"])}


def _content(content: Any, role: Any) -> Any:
    content = as_container(content)
    if isinstance(role, str) and usual_role(role) == "tool" and not _are_parts(content):
        return content if isinstance(content, dict | list) else as_json(content)
    if not isinstance(content, list):
        raise ValueError(f'"content" is text, or a list of parts. Received: {content!r:.80}')
    return Parts(map(_part_text, content))


def _are_parts(content: Any) -> bool:
    """A tool's result may be a list of any objects, and some of those have a type too."""
    return isinstance(content, list) and bool(content) and all(map(_is_part, content))


def _is_part(part: Any) -> bool:
    if not isinstance(part, Mapping) or not isinstance(kind := part.get("type"), str):
        return False
    keys = {key for key, value in part.items() if value is not None} - {"type"}
    is_media = kind.startswith(_MEDIA) and keys <= {kind, *_MEDIA_KEYS}
    return keys == {"text"} if kind in _TEXT_PARTS else is_media


def _part_text(part: Any) -> str:
    is_text = isinstance(part, Mapping) and part.get("type") in _TEXT_PARTS
    if not isinstance(text := part.get("text") if is_text else part, str):
        raise ValueError(
            f'Only parts such as {{"type": "text", "text": "Hi"}} are supported. '
            f"Received: {part!r:.80}"
        )
    return text


def _calls(given: Any) -> list[dict[str, Any]]:
    listed = parsed(given, '"tool_calls"')
    if not isinstance(listed, list):
        raise ValueError(f'"tool_calls" is a list of dicts. Received: {given!r:.80}')
    return list(map(_call, listed))


def _call(given: Any) -> dict[str, Any]:
    call = as_dict(given)
    function = as_dict(call.get("function") or call) if isinstance(call, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise ValueError(f'A tool call has a "function" with a "name". Received: {given!r:.80}')
    arguments = parsed(optional(function, "arguments"), '"arguments"')
    if arguments not in (None, []) and not isinstance(arguments, dict):  # An empty map is [].
        raise ValueError(f'"arguments" is a JSON object. Received: {arguments!r:.80}')
    function = {"name": function["name"], "arguments": arguments or {}}
    own = {key: value for key, value in call.items() if value is not None and key not in function}
    return own | {"type": own.get("type", "function"), "function": function}
