"""The real chat templates of trl and llama.cpp, each with a small tokenizer of its markers."""

import json
import re
from functools import cache

from tests.support import pairs, real_tokenizers
from tests.support.downloads import wheel

_MARKER = re.compile(
    r"<\|\"\|>|<\|[^<>\s]{1,40}\|>|</?[|｜]?[\w▁｜|:]{1,40}>|\[/?[A-Z_]{3,30}\]|｜DSML｜"
    r"|\[e~\[|\]~!?b[\[\]]|\]<\]minimax\[>\["
)
# Text that only looks like a marker. Qwen3 Coder makes `<required>` of a key in the tools.
_TEXT = re.compile(
    r"</?(required|city|parameters?|function|name|type|description|tools?|param|invoke)>"
)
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
    """By name. Those of llama.cpp have its file's name after `llama.cpp/`."""
    folders = {
        "": wheel("trl", "1.20.0") / "trl" / "chat_templates",
        "llama.cpp/": real_tokenizers.llama_cpp() / "models" / "templates",
    }
    return {
        prefix + path.stem: path.read_text("utf-8")
        for prefix, folder in folders.items()
        for path in sorted(folder.glob("*.jinja"))
    }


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
    thought = message("assistant", "Reply", reasoning_content="Thought0x")
    result = message("tool", "Result", tool_call_id="abcdefghi", name="weather")
    calling = call(arguments or {"city": "Called"}, reasoning_content="Thought0x")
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

    _, bare = both(["<s>", "</s>"])
    records = [*conversations(), *conversations(json.dumps({"city": "Called"}))]
    records.append({"messages": conversations()[3]["messages"][:2]})
    texts = [applied(bare, one, ask, tokenize=False) or "" for one in records for ask in (0, 1)]
    found = [marker for marker in _MARKER.findall("".join(texts)) if not _TEXT.fullmatch(marker)]
    found = ["｜DSML｜" if "｜DSML｜" in marker else marker for marker in found]
    return both(list(dict.fromkeys(["<s>", "</s>", *found])))


@cache
def pair(name):
    """`tokenizers_for` a template of the collection, shared among tests."""
    return tokenizers_for(templates()[name])


def applied(reference, record, prompted=False, **options):
    """What `apply_chat_template` gives, or `None` if it rejects the conversation."""
    try:
        return reference.apply_chat_template(
            record["messages"], tools=record.get("tools"), add_generation_prompt=prompted, **options
        )
    except Exception:
        return None
