"""Corpora as other programs write them, and as people name them."""

import glob
import shutil
from pathlib import Path

import datasets
import deltalake
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import keras_bpe
from keras_bpe.cli.main import main
from tests.support.corpora import documents_in
from tests.support.packing import save_as, small

TEXTS = [b"one", b"two"]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(source, **options):
    return list(documents_in(source, **options))


def test_a_delta_table_is_refused_and_its_present_rows_are_read():
    rows = pa.table({"day": [1, 1, 1], "text": ["one", "deleted", "two"]})
    deltalake.write_deltalake("table", rows, partition_by=["day"])
    (table := deltalake.DeltaTable("table")).delete("text = 'deleted'")
    for source in "table", "table/**/*.parquet", "table/day=1":
        with pytest.raises(ValueError, match="table is a Delta table.*to_pyarrow_table"):
            read(source)
    assert read(table.to_pyarrow_table()) == read(list(map(Path, table.file_uris()))) == TEXTS


def test_a_folder_that_datasets_saved():
    data = datasets.Dataset.from_dict({"text": ["one", "two"]})
    datasets.DatasetDict(train=data).save_to_disk("saved")
    datasets.load_from_disk("saved/train").map(lambda row: {"text": "cached"})
    assert list(Path("saved/train").glob("cache-*.arrow")) and read("saved/train") == TEXTS
    with pytest.raises(ValueError, match="holds the splits of a dataset"):
        read("saved")


def test_json_lines_as_beam_and_spark_name_them():
    for name in "a.jsonl", "a.jsonl.gz":
        shutil.copy(save_as(name, ["one", "two"]), f"{name}-00000-of-00002")
        assert read(f"{name}-*") == TEXTS
    for texts in ["one", "two"], ["one"]:
        shutil.copy(save_as("a.jsonl", texts), "part-00000")
        with pytest.raises(ValueError, match='part-00000: This holds JSON lines.*"jsonl"'):
            read("part-00000")
    assert read("part-00000", input_format="jsonl") == TEXTS[:1]
    assert read("part-00000", input_format="text") == [Path("a.jsonl").read_bytes()]


def test_names_of_files_are_not_taken_for_documents():
    Path("a.txt").write_text("one"), Path("README").write_text("two")
    with pytest.raises(ValueError, match="look like paths"):
        read(glob.iglob("*"))
    names = tf.data.Dataset.list_files(str(Path.cwd() / "*"), shuffle=False)
    with pytest.raises(ValueError, match="Map tf.io.read_file"):
        read(names)
    with pytest.raises(tf.errors.InvalidArgumentError, match="Map tf.io.read_file"):
        list(keras_bpe.pack(names, small()[0], 4))
    assert read(names.map(tf.io.read_file)) == TEXTS[::-1]
    assert read(iter(["a.txt", "one"])) == [b"a.txt", b"one"]


def test_a_file_that_is_named_twice_is_refused(capsys):
    Path("data").mkdir(), save_as("data/a.jsonl", ["one"])
    with pytest.raises(ValueError, match="names data/a.jsonl twice"):
        read([Path("data"), Path("data/*.jsonl")])
    small()[0].save_pretrained("model")
    for command in "pack model --sequence-length=4", "train --vocabulary-size=258":
        assert main([*command.split(), "data", "./data/a.jsonl", "-o", "out"]) == 1
        assert "twice" in capsys.readouterr().err


def test_several_text_keys():
    Path("data").mkdir()
    Path("data/a.jsonl").write_text('{"text": "one"}\n{"text": null, "content": "two"}')
    pq.write_table(pa.table({"content": ["one", "two"]}), "data/b.parquet")
    both = pa.table({"content": ["other", "two"], "text": ["one", None]})
    pq.write_table(both, "data/c.parquet")
    Path("data/d.csv").write_text("Content,text\nother,one\ntwo,\n")
    keys = ["text", "content"]
    assert read("data", text_key=keys) == TEXTS * 4
    for source in both, both.to_pandas(), both.to_pylist(), datasets.Dataset(both):
        assert read(source, text_key=keys) == TEXTS
    with pytest.raises(ValueError, match="no column 'title' or 'body'"):
        read("data/b.parquet", text_key=["title", "body"])


def test_an_iceberg_table_is_known_by_its_metadata(tmp_path):
    for name in "data/0.parquet", "metadata/00000-a.metadata.json":
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text("{}")
    for folder in tmp_path, tmp_path / "data":
        with pytest.raises(ValueError, match="Iceberg table"):
            list(documents_in(folder))
