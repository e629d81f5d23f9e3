"""Beam's local runner gives what one machine gives."""

import json
import re
from collections import Counter
from pathlib import Path

import pytest

from keras_bpe import read_shards
from keras_bpe.cli.main import main
from tests.support.packing import DOCUMENTS, as_lists, contents, expected_rows, small
from tests.support.processes import ROOT

pytest.importorskip("apache_beam")

from keras_bpe.pipelines import beam  # noqa: E402

pytestmark = pytest.mark.integration

WORKERS = ["--direct_num_workers=2", "--direct_running_mode=multi_processing"]
FILES = [DOCUMENTS, [], DOCUMENTS[::-1], ["last hat"]]
PACK = ["pack", "model", "corpus", "--sequence-length", "8", "--rows-per-shard", "3", "-o"]


@pytest.fixture(autouse=True)
def corpus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setattr(beam, "_GROUP_BYTES", 1)
    monkeypatch.setattr("keras_bpe.documents.batches.BATCH_SIZE", 20)
    small()[0].save_pretrained("model")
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
    assert beam.count_pieces(files, small()[0].core.spec, WORKERS) == Counter(pieces)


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
