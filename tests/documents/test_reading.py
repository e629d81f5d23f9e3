import gzip
import io
from pathlib import Path

import fsspec
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf

from keras_bpe import DocumentCodec
from keras_bpe.documents import find_files
from tests.support.corpora import documents_in
from tests.support.processes import run_python

RAW = b"\xef\xbb\xbfone\r\n\r\n\ttwo\r\xff\n"
LINES = b'\xef\xbb\xbf{"text": "a\\r\\n"}\r\n\r\n{"id": 1, "text": "\xe2\x80\xa8"}\n{"text": ""}'
IN_LINES = [b"a\r\n", "\u2028".encode(), b""]


def read(source, **options):
    return list(documents_in(source, **options))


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
    raw = {"input_format": "bytes"}
    assert read("corpus/a[1].txt", **raw) == [RAW]
    assert read("corpus", **raw) == read(Path("corpus/*"), **raw) == [RAW, LINES, b"z\n"]
    assert read("corpus/*.gz") == read("./**/z.*") == [b"z\n"]


def test_a_folder_that_mixes_records_with_other_files_is_refused_with_a_glob_that_would_do():
    Path("corpus/_c.csv").write_text('"a, b",text\n1,  c')
    for name in "corpus", "corpus/*":
        with pytest.raises(ValueError, match="mixes records") as refusal:
            read(name)
        assert read(list(map(Path, str(refusal.value).split("'")[1::2]))) == [*IN_LINES, b"  c"]


def test_a_linked_folder_is_read_once_and_a_broken_link_fails():
    for name in "d/raw", "d/.store":
        Path(name).mkdir(parents=True)
        Path(name, "a.txt").write_text(name)
    for link, target in {"train_a": "raw", "train_b": ".store", "raw/back": "../.store"}.items():
        Path("d", link).symlink_to(target)
    Path("d/.store/forth").symlink_to("../raw")
    assert read("d") == read("d/train_*/*.txt") == [b"d/raw", b"d/.store"]
    Path("d/unmounted").symlink_to("nowhere")
    with pytest.raises(FileNotFoundError, match="unmounted"):
        read("d/*/a.txt")


def test_a_byte_order_mark_that_contradicts_the_encoding_is_refused():
    Path("a.txt").write_text("café", "utf-8-sig")
    with pytest.raises(ValueError, match="UTF-8 by its byte order mark"):
        read("a.txt", encoding="cp1252")


def test_sparks_notes_are_skipped_and_a_linked_folder_is_read():
    for name in "sub/_SUCCESS", "code/_common_metadata", "code/__init__.py":
        Path("corpus", name).parent.mkdir(exist_ok=True)
        Path("corpus", name).write_text(name)
    Path("corpus/code/linked").symlink_to(Path("other").absolute())
    Path("other").mkdir()
    Path("other/a.txt").write_text("a")
    assert read("corpus/sub") == IN_LINES
    assert read("corpus/code") == [b"code/__init__.py", b"a"]


def test_in_a_collection_only_a_path_is_opened():
    name = "corpus/z.txt.gz"
    items = [name, Path(name), "é", b"\xff", {"text": "record"}]
    assert read(items) == [name.encode(), b"z\n", b"\xc3\xa9", b"\xff", b"record"]


@pytest.mark.parametrize("names", [["corpus"], ["corpus/z.txt.gz", "mistyped.txt"], ["corpsu/*"]])
def test_a_list_of_file_names_is_neither_opened_nor_taken_for_text(names):
    with pytest.raises(ValueError, match="pathlib.Path"):
        documents_in(names)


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
        ("x.tar.zst", b"", "Unpack it"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_named(name, content, message):
    Path(name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        read(name)


def test_any_binary_file_is_one_document():
    with tf.io.gfile.GFile("corpus/a[1].txt", "rb") as file:
        assert read(file, input_format="bytes") == read(bytearray(RAW)) == [RAW]


@pytest.mark.parametrize("table", [pd.DataFrame, pa.table])
def test_a_table_gives_its_text_column(table):
    data = table({"id": [1, 2], "text": ["a", "é"], "title": ["t", None]})
    assert list(documents_in(data)) == [b"a", "é".encode()]
    with pytest.raises(TypeError, match="row 1.*dropna"):
        list(documents_in(data, text_key="title"))
    with pytest.raises(ValueError, match=r"no column 'body', only \['id', 'text', 'title'\]"):
        documents_in(data, text_key="body")


@pytest.mark.integration
def test_hugging_face_datasets():
    datasets = pytest.importorskip("datasets")
    texts = ["a", "é"] * 300
    data = datasets.Dataset.from_dict({"id": range(600), "text": texts})
    data.save_to_disk("saved")
    for source in data, data.to_iterable_dataset(), data.with_format("arrow"), "saved/*.arrow":
        assert read(source) == [text.encode() for text in texts]
    with pytest.raises(ValueError, match=r"Choose one split.*data\['train'\]"):
        read(datasets.DatasetDict(train=data))


def test_addresses(tmp_path):
    root = f"memory://{tmp_path.name}"
    files = {"b/2.txt": b"2", "a[1].txt": b"1", ".hidden/3.txt": b"3", "b.txt": b"4"}
    fsspec.filesystem("memory").pipe({f"{root}/{name}": data for name, data in files.items()})
    assert read(root) == read(f"{root}/*") == read(f"{root}/**") == [b"1", b"2", b"4"]
    assert read([Path(f"{root}/a[1].txt"), Path(f"{root}/.hidden")]) == [b"1", b"3"]
    (file,) = find_files(f"{root}/b.txt")
    fsspec.filesystem("memory").pipe(file.location, b"5")
    with pytest.raises(ValueError, match="The file changed"):
        list(documents_in(file))
    with pytest.raises(FileNotFoundError, match="No file or folder matches 'memory://"):
        read(f"{root}/c")
    with pytest.raises(ValueError, match="no file system s4://"):
        read("s4://bucket")


@pytest.mark.parametrize(
    ("library", "source", "extra"),
    [("gcsfs", "gs://a/b", "gcs"), ("pyarrow", "x.parquet", "arrow")],
)
def test_a_missing_library_is_named_with_its_command(library, source, extra):
    Path("x.parquet").touch()
    code = f"""
        import json, sys
        sys.modules["{library}"] = None
        from keras_bpe.documents import read_documents
        try:
            list(read_documents("{source}"))
        except ImportError as error:
            print(json.dumps(str(error)))
    """
    assert run_python(code).endswith(f'pip install "keras_bpe[{extra}]"')


def test_a_file_that_changes_meanwhile_is_named():
    documents = documents_in("corpus", input_format="bytes")
    next(documents)
    Path("corpus/sub/b.JSONL.gz").write_bytes(b"")
    with pytest.raises(ValueError, match="b.JSONL.gz: The file changed"):
        list(documents)
