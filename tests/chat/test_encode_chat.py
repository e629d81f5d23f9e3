"""`Tokenizer.encode_chat`."""

import datetime
import json
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pyarrow as pa
import pytest

from keras_bpe import Tokenizer
from keras_bpe.chat import sandbox
from tests.support import real_tokenizers
from tests.support.chat import (
    TAGGED,
    conversation,
    expected_ids,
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
    templates,
    tokenizers_for,
)
from tests.support.random_text import TRICKY, mixtures
from tests.support.variants import mostly_in_integration

CHAT = conversation("hi", "one", "so", "two")


def learned(tokenizer, messages, **options):
    rows = tokenizer.encode_chat([messages], **options)
    return tokenizer.decode(rows.token_ids[rows.assistant_mask])


@pytest.fixture(scope="module")
def qwen():
    return tokenizers_for(templates()["qwen3"])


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
        ("glm4moe", "\n<think></think>\none<|user|>\n<think></think>\ntwo"),
        ("cohere2", "{}<|END_RESPONSE|><|END_OF_TURN_TOKEN|>" * 2),
        ("gptoss", "<|channel|>final<|message|>one<|end|><|channel|>final<|message|>two<|return|>"),
        ("olmo3_instruct", "one<|im_end|>two</s>"),
        ("mistral", " one</s> two</s>"),
    ],
)
def test_the_mask_runs_from_the_prompt_through_the_stop_token(name, expected):
    assert learned(tokenizers_for(templates()[name])[0], CHAT) == expected.format("one", "two")


@pytest.mark.parametrize("name", ["qwen3", "qwen3_training", "glm4moe_training", "mistral_large_4"])
def test_weight_0_takes_a_reply_out_of_the_mask(name):
    tokenizer = tokenizers_for(templates()[name])[0]
    text = learned(tokenizer, [CHAT[0], CHAT[1] | {"weight": 0}, CHAT[2], CHAT[3] | {"weight": 1}])
    assert "one" not in text and "two" in text and text.count("<|user|>") <= 1


def test_inline_thinking_is_text_unless_the_role_is_trusted(qwen):
    ours, reference = qwen
    inline = conversation("2+2", "<think>\nadd\n</think>\n\n4")
    expected = expected_ids(reference, [inline])
    assert ours.encode_chat([inline], trusted_roles=["assistant"]).to_list() == expected
    assert (
        ours.encode_chat(
            [[inline[0], message("assistant", "4", reasoning_content="add")]]
        ).to_list()
        == expected
    )
    with pytest.warns(UserWarning, match="reasoning_content.*trusted_roles"):
        assert ours.encode_chat([inline]).to_list() != expected


@pytest.mark.parametrize("name", ["qwen3", "qwen3_coder", "qwen3_vl", "llama3_1"])
def test_conversations_as_people_store_them(name):
    ours, reference = tokenizers_for(templates()[name])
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
        ({"text": "hi"}, 'no key "messages"'),
        ([{"from": "human", "value": "hi"}], "Message 0: Expected a dict"),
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
        ("{% set x = 'end' %}{{ '<' ~ x ~ '>' }}", "puts '<end>' together"),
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


def test_a_template_that_hides_its_turns_gives_ids_but_no_mask():
    source = "{% set all %}" + TAGGED + "{% endset %}{{ all }}"
    layer, reference = small(source)
    with pytest.warns(UserWarning, match="no assistant_mask"):
        rows = layer.core.encode_chat([CHAT])
    assert rows.assistant_mask is None
    assert rows.to_list() == expected_ids(with_template(reference, source), [CHAT])


def test_the_date_variables_and_length():
    tokenizer = small("{{ strftime_now('%d %b %Y') }} {{ note }}" + TAGGED)[0].core
    options = {"date": datetime.date(2025, 1, 31), "template_variables": {"note": "<end>"}}
    rows = tokenizer.replace(sequence_length=18).encode_chat([CHAT], **options)
    assert tokenizer.decode(rows[0], skip_special_tokens=True) == "31 Jan 2025 <end>"
    assert rows.padded()["assistant_mask"].shape == (1, 18)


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
@pytest.mark.parametrize("result", [{"image": None}, [{"type": "hotel"}], [], 21])
def test_a_result_may_be_any_json(name, result):
    tokenizer = tokenizers_for(templates()[name])[0]
    rows = tokenizer.encode_chat([[CHAT[0], call({}), message("tool", result)]])
    assert json.dumps(result) in tokenizer.decode(rows[0])


def test_an_empty_list_of_calls_is_no_call():
    ours, reference = tokenizers_for(templates()["deepseekv3"])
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
