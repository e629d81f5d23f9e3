"""Every format of records, as libraries write it and as people save it."""

import gzip
import io
import json
import random
from pathlib import Path
from unittest.mock import patch

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_bpe import DocumentCodec
from keras_bpe.documents import limit
from tests.support.corpora import documents_in
from tests.support.packing import save_as

NAMES = [
    *("a.jsonl", "a.json", "a.csv", "a.tsv", "a.parquet", "a.arrow"),
    *("a.jsonl.zst", "a.json.gz", "a.csv.bz2", "a.tsv.xz"),
]
TEXTS = st.lists(st.text(st.sampled_from('a,;"\t\r\n\\] é\ufeff\u2028🙂')), max_size=5)


def read(source, **options):
    return [document.decode() for document in documents_in(source, **options)]


def saved(name, content):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=20)
@given(TEXTS)
def test_texts_come_back(name, texts):
    with patch.object(limit, "CHUNK_BYTES", 3):
        has_rows_in_a_cell = "tsv" in name and any("\t" in text for text in texts)
        assert (
            read(save_as(name, texts), input_format="csv" if has_rows_in_a_cell else None) == texts
        )


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.CSV", '\ufeff"text";id\r\n"a;b";1\r\n;\r\n \r\n\r\né,;2\r\n'),
        ("a.csv", '\n,,\nid, text,\n1,a;b,\n2,"é,",,\n'),
        ("a.csv", "id\ttext\r1\ta;b\r2\té,\r"),
        ("a.json", '\ufeff\r\n[{"text": "a;b", "x": -Infinity},\r\n {"text": "é,"}]\r\n'),
        ("a.csv", 'id,TEXT\n1, "a;b"\n2, "é,"\n'),
        ("a.csv", 'id, text\n1, a;b\n2, "é,"\n'),
        ("a.csv", "sep=|\r\ntext\r\na;b\r\né,\r\n"),
        ("a.json", '["a;b", "é,"]'),
        ("a.json", '{"text": "a;b"}\n{"text": "é,"}'),
        ("a.jsonlines", '{"text": "a;b", "x": NaN}\n{"x": "\\ud800", "text": "é,"}'),
    ],
)
def test_files_as_people_save_them(name, content):
    with patch.object(limit, "CHUNK_BYTES", 2):
        assert read(saved(name, content)) == ["a;b", "é,"]
    assert read(
        saved(name, content.encode("utf-16-le")), text_key="text", encoding="utf-16-le"
    ) == [
        "a;b",
        "é,",
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "Reviews 2024\nid,text\n1,a\n", "only \\['Reviews 2024'\\].*If it is a title"),
        ("a.tsv", 'id\ttext\n1\t"Open\n2\tsecond\n3\tthird 12"\n', "each of which could be a row"),
        ("a.csv", "text\nhello,\n", "2 cells for 1 columns"),
        ("a.csv", "text,text\na,b\n", "several columns"),
        ("a.csv", "id,text\n1,a,b\n", "Line 2 .*3 cells for 2 columns"),
        ("a.csv", '\nid,text\n1,"a\n2,b\n', "Line 4 .*unexpected end"),
        ("a.csv", "text\né".encode("latin-1"), "not UTF-8.*--input-encoding"),
        ("a.json", '[{"text": "a"}, {"text": "b', "Record 2 is damaged or cut short"),
        ("a.json", '[{"text": "a"}', "cut short.*after record 1"),
        ("a.json", '[{"text": "a"}][]', "More follows"),
        ("a.json", "[1]", "Record 1 is not an object"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.jsonl", '{"text": "\\ud800"}', "Line 1: 'text' has a lone surrogate"),
        ("a.jsonl.zst", b"\x28\xb5\x2f\xfd\x00", "no whole zstd file"),
        ("a.parquet", "text\na\n", "whole Parquet file"),
        ("a.arrow", "text\na\n", "whole Arrow file"),
        ("a.parquet.gz", gzip.compress(b""), "within a compressed file"),
        ("a.csv.gz", "version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "LFS pointer"),
    ],
    ids=range(18),
)
def test_a_bad_file_is_named_with_the_cause(name, content, message):
    with pytest.raises(ValueError, match=f"{name}: .*{message}"):
        read(saved(name, content), text_key="text")


def test_zstd_with_the_largest_window():
    frame = b"\x28\xb5\x2f\xfd\x00" + bytes([31 - 10 << 3])
    one_raw_block = (2 << 3 | 1).to_bytes(3, "little") + b"hi"
    assert read(saved("a.txt.zst", frame + one_raw_block)) == ["hi"]


def test_parquet_columns():
    columns = {"kind": pa.array(["a", "a", "b"]).dictionary_encode(), "id": [1, 2, 3]}
    pq.write_table(pa.table(columns | {"text": ["a", "b", None]}), "a.parquet", row_group_size=2)
    assert read("a.parquet", text_key="kind") == ["a", "a", "b"]
    with pytest.raises(ValueError, match="Row 2, counted from 0, has no 'text'"):
        read("a.parquet")
    with pytest.raises(ValueError, match="'id' must hold strings. It holds int64"):
        read("a.parquet", text_key="id")


@pytest.mark.parametrize("name", NAMES)
def test_a_damaged_file_is_read_or_named(name):
    content = Path(save_as(name, ["one", 'two "é"', "three\n"] * 3)).read_bytes()
    generator, refused = random.Random(0), 0
    for _ in range(60):
        at = generator.randrange(len(content))
        rest = content[at + 1 :] if generator.random() < 0.7 else b""
        try:
            list(
                documents_in(
                    saved(name, content[:at] + generator.randbytes(1) + rest), text_key="text"
                )
            )
        except ValueError as error:
            assert str(error).startswith(f"{name}: ")
            refused += 1
    assert refused


def test_a_parquet_page_is_held_to_its_checksum():
    options = {"compression": None, "write_statistics": False, "write_page_checksum": True}
    pq.write_table(pa.table({"Text": ["hello"]}), "a.parquet", **options)
    assert read("a.parquet") == ["hello"]
    with pytest.raises(ValueError, match="a.parquet: .*whole Parquet file"):
        read(saved("a.parquet", Path("a.parquet").read_bytes().replace(b"hello", b"jello")))


def test_a_name_says_what_a_file_holds_unless_an_option_does():
    line = '{"text": "a"}'
    files = [Path(saved("a.json", line)), Path(saved("b.csv", line))]
    with pytest.raises(ValueError, match="a.txt: text_key asks for records.*input_format"):
        read(saved("a.txt", line), text_key="text")
    assert read(files, input_format="text") == [line, line]
    assert read(files, input_format="jsonl") == ["a", "a"]
    stream = io.BytesIO(line.encode())
    assert read(stream, text_key="text") == ["a"] and not stream.closed


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.json", "a.jsonl"])
def test_another_encoding_is_refused_until_it_is_given(name, encoding):
    content = {
        "txt": "café",
        "csv": "text\r\ncafé",
        "json": '["café"]',
        "jsonl": '{"text": "café"}',
    }
    saved(name, content[name[2:]].encode(encoding))
    with pytest.raises(ValueError, match=f"{name}: .*not UTF-8.*encoding"):
        read(name)
    assert read(name, encoding=encoding) == ["café"]


def test_text_loses_only_its_byte_order_mark_and_a_binary_file_is_refused():
    for encoding in None, "utf-8":
        assert read(saved("a.txt", "\ufeffa\r\n\ufeff"), encoding=encoding) == ["a\r\n\ufeff"]
    with pytest.raises(ValueError, match='a.png: .*binary file.*input_format="bytes"'):
        read(saved("a.png", b"\x89PNG\r\n\x1a\n\0\0"), encoding="latin-1")
    files = [Path(saved(name, "é\r\n".encode("utf-16"))) for name in ("a.txt", "b.txt")]
    assert read(files, encoding="utf-16") == ["é\r\n"] * 2
    stream = DocumentCodec().encode(["é", "b"]).decode().encode("latin-1")
    assert read(stream, codec="eof", encoding="latin-1") == ["é", "b"]
    with pytest.raises(ValueError, match="one that Python knows"):
        read(files, encoding="hex")


@pytest.mark.parametrize(
    "options",
    [{"input_format": kind} for kind in ("text", "jsonl", "json", "csv")] + [{"codec": "eof"}],
)
def test_reading_stops_at_the_limit_of_a_document(options, monkeypatch):
    monkeypatch.setattr(limit, "MAX_DOCUMENT_BYTES", 1000)
    stream = io.BytesIO(json.dumps([{"text": "a" * 20_000_000}]).encode())
    with pytest.raises(ValueError, match="A document holds at most 1,000 bytes"):
        read(stream, **options)
    assert stream.tell() < 4_000_000
