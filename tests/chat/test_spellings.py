"""However one conversation is stored, it gives the same ids."""

import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from keras_bpe.documents import read_documents
from tests.support.chat import conversation, expected_ids
from tests.support.chat_shapes import calling
from tests.support.chat_templates import applied, message, pair

ASK = message("user", "Hi")


def tool(name, key):
    schema = {"type": "object", "properties": {key: {"type": "string", "description": "Text"}}}
    return {
        "type": "function",
        "function": {"name": name, "description": "A", "parameters": schema},
    }


RECORDS = [
    {"messages": [ASK, calling({"port": "Brest"})], "tools": [tool("weather", "port")]},
    {"messages": [ASK, calling({"day": 3})], "tools": [tool("weather", "day")]},
]


@pytest.mark.parametrize(
    "stored",
    [
        [message(" System", "Be"), message("Human", "Hi"), message("GPT ", "Yes")],
        [message("system", "Be"), message("USER", "Hi"), message("model", "Yes", weight=None)],
        {
            "system": "Be",
            "conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Yes"}],
        },
        {"system": "Be", "prompt": "Hi", "completion": "Yes"},
        {"prompt": conversation("Hi", system="Be"), "completion": [message("assistant", "Yes")]},
    ],
)
def test_roles_and_records(stored, tmp_path):
    ours, reference = pair("qwen3")
    sources = [[stored], [json.dumps(stored)]]
    if isinstance(stored, dict):
        table = pd.DataFrame([stored])
        table.to_parquet(tmp_path / "a.parquet")
        table.to_json(tmp_path / "a.json", orient="records")
        table.map(lambda v: v if isinstance(v, str) else json.dumps(v)).to_csv(tmp_path / "a.csv")
        sources += [table, *(read_documents(path, chat=True) for path in tmp_path.iterdir())]
    expected = expected_ids(reference, [conversation("Hi", "Yes", system="Be")])
    for source in sources:
        assert ours.encode_chat(source).to_list() == expected


def test_only_the_completion_is_learned():
    record = {"prompt": conversation("a", "b", "c"), "completion": [message("assistant", "d")]}
    ours = pair("smollm2")[0]
    rows = ours.encode_chat(record)
    assert ours.decode(rows.token_ids[rows.assistant_mask]) == "d<|im_end|>"


@pytest.mark.parametrize(
    "name",
    ["gemma4", "qwen3", "qwen3_coder", "deepseekv3", "llama.cpp/deepseek-ai-DeepSeek-V3.1"],
)
def test_calls(name):
    ours, arguments = pair(name)[0], {"port": "Brést", "day": None}
    plain = {"name": "weather", "arguments": arguments}
    stored = [
        calling(arguments),
        calling(json.dumps(arguments, indent=1), content=None),
        calling(arguments, reasoning_content=""),
        {"role": "assistant", "tool_calls": json.dumps([plain])},
        {"role": "assistant", "function_call": plain},
        {"from": "function_call", "value": json.dumps(plain)},
    ]
    first, *others = ours.encode_chat([[ASK, one] for one in stored]).to_list()
    assert others == [first] * len(others) and "Brést" in ours.decode(first)
    assert "{{" not in ours.decode(first)


def test_a_call_that_the_template_writes_only_beside_a_content_of_none():
    ours = pair("deepseekv3_v3")[0]
    for content in None, "":
        rows = ours.encode_chat([[ASK, calling({"port": "Brest"}, content=content)]])
        assert '{"port": "Brest"}' in ours.decode(rows.token_ids[rows.assistant_mask])


def test_the_nulls_of_a_table_are_no_arguments(tmp_path):
    import datasets

    ours, reference = pair("qwen3")
    pq.write_table(table := pa.Table.from_pylist(RECORDS), path := tmp_path / "a.parquet")
    expected = [applied(reference, record)["input_ids"] for record in RECORDS]
    dataset, from_file = datasets.Dataset(table), read_documents(path, chat=True)
    for source in table, table.to_pylist(), pd.read_parquet(path), dataset, from_file:
        assert ours.encode_chat(source).to_list() == expected


def test_a_map_is_an_object():
    ours, reference = pair("qwen3")
    function = pa.struct({"name": pa.string(), "arguments": pa.map_(pa.string(), pa.string())})
    calls = pa.list_(pa.struct({"function": function}))
    kind = pa.list_(pa.struct({"role": pa.string(), "content": pa.string(), "tool_calls": calls}))
    chats = [[ASK, calling(arguments)] for arguments in ({"port": "Brest"}, {})]
    table = pa.table({"messages": pa.array(chats, kind)})
    for source in table, table.to_pandas():
        assert ours.encode_chat(source).to_list() == expected_ids(reference, chats)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_a_file_in_another_encoding_is_named_and_can_be_read(encoding, tmp_path):
    chat = conversation("café", "oui")
    path = tmp_path / "chats.jsonl"
    path.write_text(json.dumps({"messages": chat}, ensure_ascii=False) + "\r\n", encoding)
    with pytest.raises(ValueError, match="chats.jsonl.*Line 1 is not UTF-8.*encoding"):
        list(read_documents(path, chat=True))
    ours, reference = pair("qwen3")
    rows = ours.encode_chat(read_documents(path, chat=True, encoding=encoding))
    assert rows.to_list() == expected_ids(reference, [chat])


def test_nothing_of_a_record_is_dropped():
    ours, reference = pair("qwen3")
    expected = expected_ids(reference, [conversation("Hi", "Yes", system="Hi")])
    assert (
        ours.encode_chat({"system": "Hi", "messages": [ASK], "completion": "Yes"}).to_list()
        == expected
    )
    bare = {"messages": RECORDS[0]["messages"], "functions": [RECORDS[0]["tools"][0]["function"]]}
    assert ours.encode_chat(bare).to_list() == [applied(reference, RECORDS[0])["input_ids"]]


def test_an_integer_that_pandas_has_rounded_is_refused():
    rows = [{"messages": [ASK, calling(arguments)]} for arguments in ({"id": 2**60 + 1}, {"a": 1})]
    with pytest.raises(ValueError, match="pandas .* last digits"):
        pair("qwen3")[0].encode_chat(pa.Table.from_pylist(rows).to_pandas())
