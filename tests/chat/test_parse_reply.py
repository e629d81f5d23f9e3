"""`Tokenizer.parse_reply`. test_collection.py runs it on every template."""

import gc
import json
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from examples import tool_loop
from keras_bpe.core.vocabulary import setup_of
from tests.support import real_tokenizers
from tests.support.chat import small
from tests.support.chat_shapes import TOOLS, calling
from tests.support.chat_templates import message, pair, templates
from tests.support.variants import mostly_in_integration

CALL = '<tool_call>\n{"name": "weather", "arguments": {"city": "Brest"}}\n</tool_call>'
BREST = [("weather", {"city": "Brest"})]
NEMO = "llama.cpp/mistralai-Mistral-Nemo-Instruct-2407"


def parsed(name, text, tools=TOOLS, allowed="all", **options):
    ours = pair(name)[0]
    reply = ours.parse_reply(ours.encode(text, allowed), tools, **options)
    calls = [tuple(call["function"].values()) for call in reply["tool_calls"]]
    return reply["reasoning_content"], reply["content"], calls


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("qwen3", f"<think>\nHm\n</think>\n\nSo\n{CALL}<|im_end|>", ("Hm", "So", BREST)),
        ("qwen3", CALL.replace(" ", "").replace("\n", ""), ("", "", BREST)),
        ("qwen3", f"  code\n<|im_end|>\n<|im_start|>{CALL}", ("", "  code\n", [])),
        ("qwen3", "<think>\nCut o", ("Cut o", "", [])),
        ("qwen3", "", ("", "", [])),
        ("qwen3_5_think", "Hm\n</think>\n\nSo<|im_end|></s></s>", ("Hm", "So", [])),
        ("qwen3_5_think", "Cut o", ("Cut o", "", [])),
        ("qwen3_5_think", "Without thinking<|im_end|>", ("", "Without thinking", [])),
        ("deepseek_r1_distill", "Hm\n</think>\n\nSo<｜end▁of▁sentence｜>", ("Hm", "So", [])),
        ("llama3_1", '{"name": "weather", "parameters": {"city": "Brest"}}', ("", "", BREST)),
        ("llama3_1", '{"name": "Ann"}<|eot_id|>', ("", '{"name": "Ann"}', [])),
        (NEMO, f"[TOOL_CALLS][{CALL.splitlines()[1]}]</s>", ("", "", BREST)),
        (
            "gptoss",
            "<|channel|>analysis<|message|>Hm<|end|><|start|>assistant<|channel|>final<|message|>So",
            ("Hm", "So", []),
        ),
        ("gptoss", "<|channel|>analysis<|message|>Cut o", ("Cut o", "", [])),
        (
            "gptoss",
            "<|channel|>analysis<|message|>Hm<|end|><|start|>assistant<|channel|>commentary "
            'to=functions.weather <|constrain|>json<|message|>{"city":"Brest"}<|call|>',
            ("Hm", "", BREST),
        ),
        (
            "llama3_1",
            '{"name": "Ann", "parameters": {}}',
            ("", '{"name": "Ann", "parameters": {}}', []),
        ),
        ("qwen3", f"{CALL}\nDone", ("", "Done", BREST)),
        (NEMO, f"So[TOOL_CALLS][{CALL.splitlines()[1]}]</s>", ("", "So", BREST)),
        (
            "gemma4",
            'So<|tool_call>call:weather{city:<|"|>Brest<|"|>}<tool_call|>',
            ("", "So", BREST),
        ),
        (
            "llama.cpp/Mistral-Small-3.2-24B-Instruct-2506",
            '[TOOL_CALLS]weather[ARGS]{"city": "Brest"}',
            ("", "", BREST),
        ),
        ("cohere2", "So<|END_RESPONSE|><|END_OF_TURN_TOKEN|>", ("", "So", [])),
    ],
)
def test_what_models_write(name, text, expected):
    has_calls = name not in ("cohere2", "deepseek_r1_distill")
    assert parsed(name, text, TOOLS if has_calls else None) == expected


def test_the_variables_say_where_the_prompt_ended():
    options = {"template_variables": {"enable_thinking": False}}
    assert parsed("qwen3_5_think", "Cut o", **options) == ("", "Cut o", [])


@pytest.mark.parametrize("real", [[], ["<tool_call>"], ["</tool_call>"]])
def test_a_marker_that_is_spelled_out_is_text(real):
    assert parsed("qwen3", CALL, allowed=real) == ("", CALL, [])


@pytest.mark.parametrize(
    "text",
    [
        CALL.removesuffix("</tool_call>"),
        CALL.replace("}}", "}"),
        CALL.replace('"Brest"', "NaN"),
        CALL.replace('"Brest"', '1, "city": 2'),
        CALL.replace('"Brest"', '"\\ud800"'),
        CALL.replace('{"city": "Brest"}', '"Brest"'),
        CALL.replace('"Brest"', "[" * 5000 + "]" * 5000),
        CALL.replace("weather", ""),
        CALL + "\n" + CALL[:30],
    ],
    ids=range(9),
)
def test_a_malformed_call_is_content(text):
    assert parsed("qwen3", f"<think>\nHm\n</think>\n\n{text}<|im_end|>") == ("Hm", text, [])


@pytest.mark.parametrize(
    ("between", "calls"),
    [("\n</parameter>\n\n", 1), ("</parameter>", 1), ("\n", 0)],
)
def test_one_argument_never_swallows_the_next(between, calls):
    arguments = f"<parameter=city>\nBrest{between}<parameter=days>\n3\n</parameter>"
    text = f"<tool_call>\n<function=weather>\n{arguments}\n</function>\n</tool_call>"
    assert parsed("qwen3_coder", text)[2] == [("weather", {"city": "Brest", "days": 3})] * calls


def test_the_schema_tells_a_number_from_text():
    def call(key, value):
        return (
            f"<tool_call>weather<arg_key>{key}</arg_key><arg_value>{value}</arg_value></tool_call>"
        )

    assert parsed("glm4_7", call("days", 7))[2] == [("weather", {"days": 7})]
    assert parsed("glm4_7", call("city", 7))[2] == [("weather", {"city": "7"})]
    assert parsed("glm4_7", call("days", "[7"))[2] == []
    assert parsed("glm4_7", call("city", "Brest"), None)[2] == BREST
    with pytest.raises(ValueError, match="'days' of 'weather' could be 7 or '7'. Pass tools"):
        parsed("glm4_7", call("days", 7), None)


PIECES = [
    *"\"'\\\n {}[],:=é日",
    "</parameter>",
    "<tool_call>",
    "</arg_value>",
    '<|"|>',
    "7",
    "null",
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=5).map("".join)
VALUES = st.recursive(
    TEXTS
    | st.integers()
    | st.booleans()
    | st.none()
    | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=5,
)


@pytest.mark.parametrize("name", ["qwen3_coder", "glm4moe", "gemma4", "llama3_1", NEMO])
@settings(max_examples=25)
@given(city=TEXTS, note=TEXTS, hours=st.lists(VALUES, max_size=3))
def test_any_arguments_come_back(name, city, note, hours):
    check_round_trip(pair(name)[0], {"city": city, "hours": hours, "note": note})


def check_round_trip(ours, arguments):
    rows = ours.encode_chat([[message("user", "Hi"), calling(arguments)]])
    (call,) = ours.parse_reply(rows.token_ids[rows.assistant_mask], TOOLS)["tool_calls"]
    found = call["function"]["arguments"]
    assert json.dumps(found, sort_keys=True) == json.dumps(arguments, sort_keys=True)


REAL = {
    "qwen3": None,
    "deepseek_v3": None,
    "llama3": "llama3_1",
    "gptoss": "gptoss",
    "mistral": NEMO,
}


@pytest.mark.parametrize("name", mostly_in_integration(REAL, quick=["qwen3"]))
def test_real_vocabularies(name):
    ours = real_tokenizers.core(name)
    ours = ours.replace(chat_template=templates()[REAL[name]]) if REAL[name] else ours
    check_round_trip(ours, {"city": ' "a"\n日本 ', "days": 3})
    if name == "llama3":
        ours = ours.with_special_tokens(["<|python_tag|>", "<|eom_id|>"])
        ids = ours.encode('<|python_tag|>{"name": "weather", "parameters": {}}<|eom_id|>')
        assert len(ours.parse_reply(ids, TOOLS)["tool_calls"]) == 1
    if name == "deepseek_v3":  # Its template has no stop after a single call.
        chat = [message("user", "Hi"), calling({}), message("tool", "1"), calling({})]
        rows = ours.encode_chat(chat)
        assert (rows.token_ids[rows.assistant_mask] == ours.end_token_id).sum() == 2
    rows = ours.encode_chat([[message("user", "Hi"), message("assistant", "Hello there")]])
    assert ours.parse_reply(rows.token_ids[rows.assistant_mask])["content"] == "Hello there"


def test_many_arguments_and_calls():
    check_round_trip(pair("glm4moe")[0], {f"key{at}": f"text{at}" for at in range(3000)})
    ours = pair("qwen3")[0]
    calls = ours.parse_reply(ours.encode(CALL * 2000, "all"))["tool_calls"]
    assert len({call["id"] for call in calls}) == 2000


def test_what_cannot_be_read_is_refused():
    with pytest.raises(ValueError, match="cannot read this chat template's replies: it writes no"):
        parsed("smollm2", "Hi")
    with pytest.raises(TypeError, match="one row of integers"):
        pair("qwen3")[0].parse_reply(np.zeros((1, 2), int))


def test_a_tokenizer_that_has_parsed_is_freed():
    ours = small()[0].core
    assert ours.parse_reply(list(b"ok"))["content"] == "ok"
    spec = weakref.ref(setup_of(ours).spec)
    del ours
    gc.collect()
    assert spec() is None


@pytest.mark.parametrize("name", ["qwen3", "glm4moe", "gemma4", "gptoss", NEMO])
def test_the_tool_loop(name):
    """The model follows a script, and checks that each prompt has all that went before."""
    ours = pair(name)[0]
    script = [calling({"port": "Brest"}), calling({"port": "Dover"}), message("assistant", "Soon")]
    history, replies = [message("user", "When?")], iter(script)

    def generate(prompt):
        reply = next(replies)
        for one in reply.get("tool_calls", ()):
            one["function"]["name"] = "tide"
        assert all(one["content"] in ours.decode(prompt) for one in history)
        rows = ours.encode_chat([*history, reply | {"weight": 1}], tool_loop.TOOLS)
        history.append(reply | {"weight": 0})
        for one in reply.get("tool_calls", ()):
            time = tool_loop.FUNCTIONS["tide"](**one["function"]["arguments"])
            history.append(message("tool", time, name="tide", tool_call_id=one["id"]))
        return rows.token_ids[rows.assistant_mask]

    messages = tool_loop.answer("When?", ours, generate)
    assert [one["content"] for one in messages] == ["When?", "", "06:12", "", "11:40", "Soon"]
