"""Time and memory from a tokenizer's files to its first ids."""

import tempfile
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks import samples
from benchmarks.contestants import CORE, OURS_EAGER, REFERENCE
from benchmarks.race import Result
from benchmarks.report import figure, table, times
from benchmarks.stopwatch import Run
from benchmarks.worker import Worker
from tests.support import real_tokenizers

LARGE = ("qwen3", "gemma3")

METHOD = f"""
    Medians over fresh processes, without imports and TensorFlow's own start-up. "Loaded" is when
    `from_pretrained`, `load_model` or `from_file` returns; "first ids" adds a direct call on one
    sentence. Ratios are over the time that {REFERENCE.name} takes to load. Memory is the resident
    peak above the imports, until the first ids and then during a batch of {samples.BATCH_SIZE}
    documents of prose.
"""


class Start(NamedTuple):
    loaded: float
    first_ids: float
    loading_peak: float
    encoding_peak: float
    batch: Run


def measure(quick):
    rows = [row for name in ("gpt2", *LARGE) for row in _rows(name, quick)]
    return table(METHOD, rows)


def _rows(name, quick):
    folder = real_tokenizers.folder(name)
    batch = samples.batches("prose", quick)[0]
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "model.keras")
        with Worker(OURS_EAGER) as worker:
            worker.load(folder)
            worker.save(model)
        ways = (CORE, folder), (OURS_EAGER, folder), (OURS_EAGER, model), (REFERENCE, folder)
        rounds = [[_start(*way, batch) for way in ways] for _ in range(1 if quick else 3)]
    core, from_files, from_model, reference = zip(*rounds, strict=True)

    expected = Result(REFERENCE, [start.batch for start in reference])
    for starts in core, from_files, from_model:
        Result(OURS_EAGER, [start.batch for start in starts]).check_ids(expected)

    def row(label, starts, *, loaded_within=None, first_ids_within=None):
        def ratio(field, target):
            pairs = zip(starts, reference, strict=True)
            value = median(getattr(start, field) / other.loaded for start, other in pairs)
            return times(value, at_most=target if name in LARGE else None)

        return {
            "vocabulary": name,
            "tokenizer": label,
            "loaded, s": figure(median(start.loaded for start in starts)),
            "loaded, ratio": ratio("loaded", loaded_within),
            "first ids, s": figure(median(start.first_ids for start in starts)),
            "first ids, ratio": ratio("first_ids", first_ids_within),
            "loading, MB": figure(median(start.loading_peak for start in starts)),
            "encoding, MB": figure(median(start.encoding_peak for start in starts)),
        }

    return [
        row("`Tokenizer`", core, first_ids_within=1.2),
        row("the layer", from_files, first_ids_within=1.2),
        row("the layer, from `.keras`", from_model, loaded_within=1, first_ids_within=1.2),
        row(REFERENCE.name, reference),
    ]


def _start(contestant, path, batch):
    with Worker(contestant) as worker:
        imports = worker.reset_peak_memory()
        loaded = worker.time_load(path)
        first_ids = loaded + worker.time_batch(["Hello world"]).seconds
        loading_peak = worker.peak_memory() - imports
        resting = worker.reset_peak_memory() - imports
        _, added = worker.time_and_weigh(batch)
        return Start(loaded, first_ids, loading_peak, resting + added, worker.time_batch(batch))
