"""`Tokenizer.encode_chat`."""

import datetime
import json
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_bpe import Tokenizer
from keras_bpe.chat import sandbox
from tests.support import real_tokenizers
from tests.support.chat import (
    TAGGED,
    conversation,
    expected_ids,
    learned,
    ordinary_conversations,
    real_reference,
    small,
    with_template,
)
from tests.support.chat_templates import (
    TOOLS,
    applied,
    call,
    conversations,
    message,
    pair,
    templates,
)
from tests.support.random_text import TRICKY, mixtures
from tests.support.variants import mostly_in_integration

CHAT = conversation("hi", "one", "so", "two")


@pytest.fixture(scope="module")
def qwen():
    return pair("qwen3")


@pytest.fixture(scope="module")
def tagged():
    layer, reference = small()
    return layer.core, with_template(reference)


@pytest.mark.parametrize(
    "name",
    mostly_in_integration(
        ["smollm2", "qwen3", "llama3", "gemma3", "deepseek_v3", "gptoss"], ["smollm2"]
    ),
)
def test_real_models(name):
    ours, reference = real_tokenizers.core(name), real_reference(name)
    if name == "gptoss":
        ours = ours.replace(chat_template=templates()[name])
        reference.chat_template = templates()[name]
    plain = ordinary_conversations(mixtures(TRICKY, 200), 60)
    rows = ours.encode_chat(plain)
    assert rows.to_list() == expected_ids(reference, plain)


@pytest.mark.parametrize(
    "parts",
    [
        {"flags": {"<end>": ["special", "rstrip"], "<bot>": ["lstrip"]}},
        {"flags": {"<user>": ["normalized"]}, "normalizer": {"type": "NFKC"}},
        {"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": True, "trim_offsets": True}},
    ],
)
def test_markers_keep_their_flags(parts, engine):
    layer, reference = small(**parts)
    chats = ordinary_conversations([" hi ", "\n", "é", ""], 20)
    rows = layer.core.replace(engine=engine).encode_chat(chats)
    assert rows.to_list() == expected_ids(with_template(reference), chats)
    hostile = layer.core.replace(engine=engine).encode_chat([conversation("＜user＞")])
    assert hostile.to_list()[0].count(layer.token_to_id("<user>")) == 1


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("qwen3", "one<|im_end|><think>\n\n</think>\n\ntwo<|im_end|>"),
        ("glm4moe", "\n<think></think>\none<|user|>\n<think></think>\ntwo<|user|>"),
        ("cohere2", "{}<|END_RESPONSE|><|END_OF_TURN_TOKEN|>" * 2),
        ("gptoss", "<|channel|>final<|message|>one<|end|><|channel|>final<|message|>two<|return|>"),
        ("olmo3_instruct", "one<|im_end|>two</s>"),
        ("mistral", " one</s> two</s>"),
        ("llama.cpp/llama-cpp-rwkv-world", " one\n\n two\n\n</s>"),
        ("llama.cpp/NVIDIA-Nemotron-Nano-v2", "one\n<SPECIAL_12>two\n<SPECIAL_12>"),
    ],
)
def test_the_mask_runs_from_the_prompt_through_the_stop_token(name, expected):
    assert learned(pair(name)[0], CHAT) == expected.format("one", "two")


@pytest.mark.parametrize("name", ["qwen3", "qwen3_training", "glm4moe_training", "mistral_large_4"])
def test_weight_0_takes_a_reply_out_of_the_mask(name):
    tokenizer = pair(name)[0]
    text = learned(tokenizer, [CHAT[0], CHAT[1] | {"weight": 0}, CHAT[2], CHAT[3] | {"weight": 1}])
    assert "one" not in text and "two" in text and text.count("<|user|>") <= 1


@pytest.mark.parametrize("name", ["qwen3", "qwen3_5_think", "llama.cpp/HuggingFaceTB-SmolLM3-3B"])
def test_a_whole_block_of_thinking_is_the_replys_reasoning(name):
    ours, reference = pair(name)
    inline = conversation("2+2", "<think>\nadd\n</think>\n\n4")
    for trusted in None, ["assistant"]:
        rows = ours.encode_chat([inline], trusted_roles=trusted)
        assert rows.to_list() == expected_ids(reference, [inline])
    as_text = ours.encode_chat([inline], trusted_roles=())
    assert inline[1]["content"] in ours.decode(as_text[0]) and len(as_text[0]) > len(rows[0])


@pytest.mark.parametrize(
    "reply",
    ["<think>add", "So <think>a</think>4", "<think>a</think></think>", "<think><s></think>"],
)
def test_any_other_control_token_in_a_reply_is_refused(reply, qwen):
    with pytest.raises(ValueError, match="Message 1.*tool_calls.*reasoning_content.*trusted_roles"):
        qwen[0].encode_chat([conversation("2+2", reply)])


def test_a_special_token_that_the_template_lacks_is_a_control_token_too():
    layer, reference = small(flags={"<think>": ["special"], "</think>": ["special"]})
    chat = conversation("2+2", "<think>add</think>4")
    with pytest.raises(ValueError, match="spells the control token '<think>'"):
        layer.core.encode_chat([chat])
    rows = layer.core.encode_chat([chat], trusted_roles=["assistant"])
    assert rows.to_list() == expected_ids(with_template(reference), [chat])


@pytest.mark.parametrize("name", ["qwen3", "qwen3_coder", "qwen3_vl", "llama3_1"])
def test_conversations_as_people_store_them(name):
    ours, reference = pair(name)
    clean = {"messages": [message("user", "ab"), call({"city": "é"})], "tools": TOOLS}
    parts = [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}][
        : 1 if name == "llama3_1" else 2
    ]
    parts[0]["text"] = "ab"[: 3 - len(parts)]
    stored = [message("user", parts, tool_calls=None), call('{"city": "é"}') | {"content": None}]
    record, expected = (
        {"messages": stored, "tools": json.dumps(TOOLS)},
        [applied(reference, clean)["input_ids"]],
    )
    table = pa.Table.from_pylist([clean])
    for source in record, [json.dumps(record)], pd.DataFrame([record]), table, table.to_pandas():
        assert ours.encode_chat(source).to_list() == expected
    assert ours.encode_chat(stored, TOOLS).to_list() == expected


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        ([], "Expected a list of messages"),
        ({"text": "hi"}, 'no "messages"'),
        ([{"speaker": "human", "value": "hi"}], "Message 0: Expected a dict"),
        ([call("[1]")], '"arguments" is a JSON object'),
        ({"messages": CHAT, "chat_template_kwargs": {"messages": []}}, "chat_template_kwargs"),
        ([{"role": "user"}], 'no "content"'),
        ([message("user", [{"type": "image_url"}])], "Only parts such as"),
        ([message("user", "\ud800")], "lone surrogate"),
        ([message("user", "", weight=0.5)], '"weight" is 0 or 1'),
        ([message("user", "", extra={1})], "more than JSON can"),
        (conversation("stop"), "template rejects it: No <end> here"),
        (conversation("grow"), "template rejects it: it needs over 512 MiB"),
    ],
)
def test_a_bad_conversation_gives_its_row_or_is_skipped(bad, reason, strict):
    with pytest.raises(ValueError, match=f"Row 1: .*{reason}.*on_error"):
        strict.encode_chat([CHAT, bad, CHAT])
    rows = strict.encode_chat([CHAT, bad, CHAT], on_error="skip")
    assert (rows.text_index.tolist(), list(rows.skipped)) == ([0, 2], [1])


@pytest.fixture(scope="module")
def strict():
    checks = """{% set first = messages[0].content %}
        {%- if first == 'stop' %}{{ raise_exception('No <end> here') }}{% endif %}
        {%- if first == 'grow' %}{{ first * 2 ** 28 }}{% endif %}"""
    return small(checks + TAGGED)[0].core


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("{{ '<' ~ 'END' | lower ~ '>' }}", "puts '<end>' together"),
        ("{{ '<end>'[2:] }}", "cuts a control token apart"),
        ("{% for _ in range(99999) %}" * 3 + "{% endfor %}" * 3, "limit of 1 seconds"),
        ("{% for %}", "cannot compile"),
    ],
    ids=range(4),
)
def test_a_template_is_refused_by_name(source, reason, monkeypatch):
    monkeypatch.setattr(sandbox, "CPU_SECONDS", 1)
    with pytest.raises(ValueError, match=f"cannot be used: .*{reason}"):
        small(source)[0].core.encode_chat([CHAT])


def test_a_template_that_gathers_its_output_first_has_a_mask_too():
    source = "{% set all %}" + TAGGED + "{% endset %}{{ all }}"
    layer, reference = small(source)
    assert learned(layer.core, CHAT) == "one<end>two<end>"
    expected = expected_ids(with_template(reference, source), [CHAT])
    assert layer.core.encode_chat([CHAT]).to_list() == expected


def test_the_date_and_variables():
    tokenizer = small("{{ strftime_now('%d %b %Y') }} {{ note }}" + TAGGED)[0].core
    options = {"date": datetime.date(2025, 1, 31), "template_variables": {"note": "<end>"}}
    rows = tokenizer.encode_chat([CHAT], **options)
    assert tokenizer.decode(rows[0], skip_special_tokens=True).startswith("31 Jan 2025 <end><user>")


@settings(max_examples=40)
@given(st.lists(st.sampled_from(["hi", "", "é", " hi hi"]), min_size=1, max_size=30), st.booleans())
def test_the_oldest_exchanges_go_first(tagged, contents, prompted):
    ours, reference = tagged
    tails = [conversation(*contents[at:], system="hi") for at in range(0, len(contents), 2)]
    fitting = [row for row in expected_ids(reference, tails, prompted) if len(row) <= 24]
    rows = ours.replace(sequence_length=24).encode_chat(tails[:1], add_generation_prompt=prompted)
    assert rows.to_list() == fitting[:1] and rows.padded()["assistant_mask"].shape == (1, 24)


@pytest.mark.parametrize("word", ["hi", " " * 40 + "hi"], ids=["dense", "trimmed"])
def test_exchanges_far_beyond_the_length_are_never_rendered(word):
    limit = "{{ raise_exception('Too many') if messages | length > 400 }}"
    source = limit + TAGGED.replace("message.content", "message.content | trim")
    layer, reference = small(source)
    chat = conversation(*(f"{word}{at}" for at in range(6000)), system="hi")
    tails = [[chat[0], *chat[-size:]] for size in range(60, 0, -2)]
    rows = expected_ids(with_template(reference, source), tails)
    fitting = next(row for row in rows if len(row) <= 128)
    assert layer.core.replace(sequence_length=128).encode_chat([chat, CHAT]).to_list()[0] == fitting


def test_a_last_exchange_that_does_not_fit_is_refused(tagged):
    chats = [CHAT, conversation("hi", "one", "so", "x" * 50)]
    rows = tagged[0].replace(sequence_length=24).encode_chat(chats, on_error="skip")
    assert len(rows) == 1 and "sequence_length=24 tokens for its last exchange" in rows.skipped[1]


@pytest.mark.parametrize("name", ["qwen3", "llama3_1", "glm4moe", "gptoss"])
@pytest.mark.parametrize("start", ["The answer", "The answer is ", ""])
def test_a_reply_can_be_continued(name, start):
    ours, reference = pair(name)
    chat = conversation("hi", "one", "so", start)
    rows = ours.encode_chat([chat], continue_final_message=True)
    assert rows.to_list() == expected_ids(reference, [chat], continue_final_message=True)
    assert ours.decode(rows[0][rows.assistant_mask]).rstrip().endswith(start.strip())


def test_only_a_reply_can_be_continued(qwen):
    with pytest.raises(ValueError, match="needs a last reply"):
        qwen[0].encode_chat([CHAT[:1]], continue_final_message=True)
    with pytest.raises(ValueError, match="Give only one"):
        qwen[0].encode_chat([CHAT], add_generation_prompt=True, continue_final_message=True)


def test_a_record_has_its_own_variables(qwen):
    ours, reference = qwen
    records = [{"messages": CHAT[:1], "chat_template_kwargs": {"enable_thinking": False}}, CHAT[:1]]
    expected = [expected_ids(reference, CHAT[:1], True, enable_thinking=on) for on in (False, True)]
    assert ours.encode_chat(records, add_generation_prompt=True).to_list() == expected
    forging = {"messages": CHAT, "chat_template_kwargs": {"bos_token": "<end>"}}
    assert small()[0].core.encode_chat(forging).to_list()[0][:5] == list(b"<end>")


def test_a_folder_gives_templates_and_tokens_as_in_transformers(tmp_path):
    import transformers

    _, reference = small(flags={"<sep>": ["special"]})
    named = "{{ bos_token }}{{ sep_token }}{{ eot_token }}{{ max_tokens }}"
    sources = {"default": named + TAGGED, "tool_use": "{{ tools | tojson }}" + TAGGED}
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=reference, chat_template=sources, eos_token="<end>", sep_token="<sep>"
    ).save_pretrained(tmp_path / "theirs")
    theirs = transformers.AutoTokenizer.from_pretrained(tmp_path / "theirs")
    ours = Tokenizer.from_pretrained(tmp_path / "theirs")
    ours.save_pretrained(tmp_path / "again")
    records = [{"messages": CHAT}, {"messages": CHAT, "tools": TOOLS}]
    expected = [applied(theirs, record)["input_ids"] for record in records]
    for same in (
        ours,
        pickle.loads(pickle.dumps(ours)),
        Tokenizer.from_pretrained(tmp_path / "again"),
    ):
        assert (same.start_token, same.encode_chat(records).to_list()) == ("<s>", expected)
    assert ours.replace(start_token="<s>").encode_chat(CHAT)[0][0] == ours.start_token_id
    with pytest.raises(ValueError, match="does not write the tool"):
        ours.replace(chat_template=TAGGED).encode_chat(records)


def test_a_template_that_loops_on_every_row_is_stopped_after_two_limits(monkeypatch):
    monkeypatch.setattr(sandbox, "CPU_SECONDS", 0.3)
    started, start = [], sandbox.subprocess.Popen
    monkeypatch.setattr(
        sandbox.subprocess, "Popen", lambda *a, **k: started.append(1) or start(*a, **k)
    )
    endless = "{% for _ in range(99999) %}" * 3 + "{% endfor %}" * 3
    source = "{% if messages[0].content == 'hi' %}" + endless + "{% endif %}" + TAGGED
    with pytest.raises(ValueError, match="Row 0: .*limit of 0.3 seconds"):
        small(source)[0].core.encode_chat([CHAT] * 20)
    assert len(started) == 2


def _encode_in_a_child(results, tokenizer):
    results.put(tokenizer.encode_chat([CHAT]).to_list())


def test_threads_fork_and_pickle(qwen):
    ours, reference = qwen
    expected = [[applied(reference, record)["input_ids"]] for record in conversations() * 5]
    with ThreadPoolExecutor(4) as threads:
        assert [
            rows.to_list() for rows in threads.map(ours.encode_chat, conversations() * 5)
        ] == expected
    context, expected = multiprocessing.get_context("fork"), expected_ids(reference, [CHAT])
    context.Process(target=_encode_in_a_child, args=(results := context.Queue(), ours)).start()
    assert results.get(timeout=60) == ours.encode_chat([CHAT]).to_list() == expected
    assert pickle.loads(pickle.dumps(ours)).encode_chat([CHAT]).to_list() == expected


def test_a_template_is_needed_and_is_not_a_file_name():
    with pytest.raises(ValueError, match="no chat template"):
        Tokenizer({"a": 0}, []).encode_chat([CHAT])
    with pytest.raises(ValueError, match="not its file name"):
        Tokenizer({"a": 0}, [], chat_template="chat.jinja")


@pytest.mark.parametrize("name", ["glm4moe", "qwen3_vl", "llama3_1"])
@pytest.mark.parametrize("result", [{"image": None}, [{"type": "file", "name": "a"}], [], 21, None])
def test_a_result_may_be_any_json(name, result):
    tokenizer = pair(name)[0]
    rows = tokenizer.encode_chat([[CHAT[0], call({}), message("tool", result)]])
    assert json.dumps(result) in tokenizer.decode(rows[0])


def test_an_empty_list_of_calls_is_no_call():
    ours, reference = pair("deepseekv3")
    stored = [one | {"tool_calls": []} for one in CHAT]
    assert ours.encode_chat([stored]).to_list() == expected_ids(reference, [CHAT])


def test_tags_count_only_where_they_can_be_placed():
    assert learned(small("{# {% generation %} #}" + TAGGED)[0].core, CHAT) == "one<end>two<end>"
    macro = "{% macro f() %}a{% generation %}b{% endgeneration %}{% endmacro %}{{ f() }}"
    with pytest.raises(ValueError, match="outside macros"):
        small(macro)[0].core.encode_chat([CHAT])


def test_a_sandbox_that_was_ended_meanwhile_starts_again(monkeypatch):
    started, start = [], sandbox.subprocess.Popen
    monkeypatch.setattr(
        sandbox.subprocess, "Popen", lambda *a, **k: started.append(start(*a, **k)) or started[-1]
    )
    tokenizer = small()[0].core
    assert learned(tokenizer, CHAT) == "one<end>two<end>"
    started[0].kill(), started[0].wait()
    assert learned(tokenizer, CHAT) == "one<end>two<end>"
