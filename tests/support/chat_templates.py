"""trl's collection of real chat templates, each with a small tokenizer that has its markers."""

import json
import re
from functools import cache

from tests.support import pairs
from tests.support.downloads import wheel

_MARKER = re.compile(r"<\|\"\|>|</?[|｜]?[\w▁｜|]{1,40}>|\[/?[A-Z_]{3,30}\]|｜DSML｜")
_MERGES = (("Ċ", "Ċ"), ("Ġ", "t"), ("h", "e"), ("Ġt", "he"), ("Ġ", "R"), (".", "Ċ"), (":", "Ġ"))
_PARAMETERS = {
    "type": "object",
    "properties": {"city": {"type": "string", "description": "Where"}},
    "required": ["city"],
}
TOOLS = [
    {
        "type": "function",
        "function": {"name": "weather", "description": "The forecast", "parameters": _PARAMETERS},
    }
]


@cache
def templates():
    folder = wheel("trl", "1.20.0") / "trl" / "chat_templates"
    return {path.stem: path.read_text("utf-8") for path in sorted(folder.glob("*.jinja"))}


def message(role, content, **more):
    return {"role": role, "content": content, **more}


def call(arguments, name="weather", **more):
    function = {"name": name, "arguments": arguments}
    calls = [{"id": "abcdefghi", "type": "function", "function": function}]
    return message("assistant", "", tool_calls=calls, **more)


def conversations(arguments=None):
    """With and without a system message, reasoning and tools. Each text says whose it is."""
    system, ask, again = (
        message("system", "Rules"),
        message("user", "Ask é"),
        message("user", " Ask\n"),
    )
    reply, last = message("assistant", "Reply the one."), message("assistant", "\nReply 2 ")
    thought = message("assistant", "Reply", reasoning_content="Thought")
    result = message("tool", "Result", tool_call_id="abcdefghi", name="weather")
    calling = call(arguments or {"city": "Called"}, reasoning_content="Thought")
    plain = [[ask], [ask, reply], [system, ask, reply, again, last], [ask, thought, again, thought]]
    with_tools = [[ask, calling], [system, ask, calling, result, reply, again, last]]
    return [
        *({"messages": messages} for messages in plain),
        *({"messages": messages, "tools": TOOLS} for messages in [[system, ask], *with_tools]),
    ]


def tokenizers_for(source):
    """Ours and transformers'. Whatever looks like a marker in the template's output is a token."""
    import transformers

    def both(markers):
        kinds = ([] if "think" in marker or "tool" in marker else ["special"] for marker in markers)
        added = [pairs.added(marker, *flags) for marker, flags in zip(markers, kinds, strict=True)]
        layer, reference = pairs.made_up(_MERGES, added_tokens=added)
        named = {"bos_token": "<s>", "eos_token": "</s>"}
        return (
            layer.core.replace(chat_template=source, start_token="<s>", end_token="</s>"),
            transformers.PreTrainedTokenizerFast(
                tokenizer_object=reference, chat_template=source, **named
            ),
        )

    # Qwen3 Coder makes `<required>` of a key in the tools, so that is no marker of its own.
    _, bare = both(["<s>", "</s>"])
    records = [*conversations(), *conversations(json.dumps({"city": "Called"}))]
    texts = [applied(bare, record, True, tokenize=False) or "" for record in records]
    found = [marker for marker in _MARKER.findall("".join(texts)) if "required" not in marker]
    return both(list(dict.fromkeys(["<s>", "</s>", *found])))


def applied(reference, record, prompted=False, **options):
    """What `apply_chat_template` gives, or `None` if it rejects the conversation."""
    try:
        return reference.apply_chat_template(
            record["messages"], tools=record.get("tools"), add_generation_prompt=prompted, **options
        )
    except Exception:
        return None
