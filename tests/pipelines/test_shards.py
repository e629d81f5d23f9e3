import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from keras_bpe import BytePairTokenizer, read_shards
from keras_bpe.cli.main import main
from keras_bpe.documents import batches, read_documents
from keras_bpe.pipelines.packing import Packing
from keras_bpe.pipelines.shards.folder import ShardFolder
from keras_bpe.pipelines.shards.writing import write_shards
from tests.support.packing import DOCUMENTS, as_lists, contents, expected_rows, small
from tests.support.processes import ROOT

SAMPLE = ROOT / "tests" / "data" / "shards_v1"


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(batches, "BATCH_SIZE", 20)


def save_corpus(documents):
    Path("in.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in documents))


def write(name, length=4, rows_per_shard=3, documents=None, **options):
    tokenizer, files = small()[0].core, [Path("in.jsonl")]
    packing = Packing.of(tokenizer, length, **options)
    folder = ShardFolder.of(Path(name), files, tokenizer, packing, rows_per_shard, "text", None)
    write_shards(documents or read_documents(files), tokenizer, folder)
    return folder.path


@pytest.mark.parametrize("drop", [False, True])
@pytest.mark.parametrize("tokens", [0, 3, 11, 12, 13, 16, 37])
def test_a_corpus_can_end_anywhere_in_a_shard(tokens, drop):
    documents = ["x" * (tokens - 2), ""] if tokens else []
    save_corpus(documents)
    folder = write("out", drop_remainder=drop)
    expected = expected_rows(documents, 4, drop_remainder=drop)
    assert as_lists(read_shards(folder)) == expected
    manifest = json.loads((folder / "manifest.json").read_text())
    dropped = tokens % 4 * drop
    assert (manifest["tokens"], manifest["dropped_tokens"]) == (tokens - dropped, dropped)
    assert (manifest["documents"], manifest["rows"]) == (len(documents), len(expected))
    assert set(contents(folder)) == {"manifest.json", *(s["name"] for s in manifest["shards"])}


def test_the_sample_of_format_1_is_read():
    assert as_lists(read_shards(SAMPLE, tokenizer=small()[0])) == expected_rows(DOCUMENTS, 16)


@pytest.mark.parametrize("stop", range(1, 2 * len(DOCUMENTS), 2))
def test_an_interrupted_run_resumes(stop):
    def interrupted():
        yield from (text.encode() for text in (DOCUMENTS * 2)[:stop])
        raise KeyboardInterrupt

    save_corpus(DOCUMENTS * 2)
    with pytest.raises(KeyboardInterrupt):
        write("out", documents=interrupted())
    assert contents(write("out")) == contents(write("whole"))


@pytest.mark.integration
def test_kill_and_resume(monkeypatch):
    monkeypatch.setattr(batches, "BATCH_SIZE", 2**20)
    save_corpus(DOCUMENTS * 150)
    small()[0].save_pretrained("model")
    arguments = ["pack", "model", "in.jsonl", "--sequence-length=16", "--rows-per-shard=4", "-o"]
    command = [sys.executable, "-m", "keras_bpe.cli", *arguments, "out"]
    with subprocess.Popen(command, env={**os.environ, "PYTHONPATH": str(ROOT)}) as process:
        while not Path("out/shard-000002.tfrecord").exists() and process.poll() is None:
            time.sleep(0.001)
        process.kill()
    survivors = {path: (path.read_bytes(), path.stat()) for path in Path("out").glob("shard-*")}
    assert survivors
    with pytest.raises(FileNotFoundError, match="again to finish"):
        read_shards("out")

    assert main([*arguments, "out"]) == main([*arguments, "whole"]) == 0
    assert contents(Path("out")) == contents(Path("whole"))
    assert as_lists(read_shards("out")) == expected_rows(DOCUMENTS * 150, 16)
    for path, (content, state) in survivors.items():
        assert (path.read_bytes(), path.stat().st_mtime_ns) == (content, state.st_mtime_ns)


def test_a_damaged_shard_is_refused_and_a_rerun_mends_it():
    save_corpus(DOCUMENTS)
    whole = contents(write("out"))
    os.truncate("out/shard-000001.tfrecord", 10)
    with pytest.raises(ValueError, match="shard-000001.tfrecord is missing or has the wrong size"):
        read_shards("out")
    assert contents(write("out")) == whole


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


def test_shards_do_not_go_where_a_rerun_would_read_them(capsys):
    assert main(["pack", "model", ".", "--sequence-length=4", "-o", "new"]) == 1
    assert "within the corpus" in capsys.readouterr().err


def test_another_vocabulary_and_a_newer_format_are_refused():
    with pytest.raises(ValueError, match="another vocabulary"):
        read_shards(SAMPLE, tokenizer=BytePairTokenizer({"a": 0}, []))
    shutil.copytree(SAMPLE, "out", copy_function=shutil.copyfile)
    Path("out/manifest.json").write_text('{"version": 2}')
    with pytest.raises(ValueError, match="Upgrade keras_bpe"):
        read_shards("out")
