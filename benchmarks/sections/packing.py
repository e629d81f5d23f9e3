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
    `keras-bpe pack` with GPT-2 on all cores, in rows of {length:,}, from starting the process to
    its end, with bytecode compiled.
    The corpus is the three corpora over and over, in one file that is in the page cache,
    and MB are those of its text. `encode_batch` gets the same documents in memory, 1,024 at a time,
    and only its calls are timed. The jobs take turns, and figures are medians of {rounds} rounds.
    Memory is the process's resident peak. The first 200 documents of each npy job have the ids of
    tokenizers 0.23.
"""
OTHERS = """
    Other jobs on the first {size} MB, once each. datatrove runs its `JsonlReader` and
    `DocumentTokenizer` without shuffling, and is timed as a process too. The rest are timed after
    their imports, until the last row has reached Python. The datasets give batches of 64.
"""


class Job(NamedTuple):
    seconds: float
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

    def pack(self, source, format):
        shutil.rmtree(self.shards, ignore_errors=True)
        job = _run("command", self.model, self.files[source], self.shards, format)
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
    kinds = [("Parquet", "npy"), ("JSON lines", "npy"), ("JSON lines", "tfrecord")]
    direct, jobs, stored = [], {kind: [] for kind in kinds}, {}
    for _ in range(rounds):
        direct.append(_run("encode_batch", whole.model, whole.files["JSON lines"]).seconds)
        for kind in kinds:
            jobs[kind].append(whole.pack(*kind))
            stored[kind] = whole.bytes_per_token()
    rows = [{"job": "`encode_batch`", "MB/s": figure(whole.megabytes / median(direct))}]
    for (source, format), runs in jobs.items():
        kept = median(alone / run.seconds for alone, run in zip(direct, runs, strict=True))
        rows.append(
            {
                "job": f"{source} to {format}",
                "MB/s": figure(whole.megabytes / median(run.seconds for run in runs)),
                "speed over `encode_batch`": times(kept, at_least=0.5 if format == "npy" else None),
                f"memory on {figure(tenth.megabytes)} MB": figure(
                    tenth.pack(source, format).megabytes
                ),
                f"on {figure(whole.megabytes)} MB": figure(max(run.megabytes for run in runs)),
                "bytes a token": f"{stored[source, format]:.3f}",
            }
        )
    return rows, whole.megabytes / median(run.seconds for run in jobs["JSON lines", "npy"])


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
        corpus.pack("JSON lines", format)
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
    return Job(reported["seconds"] or seconds, reported["megabytes"])
