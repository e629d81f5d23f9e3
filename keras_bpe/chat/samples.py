"""The made-up conversations from which all that is known of a template is learned.

Each text in them is a word that starts with `Probe`, and so can be found in what was written.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

from keras_bpe.chat.messages import SPACES, Message, PlainMessage

# These are long enough for `passages.py` to find them in one rendering.
QUESTION, RESULT, THOUGHT, ANSWER = (f"Probe{initial * 11}" for initial in "qrta")
NAMES, KEYS = ("probe_f", "probe_g"), ("probe_a", "probe_b")
IDS = ("probeidaa", "probeidbb", "earlierid")  # Mistral wants nine characters.
TEXT, NUMBER = "Probe\\Text\nEnd", 7319  # A template that escapes strings changes this text.
AWKWARD = "a \"b\" 'c',  d=\"e\", f='g')]}: \\n\\\r\n\n\n\t<h> & %s {{ i }} É 1.0 日本 😀?"
AWKWARD_ARGUMENTS: list[dict[str, Any]] = [
    {"text": AWKWARD, "padded": " \n x \n", "empty": "", "digits": "7", "count": 7},
    {"ratio": -1.5, "flag": True, "nested": {"k": [AWKWARD, 1, False, {}], "none": []}},
    {"nothing": None, "list": [None, "7"]},
]
_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array"}
_TYPED = {
    key: {"type": _JSON_TYPES.get(type(value), "object"), "description": "Text"}
    for arguments in AWKWARD_ARGUMENTS
    for key, value in arguments.items()
}


def _tools(properties: dict[str, Any]) -> list[dict[str, Any]]:
    schema = {"type": "object", "properties": properties, "required": []}
    functions = ({"name": name, "description": "Text", "parameters": schema} for name in NAMES)
    return [{"type": "function", "function": function} for function in functions]


TOOLS, TYPED_TOOLS = _tools({"text": _TYPED["text"]}), _tools(_TYPED)  # Command R fails on these.
USER: Message = {"role": "user", "content": QUESTION}


def call(arguments: Any, name: str = NAMES[0], id: str | None = IDS[0]) -> dict[str, Any]:
    own = {"type": "function", "function": {"name": name, "arguments": arguments}}
    return {"id": id} | own if id else own


def reply(*arguments: Any, content: str = "", reasoning: str = "") -> Message:
    """It has a call for each of `arguments`."""
    more = {"reasoning_content": reasoning, "tool_calls": list(map(call, arguments, NAMES, IDS))}
    return {"role": "assistant", "content": content} | {key: more[key] for key in more if more[key]}


def result(id: str | None = IDS[0]) -> Message:
    own = {"role": "tool", "content": RESULT, "name": NAMES[0]}
    return own | {"tool_call_id": id} if id else own


def replies(*arguments: Any) -> list[Message]:
    """With and without reasoning and content."""
    texts = product(("", ANSWER), ("", THOUGHT))
    return [reply(*arguments, content=c, reasoning=r) for c, r in texts if c or arguments]


WITH_TEXT = {KEYS[0]: TEXT}
AFTER_A_TOOL = [USER, reply() | {"tool_calls": [call(WITH_TEXT, id=IDS[2])]}, result(IDS[2])]
_LAST_ARGUMENTS: list[dict[str, Any]] = [{}, WITH_TEXT, {KEYS[0]: NUMBER}]
# Together they have each part of a call before each that can follow it.
CALLS = [
    *(message for arguments in _LAST_ARGUMENTS for message in replies(arguments)),
    *(reply(arguments, WITH_TEXT) for arguments in _LAST_ARGUMENTS),
    *(reply(dict.fromkeys(KEYS, value)) for value in (TEXT, NUMBER)),
    *(reply({KEYS[0]: value}) for value in (True, None, [NUMBER], {"k": NUMBER})),
]
AWKWARD_ANSWERS = [reply(content=AWKWARD, reasoning=text) for text in ("", AWKWARD[::-1])]
AWKWARD_CALLS = [
    *map(reply, [*AWKWARD_ARGUMENTS, {}]),
    reply(*AWKWARD_ARGUMENTS[:2]),
    *(reply(AWKWARD_ARGUMENTS[0], **{key: AWKWARD[::-1]}) for key in ("content", "reasoning")),
]

# Plain conversations have only roles and contents, and are named by their roles' initials.
Plain = tuple[PlainMessage, ...]
ROLES = {"s": "system", "u": "user", "a": "assistant", "o": "narrator"}
WORD = re.compile(r"Probe\d+Word")
PADDED = "\n \t{}\t \n"  # Each way of trimming leaves something else of this.
_SHAPES = (f"{SPACES}{{}}{SPACES}", "\u200b\ufeff{}\0", "{} " + AWKWARD, "{}" + " and longer" * 500)


def plain(initials: str, shape: str = "{}") -> Plain:
    """Each content is a `WORD` of its own, put into `shape`."""
    contents = (shape.replace("{}", f"Probe{at}Word") for at in range(len(initials)))
    return tuple(map(PlainMessage, map(ROLES.__getitem__, initials), contents))


def all_plain(literals: Sequence[str]) -> Iterator[Plain]:
    """`literals` are the template's own strings: a role or content that it looks for is there."""
    short = ("".join(order) for size in range(1, 5) for order in product("sua", repeat=size))
    others = ("o", "uo", "uao", "ou", "oa", "os", "so", "oo", "uou", "uoa", "uaou", "uaoa")
    for initials in (*short, *others, "suaua", "ua" * 20, "s" + "ua" * 20 + "u"):
        yield from (plain(initials), plain(initials, PADDED))
    for initials in "u", "ua", "uau", "uaua", "su", "sua", "suau", "suaua", "uo":
        yield from (plain(initials, shape) for shape in _SHAPES)
        messages = plain(initials)
        for at, blank in product(range(len(messages)), ("", " \n")):
            yield (*messages[:at], messages[at]._replace(content=blank), *messages[at + 1 :])
    for literal in literals:
        for initials, content in ("ua", literal), ("suaua", f"{literal}x{literal}"):
            yield tuple(PlainMessage(ROLES[initial], content) for initial in initials)
    for role in ("tool", "Two Words", *filter(str.isidentifier, literals)):
        if role not in ROLES.values():
            yield (*plain("ua"), PlainMessage(role, "Text"))
