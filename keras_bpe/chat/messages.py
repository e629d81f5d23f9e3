"""The one reading of conversations: however people store them, they come out in OpenAI's shape."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

from keras_bpe.chat.pairing import in_order_of_calls
from keras_bpe.documents import conversations as columns
from keras_bpe.documents.conversations import usual_role, without_nulls
from keras_bpe.documents.skipping import BadRecord
from keras_bpe.documents.text import as_container, as_json

Message = dict[str, Any]

REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")
WEIGHT_KEYS = ("weight", "train", "training", "loss")
RESERVED_VARIABLES = frozenset(("messages", "add_generation_prompt"))
# Jinja trims what Python calls whitespace, which is four characters more than tokenizers do.
SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))

_TEXT_PARTS = ("text", "input_text", "output_text")
_MEDIA = ("input_", "image", "audio", "video", "file")
_MEDIA_KEYS = ("url", "image_url", "path", "data", "mimeType", "source", "detail", "file_id")
_EXAMPLE = '{"role": "user", "content": "Hi"}'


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
    record = _parsed(given, "It")
    if not isinstance(record, dict):
        record = {"messages": record}
    if str(label := _optional(record, *columns.LABEL_KEYS)).lower() in ("false", "0"):
        raise ValueError(
            f"Its label is {label}, which marks a reply that is not to be learned. Leave such rows "
            "out, or remove the column if it means something else."
        )
    listed = [one if type(one) is dict else _as_dict(one) for one in _listed(record)]
    tools = _optional(record, "tools") or _optional(record, "functions")
    if _is_from_a_table(listed):
        listed, tools = without_nulls(listed), without_nulls(tools)
    messages = []
    for index, message in enumerate(listed):
        try:
            messages.append(_message(message, is_text))
        except ValueError as error:
            raise ValueError(f"Message {index}: {error}") from None
    if any("tool_calls" in message for message in messages):
        messages = in_order_of_calls(messages, [usual_role(str(one["role"])) for one in messages])
    if system := _optional(record, *columns.SYSTEM_KEYS):
        first = _message({"role": "system", "content": system}, is_text)
        is_system = usual_role(str(messages[0]["role"])) == "system"
        if not is_system or messages[0]["content"] != first["content"]:
            messages.insert(0, first)
    return Conversation(messages, checked_tools(tools), _variables(record))


def checked_tools(tools: Any) -> list[Any] | None:
    tools = _parsed(tools, "tools")
    listed: list[Any] = [_as_dict(tool) for tool in tools] if isinstance(tools, list) else [None]
    if tools is not None and not all(isinstance(tool, dict) for tool in listed):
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
        reply = _optional(record, *columns.COMPLETION_KEYS) or replies[0]
        return _prompt(record) + _side(reply, "assistant")
    if not isinstance(listed := _parsed(record[key], f'"{key}"'), list) or not listed:
        raise ValueError(
            f"Expected a list of messages such as {_EXAMPLE}. Received: {listed!r:.80}"
        )
    if not _is_missing(record.get("completion")):
        return _unweighted(_side(listed, "user")) + _side(record["completion"], "assistant")
    # Beside messages that end in a reply, these mostly repeat it.
    if (answer := _optional(record, *columns.COMPLETION_KEYS)) and _roles(listed)[-1] == "user":
        return listed + _side(answer, "assistant")
    if _optional(record, *columns.PROMPT_KEYS) and "user" not in _roles(listed):
        return _prompt(record) + listed  # Otherwise it only repeats the first question.
    return listed


def _roles(listed: list[Any]) -> list[str]:
    return list(map(columns.role_of, _side(listed, "user")))


def _prompt(record: dict[str, Any]) -> list[Message]:
    """The messages before a completion. Alpaca's `history` is pairs of question and reply."""
    prompt, instruction = record.get("prompt"), _optional(record, "instruction")
    if "prompt" in record and "completion" in record and not (instruction and _is_missing(prompt)):
        return _unweighted(_side(prompt, "user"))
    # Beside an instruction, a prompt is mostly that one again, in some model's format.
    if instruction and not _is_missing(prompt) and str(instruction) not in str(prompt):
        raise ValueError('It has both a "prompt" and an "instruction". Join them, or remove one.')
    given = instruction or prompt, *(_optional(record, key) for key in columns.INPUT_KEYS)
    texts: list[Any] = [one for one in given if not _is_missing(one)]
    pairs = _parsed(_optional(record, "history"), '"history"') or []
    try:
        listed = (pair if isinstance(pair, list) else [] for pair in map(as_container, pairs))
        earlier = [_side(ask, "user") + _side(reply, "assistant") for ask, reply in listed]
        question = "\n\n".join(texts) if len(texts) > 1 else next(iter(texts), None)
    except (TypeError, ValueError):
        raise ValueError('"instruction" and "input" are text, and "history" pairs of it.') from None
    return [*chain(*earlier), *_unweighted(_side(question, "user"))]


def _unweighted(messages: list[Message]) -> list[Message]:
    return [one | {"weight": 0} for one in messages]


def _side(value: Any, role: str) -> list[Message]:
    """A prompt or a completion: text, or messages."""
    listed = as_container(value)
    if isinstance(value, str) and columns.is_json_list(value):
        with suppress(ValueError):
            listed = _parsed(value, "It")
    messages = list(map(_as_dict, listed)) if isinstance(listed, list) else []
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
    variables = _parsed(_optional(record, "chat_template_kwargs"), '"chat_template_kwargs"') or {}
    if not isinstance(variables, dict) or variables.keys() & {*RESERVED_VARIABLES, "tools"}:
        raise ValueError(
            '"chat_template_kwargs" is a dict, without messages, tools or add_generation_prompt. '
            f"Received: {variables!r:.80}"
        )
    return {name: value for name, value in variables.items() if value is not None}


def _message(given: Any, is_text: Callable[[Any], bool]) -> Message:
    if isinstance(given, dict) and "from" in given and given.get("role") is None:
        given = _from_sharegpt(given)
    if not isinstance(given, dict) or not is_text(given.get("role")):
        raise ValueError(f"Expected a dict such as {_EXAMPLE}. Received: {given!r:.80}")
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
    if calls := _calls(_optional(given, "tool_calls") or older_call):
        message["tool_calls"] = calls
    else:  # Many templates take an empty list for a call.
        message.pop("tool_calls", None)
    if "content" in given and usual_role(str(given["role"])) == "tool":
        message.setdefault("content", "null")  # What a function without a result returns.
    if "content" not in message and not (calls or reasoning):
        raise ValueError(f'It has no "content", only {list(message)!r:.120}.')
    content = message.get("content", "")
    return message | {"content": content if is_text(content) else _content(content, given["role"])}


def _from_sharegpt(given: Message) -> Message:
    rest = {key: value for key, value in given.items() if key not in ("from", "value")}
    speaker, value = given["from"], given.get("value")
    if speaker == "function_call":
        calls = _parsed(value, '"value"')
        return rest | {"role": "assistant", "tool_calls": calls if type(calls) is list else [calls]}
    return rest | {"role": "tool" if speaker == "observation" else speaker, "content": value}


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
    listed = _parsed(given, '"tool_calls"')
    if not isinstance(listed, list):
        raise ValueError(f'"tool_calls" is a list of dicts. Received: {given!r:.80}')
    return list(map(_call, listed))


def _call(given: Any) -> dict[str, Any]:
    call = _as_dict(given)
    function = _as_dict(call.get("function") or call) if isinstance(call, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise ValueError(f'A tool call has a "function" with a "name". Received: {given!r:.80}')
    arguments = _parsed(_optional(function, "arguments"), '"arguments"')
    if arguments not in (None, []) and not isinstance(arguments, dict):  # An empty map is [].
        raise ValueError(f'"arguments" is a JSON object. Received: {arguments!r:.80}')
    function = {"name": function["name"], "arguments": arguments or {}}
    own = {key: value for key, value in call.items() if value is not None and key not in function}
    return own | {"type": own.get("type", "function"), "function": function}


def _optional(record: Mapping[str, Any], *keys: str) -> Any:
    """The value of the first key that has one."""
    for key in keys:
        if key in record and not _is_missing(record[key]):
            return as_container(record[key])
    return None


def _is_missing(value: Any) -> bool:
    """As a table's empty cell is, in any library."""
    return value is None or isinstance(value, float) or (isinstance(value, str) and not value)


def _as_dict(value: Any) -> Any:
    """Leaves alone what is none, for its reader to name."""
    is_json = isinstance(value, str) and value.lstrip().startswith("{")
    return _parsed(value, "It") if is_json else as_container(value)


def _parsed(value: Any, name: str) -> Any:
    """Lists and dicts, from JSON text or from another library's containers."""
    if isinstance(value, str | bytes):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            raise BadRecord("not JSON", f"{name} is text, but not JSON: {value!r:.80}") from None
    return value if type(value) in (list, dict) else as_container(value)
