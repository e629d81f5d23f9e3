"""Packing conversations."""

import json
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_bpe import Shards, pack, read_shards
from keras_bpe.cli.main import main
from keras_bpe.core.chat_packing import ChatPacker, best_fit
from keras_bpe.core.pack_options import job_for
from keras_bpe.documents import read_documents
from tests.support.chat_templates import TOOLS, applied, call, message, templates, tokenizers_for
from tests.support.packing import as_lists, contents, shard_contents
from tests.support.shards import DATA, FORMATS

pytestmark = pytest.mark.usefixtures("small_batches_in_a_scratch_folder")

LENGTH = 96
RECORDS = [
    {"messages": [message("user", "Ask " * (at % 7)), message("assistant", f"Reply {at}")]}
    for at in range(20)
]


@pytest.fixture(scope="module")
def qwen():
    return tokenizers_for(
        templates()["qwen2_5_training"].replace(
            "You are Qwen, created by Alibaba Cloud. You are a helpful assistant.", ""
        )
    )


def examples_in(rows):
    """The ids and the mask of each segment, which must follow the definition of a row."""
    found = []
    for x, labels, weights in as_lists(rows):
        ids, segments = np.array(x["token_ids"]), np.array(x["segment_ids"])
        assert x["padding_mask"] == (segments > 0).tolist()
        assert not np.array(weights)[segments == 0].any()
        for number in range(1, segments.max() + 1):
            own = np.flatnonzero(segments == number)
            assert np.array(x["positions"])[own].tolist() == list(range(len(own)))
            assert np.array(labels)[own[:-1]].tolist() == ids[own[1:]].tolist()
            assert weights[own[-1]] == 0
            found.append((ids[own].tolist(), [0, *np.array(weights)[own[:-1]].tolist()]))
    return sorted(found)


def expected(reference, records):
    rows = (applied(reference, record, return_assistant_tokens_mask=True) for record in records)
    return sorted((row["input_ids"], row["assistant_masks"]) for row in rows)


def run(tokenizer, corpus, out, *options, length=LENGTH):
    tokenizer.save_pretrained("model")
    return main(
        [
            "pack",
            "model",
            corpus,
            "--chat",
            f"--sequence-length={length}",
            "--rows-per-shard=3",
            "-o",
            out,
            *options,
        ]
    )


def save(records, name="chats.jsonl"):
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))
    return name


@pytest.mark.parametrize("format", FORMATS)
def test_each_conversation_lies_whole_in_a_row_of_the_dataset_and_of_the_shards(qwen, format):
    rows = pack(RECORDS, qwen[0], LENGTH, chat=True)
    assert examples_in(rows) == expected(qwen[1], RECORDS)
    assert run(qwen[0], save(RECORDS), "out", f"--format={format}") == 0
    assert as_lists(Shards("out")) == as_lists(read_shards("out")) == as_lists(rows)


def test_the_sample_is_read(qwen):
    assert examples_in(Shards(DATA / "shards_v2_chat")) == expected(qwen[1], RECORDS[:4])
    assert as_lists(read_shards(DATA / "shards_v2_chat")) == as_lists(
        Shards(DATA / "shards_v2_chat")
    )


def test_every_format_of_records_gives_the_same_shards(qwen):
    records = [{"messages": [message("user", "Hi"), call({"city": "é"})], "tools": TOOLS}] * 2
    table = pd.DataFrame(records)
    (
        table.to_parquet("a.parquet"),
        table.to_feather("a.arrow"),
        table.to_json("a.json", orient="records"),
    )
    table.map(json.dumps).to_csv("a.csv")
    for corpus in save(records), "a.parquet", "a.arrow", "a.json", "a.csv":
        assert run(qwen[0], corpus, f"{corpus}.out", length=1024) == 0
        assert shard_contents(f"{corpus}.out") == shard_contents("chats.jsonl.out")
    renamed = table.rename(columns={"messages": "turns"})
    assert examples_in(pack(renamed, qwen[0], 1024, chat=True, text_key="turns")) == expected(
        qwen[1], records
    )
    assert examples_in(Shards("a.csv.out")) == expected(qwen[1], records)


def test_long_and_bad_conversations_are_errors_or_are_counted(qwen, capsys):
    long = {"messages": [message("user", "Hi"), message("assistant", "x" * 200)]}
    records = [*RECORDS, long, {"messages": []}]
    for option, problem in (
        ("--too-long=cut", "chats.jsonl, line 22: Expected"),
        ("--on-error=skip", "chats.jsonl, line 21 has"),
    ):
        assert run(qwen[0], save(records), option[2:], option) == 1
        assert problem in capsys.readouterr().err
    assert run(qwen[0], save(records), "out", "--on-error=skip", "--too-long=drop") == 0
    assert "cut: 0, dropped: 1, skipped: 1" in capsys.readouterr().err
    assert examples_in(Shards("out")) == expected(qwen[1], RECORDS)
    records.append(long["messages"] + RECORDS[0]["messages"])
    with pytest.warns(UserWarning, match="Of 23 conversations, 1 were cut, and 1 were dropped"):
        found = examples_in(
            pack(records, qwen[0], LENGTH, chat=True, too_long="cut", on_error="skip")
        )
    assert found == expected(qwen[1], [*RECORDS, RECORDS[0]])


def test_an_interrupted_job_resumes_with_its_counts(qwen, monkeypatch):
    corpus, options = save([{"messages": []}, *RECORDS * 2]), ["--on-error=skip", "--format=npy"]
    tokenize = ChatPacker.tokenize

    def interrupted(self, records):
        if int(records[0].place.rpartition(" ")[2]) > 31:
            raise KeyboardInterrupt
        return tokenize(self, records)

    with monkeypatch.context() as patch:
        patch.setattr(ChatPacker, "tokenize", interrupted)
        assert run(qwen[0], corpus, "out", *options) == 130
    assert Path("out/receipt-000001.json").exists()
    assert run(qwen[0], corpus, "out", *options) == run(qwen[0], corpus, "whole", *options) == 0
    assert contents("out") == contents("whole")


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({}, "with chat=True"),
        ({"too_long": "cut"}, "too_long is for conversations"),
        ({"chat": True, "add_start_token": True}, "is for documents"),
    ],
)
def test_options_of_the_other_kind_are_refused(qwen, options, problem):
    with pytest.raises(ValueError, match=problem):
        pack(RECORDS, qwen[0], LENGTH, **options)


@given(st.lists(st.integers(0, 10)))
def test_best_fit_places_each_once_and_no_two_rows_would_fit_in_one(lengths):
    rows = best_fit(lengths, 10)
    assert sorted(sum(rows, [])) == [at for at, length in enumerate(lengths) if length]
    sizes = sorted(sum(lengths[at] for at in row) for row in rows)
    assert all(size <= 10 for size in sizes) and (len(sizes) < 2 or sizes[0] + sizes[1] > 10)


def test_best_fit_fills_rows():
    chance = random.Random(0)
    lengths = [min(2048, int(chance.lognormvariate(6, 0.8))) for _ in range(1000)]
    assert sum(lengths) / len(best_fit(lengths, 2048)) / 2048 > 0.99


def test_no_row_is_spent_on_what_has_nothing_to_learn(qwen):
    records = [
        RECORDS[0],
        [message("user", "Hi")],
        [message("user", "x" * 200), message("assistant", "")],
    ]
    reading, packer = job_for(qwen[0], LENGTH, {"chat": True})
    with pytest.raises(ValueError, match="Row 1: It has nothing to learn"):
        packer.tokenize(list(read_documents(records, reading)))
    with pytest.warns(UserWarning, match="nothing to learn: 1, first at row 1"):
        found = examples_in(
            pack(records, qwen[0], LENGTH, chat=True, too_long="cut", on_error="skip")
        )
    assert found == expected(qwen[1], RECORDS[:1])


def test_the_report_gives_reasons_without_the_conversations_own_words(qwen, capsys):
    bad = [{"messages": [{"role": "user", "secret": at}]} for at in range(50)]
    lines = [*map(json.dumps, [*bad, RECORDS[0]]), *(f'{{"secret {at}": [' for at in range(49))]
    Path("bad.jsonl").write_text("\n".join(lines))
    assert run(qwen[0], "bad.jsonl", "out", "--on-error=skip") == 0
    skipped = Shards("out").manifest["skipped"]
    assert [entry["count"] for entry in skipped.values()] == [50, 49]
    assert "secret" not in json.dumps(skipped) and "skipped: 99\n" in capsys.readouterr().err
    Path("bad.jsonl").write_text("\n".join(lines[51:]))
    assert run(qwen[0], "bad.jsonl", "none", "--on-error=skip") == 1
    assert "not JSON: 49" in capsys.readouterr().err
