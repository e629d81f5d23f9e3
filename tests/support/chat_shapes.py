"""Seeded conversations of many shapes, in which each text says whose it is."""

import random
from itertools import count

from tests.support.chat_templates import message

AWKWARD = [
    'say "hi"',
    "it's",
    "a\nb",
    "{[(x)]}",
    "}]",
    "日本語 é",
    "C:\\new",
    "7",
    "true",
    "",
    " x ",
]
_PROPERTIES = {
    "city": "string",
    "note": "string",
    "days": "integer",
    "exact": "boolean",
    "hours": "array",
    "place": "object",
}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": "The forecast",
            "parameters": {
                "type": "object",
                "properties": {
                    key: {"type": kind, "description": "Text"} for key, kind in _PROPERTIES.items()
                },
                "required": ["city"],
            },
        },
    }
    for name in ("weather", "tide.table")
]


def awkward_arguments(chance):
    def text():
        return "".join(chance.choices(AWKWARD, k=chance.randint(1, 3)))

    values = {
        "city": text(),
        "note": text(),
        "days": chance.randint(-9, 999),
        "exact": chance.random() < 0.5,
        "hours": [text(), 1.5, [False]],
        "place": {"name": text(), "at": {"x": 1}},
    }
    return {key: values[key] for key in chance.sample(sorted(values), chance.randint(0, 4))}


def calling(*arguments, content="", first_id=0, **more):
    calls = [
        {
            "id": f"call{first_id + at:05}",
            "type": "function",
            "function": {"name": TOOLS[at % 2]["function"]["name"], "arguments": own},
        }
        for at, own in enumerate(arguments)
    ]
    return message("assistant", content, tool_calls=calls, **more)


def seeded_records(seed, how_many):
    """Texts are words such as `Ask3x`: Rules, Ask and Result are context. The rest is learned."""
    chance, numbers = random.Random(seed), count()

    def text(word):
        words = [f"{word}{next(numbers)}x" for _ in range(chance.choice([1, 1, 4]))]
        return chance.choice(["", "", " ", "\n"]) + " ".join(words) + chance.choice(["", ".", "\n"])

    def reasoning():
        return {"reasoning_content": text("Thought")} if chance.random() < 0.2 else {}

    def round_of_calls():
        arguments = [{"city": f"Called{next(numbers)}x"} for _ in range(chance.choice([1, 1, 2]))]
        content = text("Reply") if chance.random() < 0.25 else ""
        asking = calling(*arguments, content=content, first_id=next(numbers), **reasoning())
        return [asking] + [
            message("tool", text("Result"), tool_call_id=one["id"], name=one["function"]["name"])
            for one in asking["tool_calls"]
        ]

    for _ in range(how_many):
        has_tools = chance.random() < 0.5
        messages = [message("system", text("Rules"))] if chance.random() < 0.4 else []
        for _ in range(chance.randint(1, 3)):
            messages.append(message("user", text("Ask")))
            for _ in range(chance.choice([0, 1, 1, 2]) if has_tools else 0):
                messages += round_of_calls()
            messages.append(message("assistant", text("Reply"), **reasoning()))
        end = len(messages) if chance.random() < 0.6 else chance.randint(2, len(messages))
        yield {"messages": messages[:end]} | ({"tools": TOOLS} if has_tools else {})
