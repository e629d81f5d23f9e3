"""`encode_chat` and `parse_reply` on every template of trl and llama.cpp, against transformers."""

import json
import re
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import keras_bpe
from keras_bpe.chat.declarative import derivation
from keras_bpe.chat.model import ChatModel
from keras_bpe.core.vocabulary import setup_of
from tests.support import chat_shapes, engines, replies
from tests.support.chat import conversation
from tests.support.chat_templates import (
    TOOLS,
    applied,
    call,
    conversations,
    message,
    pair,
    templates,
    tokenizers_for,
)

QUICK = ["qwen3", "qwen3_training", "qwen3_coder", "gptoss", "glm4moe", "gemma4", "deepseekv3"]
PARTS = 8
DATE = "2025-01-31"
PLAIN = [
    conversation("Ask", "Reply"),
    conversation(" Ask é\n", "\nReply ", "Again", "More.", system="Rules"),
    conversation("Ask", "Reply", "Again"),
    conversation("Unsaid", "Hello", "Ask", "Reply")[1:],
    [*conversation("Ask"), message("assistant", "Reply", weight=0)],
]
# Strings have no escapes in LFM's calls. The others have notations of their own.
UNREADABLE = {
    "lfm2_2_5",
    "lfm2_2_5_v2",
    "lfm2_2_5_vl_v2",
    *(f"llama.cpp/{name}" for name in ("LFM2.5-8B-A1B", "LFM2.5-VL", "MiniMax-M3")),
    "llama.cpp/openbmb-MiniCPM5-1B",
}
CONTEXT, LEARNED = r"(?:Rules|Ask|Result)(?:\d+x)?", r"(?:Reply|Called)(?:\d+x)?"


def names(part):
    return QUICK if part == "quick" else list(templates())[part::PARTS]


def tokenizers(name):
    return pair(name) if name in QUICK else tokenizers_for(templates()[name])


def spellings(record):
    """Templates disagree on how they want a conversation, and transformers converts nothing."""

    def with_text_arguments(one):
        calls = [
            c | {"function": c["function"] | {"arguments": json.dumps(c["function"]["arguments"])}}
            for c in one.get("tool_calls", ())
        ]
        return one | {"tool_calls": calls} if calls else one

    def without_content(one):
        return one if one["content"] else one | {"content": None}

    def in_parts(one):
        return one | {"content": [{"type": "text", "text": one["content"]}] * bool(one["content"])}

    def with_reasoning(one):
        return {"reasoning_content": ""} | one if one["role"] == "assistant" else one

    for change in dict, without_content, with_text_arguments, in_parts, with_reasoning:
        yield record | {"messages": list(map(change, record["messages"]))}


def is_whole(record, text):
    said = json.dumps(record["messages"]).replace("\\n", " ")
    words = re.findall(f"{CONTEXT}|{LEARNED}", said)
    words += re.findall(r"Thought\w*", record["messages"][-1].get("reasoning_content", ""))
    words += [tool["function"]["name"] for tool in record.get("tools", ())]
    lists_tools = "tools" not in record or "The forecast" in text
    return lists_tools and all(text.count(word) >= words.count(word) for word in words)


def but_for_stops(ours, ids, mask, expected):
    """Whether `ids` are those expected, but for control tokens that end a stretch of the mask."""
    controls, left = setup_of(ours).spec.control_ids.values(), expected[::-1]
    for id, counts, next_counts in zip(ids, mask, [*mask[1:], False], strict=True):
        if left and left[-1] == id:
            left.pop()
        elif not (id in controls and counts and not next_counts):
            return False
    return not left


def check_rows(name, ours, reference, records, prompted):
    has_tags = bool(re.search(r"\{%-?\s*generation", templates()[name]))
    rows = ours.encode_chat(records, add_generation_prompt=prompted, on_error="skip")
    found = zip(rows.to_list(), rows.to_list("assistant_mask"), strict=True)
    found = dict(zip(rows.text_index.tolist(), found, strict=True))
    for index, record in enumerate(records):
        if index in rows.skipped:
            text = applied(reference, record, prompted, tokenize=False)
            assert not (text and is_whole(record, text)), rows.skipped[index]
            continue
        ids, mask = found[index]
        whole = ours.decode(ids)
        learned = ours.decode([id for id, counts in zip(ids, mask, strict=True) if counts])
        assert is_whole(record, whole) and not re.search(CONTEXT, learned)
        assert sorted(re.findall(LEARNED, learned)) == sorted(re.findall(LEARNED, whole))
        ends_in_reply = record["messages"][-1]["role"] == "assistant" and not prompted
        if ends_in_reply:
            assert learned.rstrip().endswith(tuple(setup_of(ours).spec.control_ids))
        options = {"return_assistant_tokens_mask": has_tags}
        theirs = filter(
            None, (applied(reference, s, prompted, **options) for s in spellings(record))
        )
        expected = next(row for row in theirs if but_for_stops(ours, ids, mask, row["input_ids"]))
        assert not has_tags or mask[: len(expected["input_ids"])] == expected["assistant_masks"]


def check_replies(name, ours):
    if name in UNREADABLE:
        with pytest.raises(ValueError, match="parse_reply cannot read this chat template"):
            ours.parse_reply([], chat_shapes.TOOLS)
    else:
        assert replies.check_reading(name, ours) or name not in QUICK


@pytest.mark.parametrize(
    "part",
    [
        "quick",
        pytest.param(0, marks=pytest.mark.integration),
        *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, PARTS)),
    ],
)
def test_rows_and_replies(part, everything):
    for name in names(part):
        try:
            ours, reference = tokenizers(name)
            seeded = chat_shapes.seeded_records(name, 60 if everything else 5)
            check_rows(name, ours, reference, [*conversations(), *seeded], prompted=False)
            check_rows(name, ours, reference, conversations()[::3], prompted=True)
            check_replies(name, ours)
        except (AssertionError, StopIteration, ValueError) as error:
            raise AssertionError(name) from error


@pytest.mark.parametrize("part", ["quick", pytest.param("all", marks=pytest.mark.slow)])
def test_extend_chat_gives_the_rows_of_encode_chat(part):
    followed, refused = [], []
    for name in QUICK if part == "quick" else templates():
        try:
            followed += [name] if replies.check_extending(tokenizers(name)[0]) else []
        except ValueError as error:
            assert "depends on the earlier turns" in str(error), name
            refused.append(name)
    if part == "quick":
        assert (followed, refused) == (QUICK[:-1], ["deepseekv3"])
    else:
        assert len(followed) >= 9 * len(refused) > 0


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


def needs(name, tokenizer):
    """The options without which a template fails on any conversation."""
    if "firefunction" in name:
        return {"template_variables": {"functions": "[]", "datetime": DATE}}
    return {} if len(tokenizer.encode_chat(PLAIN[:1], on_error="skip")) else {"tools": TOOLS}


def check_markers_stay_text(tokenizer, options):
    markers = {token.id: token.content for token in setup_of(tokenizer).spec.added_tokens}

    def controls(text):
        records = [conversation(text, text), *filled_with(text)]
        rows = tokenizer.encode_chat(records, trusted_roles=(), on_error="skip", **options)
        kept = zip(rows.text_index, rows.to_list(), strict=True)
        return {at: [id for id in row if id in markers] for at, row in kept}

    harmless, last = controls("word"), markers[max(markers)]
    assert 0 in harmless, "An ordinary conversation is refused."
    # Every marker whole, and halves that would join across two fields.
    hostile = [controls(text) for text in ("".join(markers.values()), f"{last[3:]} a {last[:3]}")]
    assert any(0 in rows for rows in hostile), "There is nothing to compare."
    for rows in hostile:
        assert all(rows.get(at, ids) == ids for at, ids in harmless.items())


def layer_agrees(tokenizer):
    """Fails if `ChatEncoder` gives other rows, and is false if it refuses the template."""
    try:
        layer = keras_bpe.ChatEncoder(tokenizer, trusted_roles=(), date=DATE)
    except ValueError as error:
        assert "cannot be reproduced exactly" in str(error)
        return False
    form = layer.template
    forbidden = set(map(tuple, form.get("forbidden", ())))
    hostile = "".join(token.content for token in setup_of(tokenizer).spec.added_tokens)
    chats = [
        chat
        for chat in (*PLAIN, conversation(hostile, hostile))
        if all(one["role"] in form["turns"] for one in chat)
        and forbidden.isdisjoint(pairwise([None, *(one["role"] for one in chat), None]))
    ]
    expected = tokenizer.encode_chat(chats, trusted_roles=(), date=DATE, on_error="skip")
    assert 0 in expected.text_index
    rows = layer([chats[at] for at in expected.text_index])
    for field in "token_ids", "assistant_mask":
        assert rows[field].to_list() == expected.to_list(field), field
    return True


@pytest.mark.integration
@pytest.mark.parametrize("part", range(2))
def test_every_template_keeps_text_as_text_and_agrees_with_the_layer(part, monkeypatch):
    distinct = list({source: name for name, source in templates().items()}.values())[part::2]
    taken = 0
    for name in distinct:
        ours, reference = tokenizers(name)
        if name.endswith("-tts") or "translategemma" in name:  # They take no conversation.
            assert applied(reference, {"messages": PLAIN[0]}) is None, name
            continue
        # A second process for each template would take a third of the time.
        model = ChatModel.of(setup_of(ours).spec)
        monkeypatch.setattr(derivation, "ChatModel", lambda _, model=model: model)
        try:
            check_markers_stay_text(ours, needs(name, ours))
            with engines.untraced_at_first():
                taken += layer_agrees(ours)
        except (AssertionError, ValueError) as error:
            raise AssertionError(name) from error
    assert taken > len(distinct) * 2 / 3


@pytest.mark.parametrize(
    "part", ["quick", *(pytest.param(n, marks=pytest.mark.slow) for n in range(PARTS))]
)
def test_no_field_gives_a_control_token(part):
    for name in names(part):
        check_hostile_text(name, tokenizers(name)[0])


def test_text_cannot_join_with_the_templates_next_marker():
    tokenizer = tokenizers("llama.cpp/MiniMax-M2")[0]
    (hostile, harmless) = (
        tokenizer.encode_chat([message("user", text)]).token_ids.tolist() for text in ("[e~", "@")
    )
    assert tokenizer.decode(hostile) == tokenizer.decode(harmless).replace("@", "[e~")
    assert hostile[-2:] == harmless[-2:]


def check_hostile_text(name, tokenizer):
    markers = {token.content: token.id for token in setup_of(tokenizer).spec.added_tokens}

    def controls(text):
        rows = tokenizer.encode_chat(filled_with(text), trusted_roles=(), on_error="skip")
        kept = zip(rows.text_index, rows.to_list(), strict=True)
        return {at: [id for id in row if id in markers.values()] for at, row in kept}

    harmless = controls("word")
    assert len(harmless) >= 2 * (name in QUICK), name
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
        hostile = controls(text)
        may_refuse = name not in QUICK  # A few templates rewrite such text, and so lose it.
        for at, row in harmless.items():
            assert hostile.get(at, row if may_refuse else None) == row, name

    check()
