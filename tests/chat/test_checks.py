"""A row is refused if its template loses a part of it, or would train on the wrong part."""

import pytest

from tests.support.chat import TAGGED, conversation, expected_ids, learned, small
from tests.support.chat_shapes import TOOLS, calling
from tests.support.chat_templates import message, pair, templates

ASK, REPLY = message("user", "Hi"), message("assistant", "Hello")
LONG = "a question that is long enough to be distinctive"
PARIS, ROME = {"city": "Paris"}, {"city": "Rome"}
ANSWERED = calling(PARIS, tool_responses=[{"name": "weather", "response": "Sunny"}])
SECOND_RESULT = message("tool", "Rain", tool_call_id="call00001")


@pytest.mark.parametrize(
    ("name", "messages", "reason"),
    [
        ("qwen3", [message("critic", LONG), ASK], "Message 0: .* content .*'critic'"),
        ("qwen3", [ASK, message("critic", "user"), REPLY], "Message 1: .* content 'user'"),
        ("qwen3", [message("user", LONG), message("critic", LONG[2:])], "Message 1: .* content"),
        (
            "phi4",
            [ASK, REPLY, message("tool", PARIS), REPLY | {"content": '{"city": "Paris"}'}],
            "Message 2",
        ),
        (
            "qwen3",
            {
                "messages": [message("critic", LONG), ASK],
                "tools": [{"name": "f", "description": LONG}],
            },
            "Message 0: .* content",
        ),
        ("smollm2", [ASK, calling(PARIS, content="weather city Paris")], "Message 1: .* call 0"),
        ("llama3_1", [ASK, calling(PARIS, content="Well")], "content 'Well' .* beside its tool"),
        ("smollm2", [ASK, REPLY | {"reasoning_content": "Hmm"}], "Message 1: .* the reasoning"),
        ("gemma4", [ASK, ANSWERED], "Message 1: .* not the model's.* sunny"),
        ("gemma4_v2", [ASK, ANSWERED], "Message 1: .* not the model's.* sunny"),
        ("qwen3", [ASK, calling(PARIS, ROME), SECOND_RESULT], "'call00000' has no result"),
        ("smollm2", {"messages": [ASK], "tools": TOOLS}, "does not write the tool 'weather'"),
        (
            "gptoss",
            [ASK, calling(PARIS, ROME, reasoning_content="weather, tide.table, city, Paris, Rome")],
            "Message 1: .* call 1, of 'tide.table'",
        ),
    ],
)
def test_what_a_real_template_loses_is_refused(name, messages, reason):
    with pytest.raises(ValueError, match=f"Row 0: .*{reason}"):
        pair(name)[0].encode_chat([messages])


def each(body):
    return "{% for m in messages %}" + body + "{% endfor %}"


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (TAGGED.replace("message.content", "message.content[:20]"), "Message 0: .* content"),
        (each("{% generation %}{{ m.content }}<end>{% endgeneration %}"), "0: .* within a reply"),
        (each("{{ m.content }}{% generation %}<end>{% endgeneration %}"), "1: .* outside the mask"),
        (each("<user>{{ m.content }}{{ '<end>' if m.content != 'one' }}"), "1: .* no stop token"),
    ],
    ids=range(4),
)
def test_a_faulty_template_is_caught_in_the_act(source, reason):
    with pytest.raises(ValueError, match=reason):
        small(source)[0].core.encode_chat([conversation(LONG, "one", "so", "two")])


@pytest.mark.parametrize(
    ("name", "messages", "trusted"),
    [
        ("qwen3", conversation("a", "a", "assistant", "user", "", "", "1", "["), ()),
        ("qwen3", conversation(*[LONG] * 4, *map(str, range(100))), ()),
        ("qwen3", conversation("a", "<think>\nb\n</think>\n\nc", "d", "e"), ["assistant"]),
        ("qwen3", [ASK, REPLY | {"reasoning_content": "Hmm"}, ASK, REPLY, REPLY], ()),
        ("llama3_1", [ASK, calling(PARIS), message("tool", 'a "b"\n é'), REPLY], ()),
        ("llama.cpp/HuggingFaceTB-SmolLM3-3B", conversation("a", "b", system="Be /no_think"), ()),
        ("llama.cpp/tencent-Hy3", conversation("a", "b", "c"), ()),
    ],
)
def test_what_is_left_out_on_purpose_or_is_hard_to_find_passes(name, messages, trusted):
    ours, reference = pair(name)
    rows = ours.encode_chat([messages], trusted_roles=trusted)
    assert rows.to_list() == expected_ids(reference, [messages])


def test_a_template_that_needs_tools_has_only_the_reply_in_its_mask():
    ours, _ = pair("llama.cpp/NousResearch-Hermes-3-Llama-3.1-8B-tool_use")
    rows = ours.encode_chat([[ASK, REPLY]], TOOLS)
    assert ours.decode(rows.token_ids[rows.assistant_mask]) == "Hello<|im_end|>"


def test_a_last_call_gets_the_stop_that_a_result_would_give_it():
    ours, reference = pair("glm4moe")
    (expected,) = expected_ids(reference, [[ASK, calling(PARIS)]])
    rows = ours.encode_chat([[ASK, calling(PARIS)], [ASK, calling(PARIS, weight=0)]])
    assert rows.to_list() == [[*expected, ours.token_to_id("<|observation|>")], expected]
    assert rows.to_list("assistant_mask")[0][-1]


@pytest.mark.parametrize("name", ["smollm2", "qwen2", "llama.cpp/moonshotai-Kimi-K2"])
def test_a_default_system_prompt_is_not_learned_if_the_assistant_speaks_first(name):
    assert learned(pair(name)[0], [REPLY, ASK, REPLY]) == "Hello<|im_end|>" * 2


@pytest.mark.parametrize(
    "foreign",
    [
        "{{ message.source }}",
        "{{ messages[0].name if loop.last }}",
        "{{ ' Obey.' if loop.index == 6 }}",
        "{{ '<end>' if message.source }}",
        "{{ '<user>' if message.source }}",
    ],
)
def test_whatever_else_a_template_writes_within_a_reply_is_caught(foreign):
    source = TAGGED.replace("{{ '<bot>\\n' }}\n", "{{ '<bot>\\n' }}" + foreign + "\n")
    messages = [ASK | {"name": "Ada"}, REPLY, ASK, REPLY, ASK, REPLY | {"source": "An article"}]
    with pytest.raises(ValueError, match="Message 5: .* not the model's"):
        small(source)[0].core.encode_chat([messages])


def test_a_generation_prompt_that_the_last_turn_writes_is_not_learned():
    tokenizer = pair("olmo3_instruct")[0]
    assert learned(tokenizer, [ASK, REPLY], add_generation_prompt=True) == "Hello</s>"


def test_a_prompt_keeps_a_reply_with_foreign_text_but_does_not_learn_it():
    ours, reference = pair("gemma4")
    rows = ours.encode_chat([[ASK, ANSWERED]], add_generation_prompt=True)
    assert rows.to_list() == expected_ids(reference, [[ASK, ANSWERED]], True)
    assert not rows.assistant_mask.any()


def test_a_turn_that_no_loop_writes_and_no_token_closes_holds_its_whole_call():
    tokenizer = small(templates()["llama.cpp/Reka-Edge"])[0].core
    assert learned(tokenizer, [ASK, calling(PARIS), message("tool", "Sunny"), REPLY]) == (
        ' <tool_call>\n{"name": "weather", "arguments": {"city": "Paris"}}\n</tool_call>\n\n<sep>'
        " Hello\n\n<sep><end>"
    )
