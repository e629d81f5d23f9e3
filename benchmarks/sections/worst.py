"""Text that is one long piece, or nothing but special tokens."""

import os
from statistics import median
from unittest.mock import patch

from benchmarks import samples
from benchmarks.contestants import OURS, REFERENCE
from benchmarks.race import Result
from benchmarks.report import figure, table, times
from benchmarks.worker import workers
from tests.support import corpora, real_tokenizers

METHOD = f"""
    keras_bpe in a `tf.function`, on one document of 1 MB. Growth is from its first 100 kB to the
    whole, and memory is the resident peak that a call adds, counted as at least 1 MB. "In a
    batch" is the time of {samples.BATCH_SIZE} documents of prose with the 100 kB among them, over
    the sum of both alone. The engine keeps no cache, so times are medians of up to five calls on
    the same text. The ids of the 100 kB, alone and in the batch, equal {REFERENCE.name}'s.
"""


def measure(quick):
    all_rows = [
        {"tokenizer": name} | row
        for name in real_tokenizers.ONE_PER_FAMILY
        for row in rows(OURS, real_tokenizers.folder(name), name, quick)
    ]
    return table(METHOD, all_rows)


def rows(contestant, folder, vocabulary, quick):
    """A row for each hard text. `vocabulary` names the tokenizer whose special tokens to use."""
    size = 10_000 if quick else 1_000_000
    prose = samples.cut("".join(corpora.documents("prose")), size)
    batch = samples.batches("prose", quick)[0]
    # oneDNN's allocator keeps freed memory, which would hide each peak after the first.
    plain_allocator = patch.dict(os.environ, TF_ENABLE_ONEDNN_OPTS="0")
    with plain_allocator, workers(contestant, REFERENCE) as (ours, reference):
        for worker in ours, reference:
            worker.load(folder)
        ours.time_batch(batch)
        for kind, text in samples.hard_texts(vocabulary, size).items():
            short = samples.cut(text, size // 10)
            _check_ids(ours, reference, [[short], [*batch, short]])
            yield {"text": kind} | _costs(ours, text, short, prose, batch)


def _check_ids(ours, reference, batches):
    actual = Result(ours.contestant, [ours.time_batch(batch) for batch in batches])
    actual.check_ids(Result(REFERENCE, [reference.time_batch(batch) for batch in batches]))


def _costs(worker, text, short, prose, batch):
    prose_seconds, _ = _cost(worker, [prose])
    seconds, megabytes = _cost(worker, [text])
    short_seconds, short_megabytes = _cost(worker, [short])
    batch_seconds, _ = _cost(worker, batch)
    mixed_seconds, _ = _cost(worker, [*batch, short])
    return {
        "s": figure(seconds),
        "time over prose": times(seconds / prose_seconds, at_most=100),
        "growth of time": times(seconds / short_seconds, at_most=15),
        "MB": figure(megabytes),
        "growth of memory": times(megabytes / short_megabytes, at_most=15),
        "in a batch": times(mixed_seconds / (batch_seconds + short_seconds), at_most=2),
    }


def _cost(worker, texts):
    """Seconds and megabytes. Only cheap calls are repeated, which keeps the section short."""
    seconds, megabytes = [], []
    while len(seconds) < 5 and sum(seconds) < 0.2:
        time, peak = worker.time_and_weigh(texts)
        seconds.append(time)
        megabytes.append(peak)
    return median(seconds), max(1, median(megabytes))
