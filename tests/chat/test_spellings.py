"""However one conversation is stored, it gives the same ids."""

import json
import re

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import keras_bpe
from tests.support.chat import conversation, expected_ids, learned
from tests.support.chat_shapes import calling
from tests.support.chat_templates import applied, message, pair
from tests.support.corpora import documents_in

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
        [message("developer", "Be"), ASK, message("assistant", "Yes")],
        {"system": "Be", "prompt": "Hi", "completion": "Yes"},
        {"system_prompt": "Be", "prompt": "Hi", "response": "Yes", "label": True},
        {"system": "Be", "instruction": "Hi", "input": "", "output": "Yes"},
        {"system": "Be", "instruction": "Hi", "output": "Yes", "prompt": "### Hi ### Yes"},
        {"prompt": "Hi", "messages": conversation("Hi", "Yes", system="Be")},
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
        sources += [table, *(documents_in(path, chat=True) for path in tmp_path.iterdir())]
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
    dataset, from_file = datasets.Dataset(table), documents_in(path, chat=True)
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
        list(documents_in(path, chat=True))
    ours, reference = pair("qwen3")
    rows = ours.encode_chat(documents_in(path, chat=True, encoding=encoding))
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


def test_alpacas_input_and_history_are_read():
    ours, reference = pair("qwen3")
    alpaca = {"instruction": "Add", "input": "2 2", "output": "4", "history": [["Hi", "Yes"]]}
    dolly = {"instruction": "Add", "context": "2 2", "response": "4"}
    chats = [conversation("Hi", "Yes", "Add\n\n2 2", "4"), conversation("Add\n\n2 2", "4")]
    assert ours.encode_chat([alpaca, dolly]).to_list() == expected_ids(reference, chats)


@pytest.mark.parametrize(
    ("prompt", "chosen"),
    [("Hi", "Yes"), ([ASK], [message("assistant", "Yes")]), ("Hi", conversation("Hi", "Yes"))],
)
def test_the_chosen_reply_keeps_its_prompt(prompt, chosen, tmp_path):
    ours, reference = pair("qwen3")
    records = [{"prompt": prompt, "chosen": chosen, "rejected": chosen}]
    pq.write_table(pa.Table.from_pylist(records), path := tmp_path / "a.parquet")
    for source in records, path:
        rows = ours.encode_chat(documents_in(source, chat=True, text_key="chosen"))
        assert rows.to_list() == expected_ids(reference, [conversation("Hi", "Yes")])


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        ({"prompt": "Hi", "completion": "No", "label": False}, "label is False"),
        ({"messages": conversation("Hi", "No"), "kto_tag": False}, "label is False"),
        ({"prompt": "Hi", "instruction": "Be", "response": "No"}, "both a .prompt. and"),
        ({"instruction": "Hi", "output": "No", "history": ["ab"]}, "pairs"),
    ],
)
def test_a_record_that_would_teach_something_else_is_refused(record, reason, tmp_path):
    pq.write_table(pa.Table.from_pylist([record]), path := tmp_path / "a.parquet")
    for source in [record], pd.DataFrame([record]), documents_in(path, chat=True):
        with pytest.raises(ValueError, match=f"Row 0: .*{reason}"):
            pair("qwen3")[0].encode_chat(source)


@pytest.mark.parametrize("key", ["train", "training", "loss"])
def test_other_names_of_the_weight(key):
    chat = conversation("a", "b", "c", "d")
    chat[1][key], chat[3][key] = False, True
    assert learned(pair("smollm2")[0], chat) == "d<|im_end|>"


def two_calls(ids):
    reply = calling({"port": "Brest"}, {"day": 3})
    calls = [one | {"id": id} for one, id in zip(reply["tool_calls"], ids, strict=True)]
    results = [message("tool", f"Result {at}", tool_call_id=id) for at, id in enumerate(ids)]
    return [ASK, reply | {"tool_calls": calls}, *results, message("assistant", "Yes")]


@pytest.mark.parametrize(
    "name", ["qwen3", "gemma4", "llama.cpp/mistralai-Mistral-Nemo-Instruct-2407"]
)
def test_results_stay_with_their_calls_whatever_their_ids(name):
    ours, reference = pair(name)
    openai = two_calls(["call_" + letter * 24 for letter in "ab"])
    functions = [one["function"] for one in openai[1]["tool_calls"]]
    sharegpt = [
        {"from": "human", "value": "Hi"},
        {"from": "function_call", "value": json.dumps(functions)},
        *({"from": "observation", "value": f"Result {at}"} for at in range(2)),
        {"from": "gpt", "value": "Yes"},
    ]
    swapped = [openai[at] for at in (0, 1, 3, 2, 4)]
    rows = ours.encode_chat([openai, swapped, sharegpt]).to_list()
    made_up = re.findall(r'"id": "(\w+)"', ours.decode(rows[0])) or ["a", "b"]
    assert len(set(made_up)) == 2
    assert rows == expected_ids(reference, [two_calls(made_up)]) * 3
    own = two_calls(["abcdefghi", "123456789"])
    assert ours.encode_chat([own]).to_list() == expected_ids(reference, [own])


# Each makes `datasets` store other fields as JSON. It leaves out the quotes of "4".
MIXED = {
    "contents": [
        {"messages": conversation("Hi", "Yo\nthere", "2+2", "4", "As JSON", '{"a":  [4]}')},
        {"messages": conversation([{"type": "text", "text": "a/é"}], "null")},
    ],
    "tools": [
        {
            "messages": [ASK, calling(arguments), message("tool", '{"t":  6}'), ASK],
            "tools": [tool("weather", *arguments)],
        }
        for arguments in ({"port": "4"}, {"day": None})
    ],
}


@pytest.mark.parametrize("mixed", MIXED)
def test_what_datasets_stores_as_json_is_read_as_json(mixed, tmp_path):
    import datasets

    (ours, reference), records = pair("qwen3"), MIXED[mixed]
    (lines := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
    dataset = datasets.Dataset.from_list(records, on_mixed_types="use_json")
    assert "Json(" in repr(dataset.features)
    dataset.to_parquet(parquet := tmp_path / "a.parquet")
    dataset.save_to_disk(tmp_path / "saved")
    files = lines, parquet, tmp_path / "saved", *(tmp_path / "saved").glob("*.arrow")
    as_text = json.dumps(records).replace('[{"type": "text", "text": "a/\\u00e9"}]', '"a/é"')
    expected = [applied(reference, record)["input_ids"] for record in json.loads(as_text)]
    tables = (
        dataset,
        dataset.to_iterable_dataset(),
        pq.read_table(parquet),
        pd.read_parquet(parquet),
    )
    for source in *tables, *(documents_in(path, chat=True) for path in files):
        assert ours.encode_chat(source).to_list() == expected
    mapped = dataset.map(lambda batch: {"ids": ours.encode_chat(batch).to_list()}, batched=True)
    assert list(mapped["ids"]) == expected
    for source in dataset, *files:
        ((x, _, _),) = keras_bpe.pack(source, ours, 2048, chat=True).as_numpy_iterator()
        assert x["token_ids"][x["padding_mask"]].tolist() == expected[0] + expected[1]


def test_a_batch_is_its_rows_and_splits_are_refused():
    import datasets

    ours, reference = pair("qwen3")
    chats = [conversation("a", "b"), conversation("c", "d")]
    for batch in {"messages": chats}, {"prompt": ["a", "c"], "completion": ["b", "d"]}:
        assert ours.encode_chat(batch).to_list() == expected_ids(reference, chats)
    splits = datasets.DatasetDict(train=datasets.Dataset.from_dict({"messages": chats}))
    with pytest.raises(TypeError, match=r"splits .*dataset\['train'\]"):
        ours.encode_chat(splits)


def test_no_part_of_a_record_is_lost(tmp_path):
    ours, reference = pair("qwen3")
    question, reply = conversation("a\n\nb\n\nc", "Yes")
    (path := tmp_path / "a.csv").write_text("Instruction,INPUT,context,Output\na,b,c,Yes\n")
    sources = [
        [{"messages": [question], "response": "Yes"}],
        [{"messages": [question, reply], "response": "Yes"}],
        documents_in(path, chat=True),
    ]
    spoken = ({"from": speaker, "value": "Yes"} for speaker in ("gpt", "chatgpt", "Bot", "ai"))
    for chosen in "Yes", [reply], *spoken, [question, reply]:
        records = [{"messages": [question], "chosen": chosen}]
        sources.append(documents_in(records, chat=True, text_key="chosen"))
    for source in sources:
        assert ours.encode_chat(source).to_list() == expected_ids(reference, [[question, reply]])
    with pytest.raises(ValueError, match="'chosen', 'rejected'.*text_key"):
        ours.encode_chat(documents_in([{"prompt": "a", "chosen": "b", "rejected": "c"}], chat=True))
    with pytest.raises(ValueError, match="label is 0"):
        ours.encode_chat([{"prompt": "a", "completion": "b", "label": 0}])
