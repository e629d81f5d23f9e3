"""`Tokenizer.parse_reply` and `reply_reader`. test_collection.py runs them on every template."""

import gc
import json
import weakref

import numpy as np
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_bpe.core.vocabulary import setup_of
from tests.support import real_tokenizers
from tests.support.chat import small
from tests.support.chat_shapes import TOOLS, calling
from tests.support.chat_templates import message, pair, templates
from tests.support.replies import parsed_in_any_division
from tests.support.variants import mostly_in_integration

CALL = '<tool_call>\n{"name": "weather", "arguments": {"city": "Brest"}}\n</tool_call>'
BREST = [("weather", {"city": "Brest"})]
NEMO = "llama.cpp/mistralai-Mistral-Nemo-Instruct-2407"


END = "<|im_end|>"
ANALYSIS = "<|channel|>analysis<|message|>Hm<|end|><|start|>assistant"


def read(name, text, tools=TOOLS, allowed="all", **options):
    ours = pair(name)[0]
    return parsed_in_any_division(ours, ours.encode(text, allowed), tools, **options)


def parsed(name, text, tools=TOOLS, allowed="all", **options):
    reply = read(name, text, tools, allowed, **options)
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
        ("glm4_7", "Hm</think>  code<|user|>", ("Hm", "  code", [])),
        ("qwen3_5_think", "Hm\n</think>\n\nSo<|im_end|></s></s>", ("Hm", "So", [])),
        ("qwen3_5_think", "Cut o", ("Cut o", "", [])),
        ("qwen3_5_think", f"Never closed {CALL}{END}", (f"Never closed {CALL}", "", [])),
        ("deepseek_r1_distill", "So<｜end▁of▁sentence｜>", ("", "So", [])),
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
        (
            "qwen3",
            f"<think>\nI must use <tool_call> tags.\n</think>\n\n{CALL}{END}",
            ("I must use <tool_call> tags.", "", BREST),
        ),
        ("qwen3", f"<think>\n{CALL}\n</think>\n\n{CALL}{END}", (CALL, "", BREST)),
        ("qwen3", "<think>A</think>" + "<think>B</think>C", ("A\nB", "C", [])),
        ("qwen3", f"So\n{CALL}\nDone{END}", ("", "So\nDone", BREST)),
        ("qwen3", CALL.replace("Brest", "<think>"), ("", "", [("weather", {"city": "<think>"})])),
        (
            "qwen3",
            '<tool_call>{ "arguments" : {"city": "a\nb"},\n"name":"weather"}</tool_call>',
            ("", "", [("weather", {"city": "a\nb"})]),
        ),
        ("qwen3", '<tool_call>{"name": "weather"}</tool_call>', ("", "", [("weather", {})])),
        (
            "qwen3",
            '<tool_call>{"name": "weather", "arguments": "{\\"city\\": \\"Brest\\"}"}</tool_call>',
            ("", "", BREST),
        ),
        (
            "llama3_1",
            '{"type": "function", "name": "weather", "parameters": {"city": "Brest"}}',
            ("", "", BREST),
        ),
        ("llama3_1", CALL.splitlines()[1] + "<|eot_id|>", ("", "", BREST)),
        (
            "gptoss",
            f"{ANALYSIS}<|channel|>commentary<|message|>Checking.<|end|><|start|>assistant"
            '<|channel|>commentary to=functions.weather json<|message|>{"city":"Brest"}<|call|>',
            ("Hm", "Checking.", BREST),
        ),
        (
            "gptoss",
            '<|channel|>analysis to=functions.weather code<|message|>{"city":"Brest"}<|call|>',
            ("", "", BREST),
        ),
        (
            "gptoss",
            "<|channel|>commentary to=functions.run_code<|message|>{}<|call|>",
            ("", "", [("run_code", {})]),
        ),
        (
            "gptoss",
            f'{ANALYSIS}<|channel|>final <|constrain|>json<|message|>{{"t":6}}<|return|>',
            ("Hm", '{"t":6}', []),
        ),
        ("gemma4", "<|channel>thought\nHm\n<channel|>So<turn|>", ("Hm", "So", [])),
        ("cohere2", "So<|END_RESPONSE|><|END_OF_TURN_TOKEN|>", ("", "So", [])),
    ],
)
def test_what_models_write(name, text, expected):
    has_calls = name not in ("cohere2", "deepseek_r1_distill")
    assert parsed(name, text, TOOLS if has_calls else None) == expected


def test_the_variables_say_where_the_prompt_ended():
    options = {"template_variables": {"enable_thinking": False}}
    assert parsed("qwen3_5_think", "Cut o", **options) == ("", "Cut o", [])
    text = "It puts reasoning in <think> and </think> tags."
    assert parsed("qwen3", text + END, **options) == ("", text, [])


@pytest.mark.parametrize(
    ("name", "text", "reason", "content"),
    [
        ("qwen3", "The answer is", "length", "The answer is"),
        ("qwen3", f"The answer is{END}</s></s>", "stop", "The answer is"),
        ("qwen3", CALL + END, "tool_calls", ""),
        ("qwen3", f"So\n{CALL}\n{CALL[:30]}", "length", "So"),
        ("qwen3", f"So\n<tool_call>{END}", "malformed", "So\n<tool_call>"),
        ("gptoss", "<|channel|>analysis<|message|>Hm<|end|>", "length", ""),
        ("gptoss", "<|channel|>aside<|message|>Hm<|return|>", "malformed", None),
        ("qwen3_coder", f"<function=weather>\n</function>\n</tool_call>{END}", "malformed", None),
        ("llama3_1", '{"name": "weather", "parameters": {]}<|eot_id|>', "malformed", None),
        ("qwen3", "Use <tool_call> for it, and", "malformed", "Use <tool_call> for it, and"),
        ("gptoss", f"{ANALYSIS} to=functions.wea", "length", ""),
        (
            "gemma4",
            '<|tool_call>call:weather{"days":7}<tool_call|><|tool_response>',
            "malformed",
            None,
        ),
        ("llama3_1", '{"name": "Ann", "job": "weather"}<|eot_id|>', "stop", None),
        ("llama3_1", '{"type": "weather", "te', "length", '{"type": "weather", "te'),
        ("llama3_1", '{"name": "Ann", "age": 7}<|eot_id|>', "stop", '{"name": "Ann", "age": 7}'),
    ],
)
def test_the_finish_reason(name, text, reason, content):
    reply = read(name, text)
    assert reply["finish_reason"] == reason
    assert bool(reply["tool_calls"]) == (reason == "tool_calls")
    assert reply["content"] == (text.rpartition("<|")[0] if content is None else content)


def test_a_reader_holds_back_only_what_could_turn_out_otherwise():
    ours = pair("qwen3")[0]
    reader = ours.reply_reader(TOOLS)
    script = [
        ("<think>\nHm", "Hm", ""),
        ("\n", "", ""),
        ("so <tool_call>", "\nso <tool_call>", ""),
        ("\n</think>\n\nA <", "", "A <"),
        ("tool ", "", "tool "),
        (f"\n{CALL}", "", ""),
    ]
    for text, reasoning, content in script:
        new = reader.push(ours.encode(text, "all"))
        assert new == {"content": content, "reasoning_content": reasoning, "tool_calls": []}
    assert len(reader.push(np.int32(ours.token_to_id(END)))["tool_calls"]) == 1

    llama = pair("llama3_1")[0]
    reader = llama.reply_reader(TOOLS)
    pieces = [reader.push(llama.encode(text))["content"] for text in ('{"', 'answer"')]
    assert pieces == ["", '{"answer"']
    assert reader.finish()["finish_reason"] == "length"
    with pytest.raises(ValueError, match="finished. Make a new reply_reader"):
        reader.push(0)


def test_the_same_call_gets_another_id():
    (first,), (second,) = (read("qwen3", CALL)["tool_calls"] for _ in range(2))
    assert first["id"] != second["id"] and len(first["id"]) == 9


@pytest.mark.parametrize("real", [[], ["<tool_call>"], ["</tool_call>"]])
def test_a_marker_that_is_spelled_out_is_text(real):
    assert parsed("qwen3", CALL + END, allowed=[*real, END]) == ("", CALL, [])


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
        CALL.replace('"arguments": {"city": "Brest"}', '"city": "Brest"'),
        CALL.replace("}}", '}, "parameters": {}}'),
        CALL + "\n" + CALL[:30],
    ],
    ids=range(11),
)
def test_a_malformed_call_is_content(text):
    reply = f"<think>\nHm\n</think>\n\n{text}{END}"
    assert parsed("qwen3", reply) == ("Hm", text, [])
    assert read("qwen3", reply)["finish_reason"] == "malformed"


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


TEXT, NUMBER = {"type": "string"}, {"type": "number"}
TREE = {"$defs": {"A": {"properties": {"v": TEXT, "more": {"$ref": "#/$defs/A"}}}}}


@pytest.mark.parametrize(
    ("schema", "written", "value"),
    [
        (TREE | {"$ref": "#/$defs/A"}, "7", "7"),
        (TREE | {"allOf": [{"$ref": "#/$defs/A"}]}, "7", "7"),
        ({"anyOf": [{"properties": {"w": NUMBER}}, {"properties": {"v": TEXT}}]}, "7", "7"),
        ({"additionalProperties": TEXT}, "true", "true"),
        ({"properties": {"v": {"allOf": [{"type": ["string", "number"]}, TEXT]}}}, "7", "7"),
        ({"properties": {"v": {"anyOf": [TEXT, {"type": "null"}]}}}, "null", None),
        ({"properties": {"v": {"anyOf": [TEXT, NUMBER]}}}, "3.10", "3.10"),
        ({"properties": {"v": NUMBER}}, "3.10", 3.1),
        ({"properties": {"v": {"$ref": "#/properties/v"}}}, "3.10", "3.10"),
    ],
)
def test_types_follow_the_whole_schema(schema, written, value):
    text = f"<tool_call>f<arg_key>v</arg_key><arg_value>{written}</arg_value></tool_call>"
    assert parsed("glm4_7", text, [{"name": "f", "parameters": schema}])[2] == [("f", {"v": value})]


def test_a_schema_as_pydantic_writes_it():
    class Package(pydantic.BaseModel):
        version: str
        needs: "list[Package]"

    tools = [{"name": "f", "parameters": Package.model_json_schema()}]
    text = (
        "<tool_call>\n<function=f>\n<parameter=version>\n3.1\n</parameter>\n</function></tool_call>"
    )
    assert parsed("qwen3_coder", text, tools)[2] == [("f", {"version": "3.1"})]


def test_a_key_with_a_colon():
    inner = {"xml:lang": "en", "a:1": 7, "http://a": [{"b:c": None}]}
    check_round_trip(pair("gemma4")[0], inner | {"place": inner})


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
        assert "06:12" in ours.decode(ours.extend_chat(ids, [message("tool", "06:12")], TOOLS))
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
