"""From a corpus on disk to shards, and from shards to rows."""

import compileall
import json
import random
import shutil
import subprocess
import tempfile
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.packers import LENGTH
from benchmarks.race import WrongIds
from benchmarks.report import figure, table, times
from tests.support import corpora, real_tokenizers
from tests.support.environments import python_with
from tests.support.processes import ROOT

DATATROVE = ("datatrove==0.10.1",)

WRITING = """
    GPT-2, in rows of {length:,}. The corpus is the three corpora over and over, in one file that is
    in the page cache, and MB are those of its text. `encode_batch` gets the same documents in
    memory, 1,024 at a time on one thread, and only its calls are timed. `keras-bpe pack` has its
    default options and all cores, and is timed as a whole process, with bytecode compiled.
    `read_shards` is shuffled and in batches of 64, and is timed after its imports. "Kept" is the
    CPU time of `encode_batch` over that of the job. The jobs take turns, and figures are medians of
    {rounds} rounds. Memory is the process's resident peak. The first 200 documents of each job have
    the ids of tokenizers 0.23.
"""
OTHERS = """
    Other jobs on the first {size} MB, once each. datatrove runs its `JsonlReader` and
    `DocumentTokenizer` without shuffling, and is timed as a process too. The rest are timed after
    their imports, until the last row has reached Python. The datasets give batches of 64.
"""


class Job(NamedTuple):
    seconds: float
    cpu: float
    megabytes: float


def measure(quick):
    compileall.compile_dir(ROOT / "keras_bpe", quiet=1)
    size, rounds = (20_000_000, 1) if quick else (1_000_000_000, 3)
    with tempfile.TemporaryDirectory() as scratch:
        whole, tenth = (
            Corpus(Path(scratch, "whole"), size),
            Corpus(Path(scratch, "tenth"), size // 10),
        )
        rows, npy_speed = _writing(whole, tenth, rounds)
        return "\n\n".join(
            [
                table(WRITING.format(length=LENGTH, rounds=rounds), rows),
                table(OTHERS.format(size=figure(tenth.megabytes)), _others(tenth, npy_speed)),
            ]
        )


class Corpus:
    """As JSON lines and as Parquet, with a place for shards."""

    def __init__(self, folder, size):
        documents = [text for name in corpora.NAMES for text in corpora.documents(name)]
        random.Random(0).shuffle(documents)
        sizes = [len(text.encode()) for text in documents]
        count = round(size / np.mean(sizes))
        self.texts = list(islice(cycle(documents), count))
        self.megabytes = sum(islice(cycle(sizes), count)) / 1e6
        self.model, self.shards = real_tokenizers.folder("gpt2"), folder / "shards"
        self.files = {"JSON lines": folder / "a.jsonl", "Parquet": folder / "a.parquet"}
        folder.mkdir()
        with open(self.files["JSON lines"], "w", encoding="utf-8") as file:
            records = ({"id": id, "text": text} for id, text in enumerate(self.texts))
            file.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
        pq.write_table(pa.table({"id": range(count), "text": self.texts}), self.files["Parquet"])

    def pack(self, source, format="npy"):
        shutil.rmtree(self.shards, ignore_errors=True)
        options = [] if format == "npy" else [f"--format={format}"]
        job = _run("command", self.model, self.files[source], self.shards, *options)
        if format == "npy":
            self._check_ids()
        return job

    def bytes_per_token(self):
        tokens = json.loads((self.shards / "manifest.json").read_text())["tokens"]
        return sum(file.stat().st_size for file in self.shards.iterdir()) / tokens

    def _check_ids(self):
        reference = real_tokenizers.reference("gpt2")
        rows = reference.encode_batch(self.texts[:200], add_special_tokens=False)
        expected = [id for row in rows for id in (*row.ids, reference.token_to_id("<|endoftext|>"))]
        if np.load(self.shards / "shard-000000.tokens.npy")[: len(expected)].tolist() != expected:
            raise WrongIds("The shards differ from tokenizers 0.23's ids.")


def _writing(whole, tenth, rounds):
    jobs = {
        "`pack` of Parquet": (lambda corpus: corpus.pack("Parquet"), 0.5),
        "`pack` of JSON lines": (lambda corpus: corpus.pack("JSON lines"), 0.5),
        "`read_shards`": (lambda corpus: _run("read_shards", corpus.shards), 0.5),
    }
    direct, runs = [], {name: [] for name in jobs}
    for _ in range(rounds):
        direct.append(_run("encode_batch", whole.model, whole.files["JSON lines"]))
        for name, (run, _) in jobs.items():
            runs[name].append(run(whole))

    def speed(own):
        return whole.megabytes / median(run.seconds for run in own)

    rows = [{"job": "`encode_batch`", "MB/s": figure(speed(direct))}]
    for name, (run, target) in jobs.items():
        kept = median(alone.cpu / own.cpu for alone, own in zip(direct, runs[name], strict=True))
        rows.append(
            {
                "job": name,
                "MB/s": figure(speed(runs[name])),
                "kept": times(kept, at_least=target),
                f"memory on {figure(tenth.megabytes)} MB": figure(run(tenth).megabytes),
                f"on {figure(whole.megabytes)} MB": figure(max(r.megabytes for r in runs[name])),
            }
        )
    return rows, speed(runs["`pack` of JSON lines"])


def _others(corpus, npy_speed):
    def row(name, *arguments, requirements=()):
        speed = corpus.megabytes / _run(*arguments, requirements=requirements).seconds
        lead = {"JSON lines to npy, over that": times(npy_speed / speed, at_least=10)}
        return {"job": name, "MB/s": figure(speed)} | (lead if requirements else {})

    lines = corpus.model, corpus.files["JSON lines"]
    rows = [
        row("datatrove 0.10", "datatrove", *lines, f"{corpus.shards}-peer", requirements=DATATROVE),
        row("`keras_bpe.pack` of JSON lines", "pack", *lines, "file"),
        row("`keras_bpe.pack` of a dataset", "pack", *lines, "dataset"),
    ]
    for format in "npy", "tfrecord":
        seconds = corpus.pack("JSON lines", format).seconds
        writing = {
            "job": f"`keras-bpe pack` to {format}",
            "MB/s": figure(corpus.megabytes / seconds),
        }
        rows.append(writing | {"bytes a token": f"{corpus.bytes_per_token():.3f}"})
        rows.append(row(f"`read_shards` of {format}, shuffled", "read_shards", corpus.shards))
        rows.append(row(f"`Shards` of {format}, in random order", "shards", corpus.shards))
    return rows


def _run(*arguments, requirements=()):
    command = [python_with(requirements), "-m", "benchmarks.packers", *map(str, arguments)]
    start = perf_counter()
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    seconds = perf_counter() - start
    if result.returncode:
        raise RuntimeError(f"{arguments[0]} failed: {result.stderr[-2000:]}")
    reported = json.loads(result.stdout.splitlines()[-1])
    return Job(reported["seconds"] or seconds, reported["cpu"], reported["megabytes"])
