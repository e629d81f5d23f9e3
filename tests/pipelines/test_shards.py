"""Writing shards, on one machine."""

import itertools
import os
import shutil
import subprocess
import sys
import time
import uuid
from pathlib import Path

import fsspec
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_bpe import Shards, read_shards
from keras_bpe.cli.main import main
from keras_bpe.core.packing import JoinedDocuments, Packer, Packing
from keras_bpe.pipelines.shards import npy, tfrecord
from keras_bpe.pipelines.shards.store import RemoteStore, Store
from tests.support import pairs
from tests.support.bucket import new_bucket, s3_server
from tests.support.packing import (
    DOCUMENTS,
    END,
    START,
    as_lists,
    contents,
    expected_rows,
    save_as,
    save_small_model,
    shard_contents,
    small,
)
from tests.support.shards import CORPUS, DATA, FORMATS, folder_for, save_corpus, write

pytestmark = pytest.mark.usefixtures("small_batches_in_a_scratch_folder")
in_each_format = pytest.mark.parametrize("format", FORMATS)


def in_memory():
    return f"memory://{uuid.uuid4().hex}/out"


def copy_of(sample):
    return shutil.copytree(DATA / sample, "out", copy_function=shutil.copyfile)


@in_each_format
@settings(max_examples=40)
@given(
    st.lists(st.sampled_from(DOCUMENTS), max_size=5),
    st.integers(1, 12),
    st.integers(1, 4),
    st.tuples(st.booleans(), st.booleans(), st.booleans()),
)
def test_rows_follow_the_definition(format, documents, length, rows_per_shard, flags):
    start, end, drop = flags
    options = {"add_start_token": start, "add_end_token": end, "drop_remainder": drop}
    save_corpus(documents)
    expected = expected_rows(documents, length, [START] * start, [END] * end, drop)
    if not (expected and any(documents)):
        with pytest.raises(ValueError, match="gives no row of text"):
            write(in_memory(), format, length, rows_per_shard, **options)
        return
    assert (
        as_lists(Shards(write(in_memory(), format, length, rows_per_shard, **options))) == expected
    )


@in_each_format
@pytest.mark.parametrize("drop", [False, True])
@pytest.mark.parametrize("tokens", [5, 11, 12, 13, 16, 37])
def test_a_corpus_can_end_anywhere_in_a_shard(format, tokens, drop):
    documents = ["x" * (tokens - 2), ""]
    save_corpus(documents)
    rows = Shards(write("out", format, drop_remainder=drop))
    expected = expected_rows(documents, 4, drop_remainder=drop)
    assert as_lists(rows) == expected
    assert format != "npy" or as_lists(read_shards("out")) == expected
    manifest, dropped = rows.manifest, tokens % 4 * drop
    assert (manifest["tokens"], manifest["dropped_tokens"]) == (tokens - dropped, dropped)
    assert (manifest["documents"], manifest["rows"]) == (len(documents), len(expected))
    assert len(contents("out")) == 1 + len(manifest["shards"]) * (2 if format == "npy" else 1)


def test_the_arrays_end_to_end_are_the_corpus():
    save_corpus(DOCUMENTS)
    write("out", "npy")
    tokens, starts = (
        list(map(np.load, sorted(Path("out").glob(f"*.{kind}.npy"))))
        for kind in ("tokens", "starts")
    )
    rows = [[*ids, END] for ids in pairs.reference_ids(small()[1], DOCUMENTS, "none")]
    assert tokens[0].dtype == np.uint16 and np.concatenate(tokens).tolist() == sum(rows, [])
    offsets = [12 * index + start for index, some in enumerate(starts) for start in some]
    assert offsets == [0, *itertools.accumulate(map(len, rows[:-1]))]


@given(st.lists(st.integers(0, 2**31 - 1) | st.integers(0, 2**15), min_size=1, max_size=300))
@settings(max_examples=30)
def test_any_ids_are_stored_as_tensorflow_would(ids):
    stream, packing = (
        JoinedDocuments(np.int32(ids), np.int64([0])),
        Packing(len(ids), None, None, 0, False),
    )
    example = tf.train.Example()
    for name, values in packing.rows(stream, 0, 1).items():
        example.features.feature[name].int64_list.value.extend(values[0].astype(int))
    with tf.io.TFRecordWriter("expected") as writer:
        writer.write(example.SerializeToString(deterministic=True))
    assert tfrecord.encode([stream], 1, packing, 2**31)[0] == [Path("expected").read_bytes()]
    for format in tfrecord, npy:
        files, entry = format.encode([stream], 1, packing, max(ids) + 1)
        assert (
            format.Decoder(files, entry | {"rows": 1}, packing).row(0)["token_ids"].tolist() == ids
        )


def test_format_1_has_the_same_records_and_is_not_written_over():
    save_corpus(DOCUMENTS)
    before = contents(copy_of("shards_v1"))
    with pytest.raises(FileExistsError, match="differs in: version.*Name a new folder"):
        write("out", "tfrecord", 16, 2)
    assert contents("out") == before
    assert shard_contents(write("new", "tfrecord", 16, 2)) == shard_contents(DATA / "shards_v1")


@in_each_format
def test_a_kill_during_any_write_to_a_bucket_resumes_and_never_looks_finished(format, monkeypatch):
    save_corpus(DOCUMENTS)
    whole, real_write = contents(write("whole", format)), RemoteStore.write

    def killed_at(last):
        writes = itertools.count()

        def write_or_die(store, name, content):
            is_killed = next(writes) == last
            real_write(store, name, content[: len(content) // 2] if is_killed else content)
            if is_killed:
                raise KeyboardInterrupt

        return write_or_die

    for last in itertools.count():
        out = in_memory()
        with monkeypatch.context() as patch:
            patch.setattr(RemoteStore, "write", killed_at(last))
            patch.setattr(RemoteStore, "remove", lambda *_: None)  # A killed job cleans nothing up.
            try:
                write(out, format)
                break
            except KeyboardInterrupt:
                pass
        with pytest.raises((FileNotFoundError, ValueError), match="again to finish|cut short"):
            Shards(out)
        assert contents(write(out, format)) == whole
    assert last > len(whole)


def test_a_rerun_does_not_tokenize_what_is_finished(monkeypatch):
    def interrupted():
        yield from (text.encode() for text in DOCUMENTS * 9)
        raise KeyboardInterrupt

    save_corpus(DOCUMENTS * 10)
    whole, tokenized, join = contents(write("whole")), [], Packer.join
    with pytest.raises(KeyboardInterrupt):
        write("out", documents=interrupted())
    monkeypatch.setattr(
        Packer, "join", lambda self, batch: tokenized.extend(batch) or join(self, batch)
    )
    assert contents(write("out")) == whole
    assert len(tokenized) <= 4 * len(
        DOCUMENTS
    )  # The last tenth, and the batches that were under way.


@pytest.fixture
def bucket():
    with s3_server():
        yield new_bucket()


@pytest.mark.integration
def test_a_store_reads_what_another_machine_has_just_written(bucket):
    store = Store.at(f"{bucket}/out")
    store.write("a", b"1")
    assert store.sizes() == {"a": 1}
    fsspec.filesystem("s3", skip_instance_cache=True).pipe_file(store.path("b"), b"22")
    assert store.read("b") == b"22"


@pytest.mark.integration
@pytest.mark.parametrize(("format", "is_remote"), [("tfrecord", False), ("npy", True)])
def test_kill_and_resume(format, is_remote, bucket):
    documents = DOCUMENTS * (20 if is_remote else 300)
    save_corpus(documents)
    save_small_model()
    store = Store.at(f"{bucket}/out" if is_remote else "out")
    arguments = [
        "pack",
        "model",
        CORPUS,
        "--sequence-length=16",
        "--rows-per-shard=2",
        f"--format={format}",
        "-o",
    ]
    for files in 5, 20:
        with subprocess.Popen(
            [sys.executable, "-m", "keras_bpe.cli", *arguments, str(store)]
        ) as job:
            while len(store.sizes()) < files and job.poll() is None:
                time.sleep(0.001)
            job.kill()
        with pytest.raises(FileNotFoundError, match="again to finish"):
            read_shards(str(store))
    assert main([*arguments, str(store)]) == main([*arguments, "whole"]) == 0
    assert contents(store) == contents("whole")
    assert as_lists(read_shards(str(store))) == expected_rows(documents, 16)


@pytest.mark.integration
@in_each_format
def test_every_source_gives_the_same_shards_from_and_to_disk_and_s3(format, bucket):
    save_small_model()
    options = ["--sequence-length=8", "--rows-per-shard=5", f"--format={format}"]
    save_corpus(DOCUMENTS)
    expected = shard_contents(write("expected", format, 8, 5))
    for root in "corpus", bucket:
        for number, text in enumerate(DOCUMENTS):
            Store.at(f"{root}/texts").write(f"{number}.txt", text.encode())
        records = (
            save_as(f"{root}/a.{kind}", DOCUMENTS)
            for kind in ("jsonl.zst", "json", "csv", "parquet")
        )
        for source in f"{root}/texts", f"{root}/t*/*.txt", *records:
            for out in uuid.uuid4().hex, f"{bucket}/out/{uuid.uuid4().hex}":
                assert main(["pack", "model", source, *options, "-o", out]) == 0
                assert shard_contents(out) == expected


@pytest.mark.integration
def test_a_mistyped_bucket_is_named_and_not_created(bucket):
    save_corpus(DOCUMENTS)
    for out in f"{bucket}x", f"{bucket}x/out":
        with pytest.raises(OSError, match=f"{out}: there is no such bucket"):
            write(out)


def test_addresses_are_written_to_or_refused(tmp_path):
    save_corpus(DOCUMENTS)
    assert contents(write(f"file://{tmp_path}/a/b/c")) == contents(write("out"))
    for out in "simplecache::memory://a/b", "s3:/a/b", "s3://":
        with pytest.raises(ValueError, match="such as s3://bucket/"):
            write(out)
    assert sorted(os.listdir()) == ["a", CORPUS, "out"]


@in_each_format
def test_a_shard_that_is_copied_over_while_it_is_open_is_checked_again(format):
    save_corpus(DOCUMENTS)
    rows = Shards(write("out", format))
    first, path = as_lists([rows[0]]), Path("out", rows.manifest["shards"][0]["name"])
    time.sleep(0.02)  # A file's time is coarse.
    path.write_bytes(path.read_bytes())
    assert as_lists([rows[0]]) == first
    path.write_bytes(b"")
    with pytest.raises(ValueError, match=f"{path.name} is damaged"):
        rows[0]


@in_each_format
def test_a_damaged_shard_is_named_and_a_rerun_mends_it(format):
    save_corpus(DOCUMENTS)
    whole = contents(write("out", format))
    for name in (name for name in whole if name.startswith("shard-000001")):
        Path("out", name).write_bytes(whole[name][:-1] + b"?")
        with pytest.raises(ValueError, match=f"{name} is damaged"):
            list(Shards("out"))
        with pytest.raises(tf.errors.OpError, match=f"{name} is damaged"):
            list(read_shards("out"))
        assert contents(write("out", format)) == whole
        os.truncate(f"out/{name}", 10)
        with pytest.raises(ValueError, match=f"{name} is missing or has the wrong size"):
            read_shards("out")
        assert contents(write("out", format)) == whole


def test_a_folder_is_never_shared_with_another_job_or_other_files():
    save_corpus(DOCUMENTS)
    write("out")
    with pytest.raises(FileExistsError, match="differs in: packing"):
        write("out", length=5)
    save_corpus(DOCUMENTS[1:])
    with pytest.raises(FileExistsError, match="differs in: corpus"):
        write("out")
    Path("other/notes").mkdir(parents=True)
    with pytest.raises(FileExistsError, match="holds other files"):
        write("other")
    with pytest.raises(ValueError, match="Write the shards elsewhere"):
        write(".")


@pytest.mark.parametrize("out", ["out", in_memory()], ids=["local", "remote"])
def test_a_running_job_keeps_its_folder_and_one_that_fails_early_frees_it(out):
    save_corpus(DOCUMENTS)
    with pytest.raises(KeyboardInterrupt), folder_for(out).claimed():
        with pytest.raises(FileExistsError, match="another job, which differs in: packing"):
            write(out, length=5)
        raise KeyboardInterrupt
    assert contents(write(out, length=5)) == contents(write("whole", length=5))


@pytest.mark.parametrize(("corpus", "out"), [(".", "new"), ("memory://a/", "memory://a/new")])
def test_shards_do_not_go_where_a_rerun_would_read_them(corpus, out, capsys):
    assert main(["pack", "model", corpus, "--sequence-length=4", "-o", out]) == 1
    assert "within the corpus" in capsys.readouterr().err
