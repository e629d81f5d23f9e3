"""`encode_chat` on every template of trl's collection, against transformers."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_bpe.core.vocabulary import setup_of
from tests.support.chat_templates import (
    applied,
    call,
    conversations,
    message,
    templates,
    tokenizers_for,
)

pytestmark = pytest.mark.filterwarnings("ignore:This chat template does not write tool")

QUICK = [
    "qwen3",
    "qwen3_training",
    "qwen3_coder",
    "gptoss",
    "glm4moe",
    "phi4_mini",
    "deepseekv3",
    "qwen3_vl",
]
PARTS = 8


def names(part):
    return QUICK if part == "quick" else list(templates())[part::PARTS]


def with_text_arguments(record):
    """Some templates fail on arguments that are an object, which `encode_chat` then serializes."""
    return dict(zip(map(str, conversations()), conversations('{"city": "Called"}'), strict=True))[
        str(record)
    ]


def in_parts(record):
    parts = ([{"type": "text", "text": one["content"]}] for one in record["messages"])
    return record | {"messages": [one | {"content": next(parts)} for one in record["messages"]]}


def check_template(source):
    ours, reference = tokenizers_for(source)
    takes_text = "Ask" in (applied(reference, conversations()[0], tokenize=False) or "")
    has_tags = bool(re.search(r"\{%-?\s*generation", source))
    options, compared = {"return_assistant_tokens_mask": has_tags}, 0
    for record in conversations():
        for prompted in False, True:
            expected = applied(
                reference, record if takes_text else in_parts(record), prompted, **options
            ) or applied(reference, with_text_arguments(record), prompted, **options)
            rows = ours.encode_chat([record], add_generation_prompt=prompted, on_error="skip")
            assert rows.to_list() == ([expected["input_ids"]] if expected else [])
            if not expected:
                continue
            compared += 1
            if has_tags:
                assert rows.assistant_mask.tolist() == expected["assistant_masks"]
                continue
            whole, learned = ours.decode(rows[0]), ours.decode(rows[0][rows.assistant_mask])
            assert "Ask" in whole and ("Reply" in learned) == ("Reply" in str(record))
            assert not re.search("Rules|Ask|Result", learned)
            for word in "Reply", "Thought", "Called":
                assert learned.count(word) == whole.count(word)
    assert compared


@pytest.mark.parametrize(
    "part", ["quick", *(pytest.param(n, marks=pytest.mark.integration) for n in range(PARTS))]
)
def test_ids_and_masks(part):
    for name in names(part):
        try:
            check_template(templates()[name])
        except AssertionError as error:
            raise AssertionError(name) from error


def filled_with(text):
    """A record that has `text` in every field, in keys too, and at both ends of each."""
    schema = {
        "type": "object",
        text: text,
        "properties": {text: {"type": "string", "description": text, text: text}},
    }
    tools = [
        {"type": "function", "function": {"name": text, "description": text, "parameters": schema}}
    ]
    messages = [
        message("system", text),
        message("user", [{"type": "text", "text": text}] * 2, name=text),
        call({text: text}, name=text, reasoning_content=text),
        message("tool", text, name=text, tool_call_id="abcdefghi"),
        message("assistant", text, reasoning_content=text),
        message("user", text),
        call(json.dumps({text: [text]}), name=text),
    ]
    return [
        {"messages": messages, "tools": tools},
        [messages[1], messages[4]],
        [messages[5], messages[2], messages[3] | {"content": [text, {text: text, "type": text}]}],
        [messages[5], messages[2], messages[3] | {"content": {text: text}}],
        [messages[5], message(text, text), messages[4]],
    ]


@pytest.mark.filterwarnings("ignore:An assistant's content spells")
@pytest.mark.parametrize(
    "part", ["quick", *(pytest.param(n, marks=pytest.mark.slow) for n in range(PARTS))]
)
def test_no_field_gives_a_control_token(part):
    for name in names(part):
        check_hostile_text(name, tokenizers_for(templates()[name])[0])


def check_hostile_text(name, tokenizer):
    markers = {token.content: token.id for token in setup_of(tokenizer).spec.added_tokens}

    def controls(text):
        rows = tokenizer.encode_chat(filled_with(text), on_error="skip").to_list()
        return [[id for id in row if id in markers.values()] for row in rows]

    harmless = controls("word")
    assert len(harmless) >= (4 if name in QUICK else 1), name
    fragments = {
        part
        for marker in markers
        for part in (marker, marker[:3], marker[3:], marker[1:-1], marker[2:-2])
    }
    roles = {"", "system", "user", "assistant", "tool", "developer", "observation", "model"}
    fragments |= {"image", "video"}

    @settings(max_examples=25)
    @given(
        st.lists(st.sampled_from(sorted(fragments - roles)), min_size=1, max_size=3).map("".join)
    )
    def check(text):
        assert controls(text) == harmless, name

    check()
