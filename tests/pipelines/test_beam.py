"""Beam gives what one machine gives."""

import json
import os
import re
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from keras_bpe import Shards, Tokenizer, read_shards
from keras_bpe.cli.main import main
from keras_bpe.core.packing import Packing
from keras_bpe.core.vocabulary import setup_of
from keras_bpe.documents import find_files
from keras_bpe.documents.options import Reading
from keras_bpe.documents.tasks import tasks
from keras_bpe.pipelines.shards.folder import ShardFolder
from keras_bpe.pipelines.shards.store import Store
from tests.support.bucket import new_bucket
from tests.support.cluster import dask_cluster
from tests.support.packing import (
    DOCUMENTS,
    as_lists,
    contents,
    expected_rows,
    save_as,
    save_small_model,
    shard_contents,
    small,
)
from tests.support.processes import ROOT

apache_beam = pytest.importorskip("apache_beam")

from keras_bpe.pipelines import beam  # noqa: E402

pytestmark = pytest.mark.integration

WORKERS = ["--direct_num_workers=2", "--direct_running_mode=multi_processing"]
FILES = [DOCUMENTS, [], DOCUMENTS[::-1], ["last hat"]]
PACK = [
    "pack",
    "model",
    "corpus",
    "--sequence-length",
    "8",
    "--rows-per-shard",
    "3",
    "-o",
]


@pytest.fixture(autouse=True)
def corpus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setattr("keras_bpe.documents.tasks.TASK_BYTES", 1)
    monkeypatch.setattr("keras_bpe.documents.batches.BATCH_SIZE", 20)
    save_small_model()
    Path("corpus").mkdir()
    for number, texts in enumerate(FILES):
        lines = (json.dumps({"text": text}) + "\n" for text in texts)
        Path(f"corpus/{number}.jsonl").write_text("".join(lines))


def test_shards_from_several_processes():
    assert main([*PACK, "one"]) == main([*PACK, "many", "--beam", *WORKERS]) == 0
    assert contents(Path("many")) == contents(Path("one"))
    assert as_lists(read_shards("many")) == expected_rows(sum(FILES, []), 8)


def test_counts_from_several_processes():
    split = small()[1].pre_tokenizer.pre_tokenize_str
    pieces = (text[slice(*span)].encode() for text in sum(FILES, []) for _, span in split(text))
    files = sorted(Path("corpus").iterdir())
    assert beam.count_pieces(files, setup_of(small()[0]).spec, WORKERS) == Counter(pieces)


@pytest.mark.slow
def test_training_from_several_processes():
    train = ["train", "corpus", "--vocabulary-size", "262", "--quiet", "-o"]
    assert main([*train, "one"]) == main([*train, "many", "--beam", *WORKERS]) == 0
    assert contents(Path("many")) == contents(Path("one"))


@pytest.mark.parametrize("options", [[], pytest.param(WORKERS, marks=pytest.mark.slow)])
def test_a_workers_error_names_the_file(options, capsys):
    Path("corpus/0.jsonl").write_text("not JSON")
    assert main([*PACK, "out", "--beam", *options]) == 1
    assert re.search(r"keras-bpe: error: \S+0.jsonl: Line 1 is not JSON", capsys.readouterr().err)


def test_a_parquet_file_is_divided_by_its_row_groups():
    file = save_as("all.parquet", sum(FILES, []))
    assert len(list(tasks(find_files(file), Reading()))) == 7
    pack = [file if word == "corpus" else word for word in PACK]
    assert main([*PACK, "one"]) == main([*pack, "memory://parts", "--beam"]) == 0
    assert shard_contents("memory://parts") == shard_contents("one")


def test_an_empty_corpus_is_refused(capsys):
    pack = ["corpus/1.jsonl" if word == "corpus" else word for word in PACK]
    assert main([*pack, "one"]) == main([*pack, "many", "--beam"]) == 1
    assert capsys.readouterr().err.count("error: The corpus gives no row") == 2


@pytest.fixture
def cluster():
    distributed = pytest.importorskip("distributed")
    with dask_cluster() as cluster:
        with distributed.Client(cluster, set_as_default=False) as client:
            workers = list(client.run(os.getpid).values())
        address = f"--dask_client_address={cluster.scheduler_address}"
        yield ["--beam", "--runner=DaskRunner", address], workers


def run_and_kill(arguments, worker, is_midway):
    """Kills the worker as soon as the job is midway. Returns the job's status."""
    with ThreadPoolExecutor(1) as thread:
        job = thread.submit(main, arguments)
        while not is_midway():
            assert not job.done(), "The job ended before the worker was killed."
            time.sleep(0.005)
        os.kill(worker, signal.SIGKILL)
        return job.result(timeout=300)


def test_a_cluster_packs_the_same_bytes_though_a_worker_is_killed(cluster, monkeypatch):
    options, workers = cluster
    bucket = new_bucket()
    monkeypatch.setattr("keras_bpe.documents.tasks.TASK_BYTES", 2000)
    corpus = save_as(f"{bucket}/corpus.parquet", DOCUMENTS * 40)
    pack = [
        "pack",
        "model",
        corpus,
        "--sequence-length=8",
        "--rows-per-shard=3",
        "--format=npy",
    ]
    store = Store.at(f"{bucket}/many")

    def is_midway():
        return "manifest.json" not in (names := store.sizes()) and len(names) > 5

    assert run_and_kill([*pack, "-o", str(store), *options], workers[0], is_midway) == 0
    assert main([*pack, "-o", "one"]) == 0
    assert contents(store) == contents("one")
    assert as_lists(Shards("one")) == expected_rows(DOCUMENTS * 40, 8)


def test_a_cluster_counts_the_same_though_a_worker_is_killed(cluster):
    options, workers = cluster
    bucket = new_bucket()
    texts = [f"the hat {number} of {number % 7}" * 50 for number in range(60)]
    train = [
        "train",
        save_as(f"{bucket}/corpus.parquet", texts),
        "--vocabulary-size=290",
        "--quiet",
    ]
    options = [*options, f"--temp_location={bucket}/scratch"]
    with pytest.importorskip("distributed").Client(options[2].partition("=")[2]) as client:

        def is_midway():
            return any(client.has_what().values())

        assert run_and_kill([*train, "-o", "many", *options], workers[1], is_midway) == 0
    assert main([*train, "-o", "one"]) == 0
    assert contents("many") == contents("one")


def test_the_transforms_in_a_pipeline_of_ones_own():
    files, tokenizer = ["corpus"], Tokenizer.from_pretrained("model")
    folder = ShardFolder.of("own", files, tokenizer, Packing.of(tokenizer, 8), 3)
    with folder.claimed(), apache_beam.Pipeline(beam.FnApiRunner()) as pipeline:
        _ = pipeline | beam.ReadBatches(files) | beam.WriteShards(tokenizer, folder)
    assert main([*PACK, "one"]) == 0 and contents("own") == contents("one")
