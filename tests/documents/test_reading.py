import gzip
import io
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf

from keras_bpe import DocumentCodec
from keras_bpe.documents import read_documents

RAW = b"\xef\xbb\xbfone\r\n\r\n\ttwo\r\xff\n"
LINES = b'\xef\xbb\xbf{"text": "a\\r\\n"}\r\n\r\n{"id": 1, "text": "\xe2\x80\xa8"}\n{"text": ""}'
IN_LINES = [b"a\r\n", "\u2028".encode(), b""]


def read(source, **options):
    return list(read_documents(source, **options))


@pytest.fixture(autouse=True)
def corpus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("corpus/sub").mkdir(parents=True)
    Path("corpus/a[1].txt").write_bytes(RAW)
    Path("corpus/.hidden").write_bytes(b"hidden")
    Path("corpus/sub/b.JSONL.gz").write_bytes(gzip.compress(LINES))
    Path("corpus/z.txt.gz").write_bytes(gzip.compress(b"z\n"))
    Path("corpus/sub/circle").symlink_to(tmp_path)


def test_files_folders_and_globs():
    assert read("corpus/a[1].txt") == [RAW]
    assert read("corpus") == read(Path("corpus/*")) == [RAW, *IN_LINES, b"z\n"]
    assert read("corpus/*.gz") == [b"z\n"]


def test_in_a_collection_only_a_path_is_opened():
    name = "corpus/z.txt.gz"
    items = [name, Path(name), "é", b"\xff", {"text": "record"}]
    assert read(items) == [name.encode(), b"z\n", b"\xc3\xa9", b"\xff", b"record"]


@pytest.mark.parametrize("names", [["corpus"], ["corpus/z.txt.gz", "mistyped.txt"], ["corpsu/*"]])
def test_a_list_of_file_names_is_neither_opened_nor_taken_for_text(names):
    with pytest.raises(ValueError, match="pathlib.Path"):
        read_documents(names)


@pytest.mark.parametrize("source", ["corpsu", "corpus/*.md", "Some text.", [Path("nowhere")]])
def test_a_mistyped_path_is_an_error(source):
    with pytest.raises(FileNotFoundError, match="No file or folder matches"):
        read(source)


def test_datasets():
    texts = [b"a\0", b"", b"\xff"]
    dataset = tf.data.Dataset.from_tensor_slices(texts)
    assert read(dataset) == read(dataset.batch(2)) == texts
    assert read(tf.data.Dataset.from_tensor_slices({"body": texts}), text_key="body") == texts
    with pytest.raises(TypeError, match="str or bytes"):
        read(tf.data.Dataset.range(2))


def test_codec_streams():
    stream = DocumentCodec().encode([RAW, b""])
    Path("stream.gz").write_bytes(gzip.compress(stream))
    for source in ("stream.gz", stream, io.BytesIO(stream)):
        assert read(source, codec="eof") == [RAW, b""]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x.jsonl", b'{"text": ""}\n{"text"', "x.jsonl: Line 2 is not JSON"),
        ("x.jsonl", '{"text": ""}'.encode("utf-16"), "Save the file as UTF-8"),
        ("x.jsonl", b'{"body": ""}', r"no key 'text', only \['body'\]"),
        ("x.jsonl", b'{"text": null}', "must be a string"),
        ("x.jsonl", b'[{"text": ""}]', "not an object"),
        ("x.gz", gzip.compress(RAW)[:-9], "x.gz: This is no whole gzip file"),
        ("x.jsonl.zst", b"", "Unpack it"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_named(name, content, message):
    Path(name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        read(name)


def test_any_binary_file_is_one_document():
    with tf.io.gfile.GFile("corpus/a[1].txt", "rb") as file:
        assert read(file) == read(bytearray(RAW)) == [RAW]


@pytest.mark.parametrize("table", [pd.DataFrame, pa.table])
def test_a_table_gives_its_text_column(table):
    data = table({"id": [1, 2], "text": ["a", "é"], "title": ["t", None]})
    assert list(read_documents(data)) == [b"a", "é".encode()]
    with pytest.raises(TypeError, match="row 1.*dropna"):
        list(read_documents(data, text_key="title"))
    with pytest.raises(ValueError, match=r"no column 'body', only \['id', 'text', 'title'\]"):
        read_documents(data, text_key="body")
