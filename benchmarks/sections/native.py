"""The native engine beside the fastest tokenizers."""

from itertools import product

from benchmarks import samples
from benchmarks.contestants import (
    FASTOKENS,
    GIGATOKEN,
    NATIVE,
    REFERENCE,
    SNAPTOKENS,
    SPLINTR,
    TOKENIZERS_1,
)
from benchmarks.race import Result, race
from benchmarks.report import figure, table, times
from benchmarks.worker import Worker, workers
from tests.support import corpora, real_tokenizers

NAMES = ("gpt2", "llama3", "qwen3", "gptoss", "llama2")
PEERS = (GIGATOKEN, TOKENIZERS_1, FASTOKENS, SNAPTOKENS, SPLINTR)
LOADS = 3

METHOD = f"""
    `encode_batch` and each peer's batch call, from a list of {samples.BATCH_SIZE} Python
    strings of {corpora.DOCUMENT_LENGTH:,} characters. Cold is the first batch of real text after
    loading and one batch of a single word, which starts everybody's threads. Warm is the later
    ones, up to eleven, whose documents are new too. Contestants take turns, and figures are
    medians over the batches of {LOADS} loads. Each ratio is over whichever is fastest there of
    {", ".join(peer.name for peer in PEERS)}. The ids of ours equal {REFERENCE.name}'s.
"""


def measure(quick):
    rows = []
    for all_cores in (False, True):
        with (
            workers(NATIVE, *PEERS, all_cores=all_cores) as field,
            Worker(REFERENCE, all_cores=True) as reference,
        ):
            for name, corpus in product(NAMES[:1] if quick else NAMES, corpora.NAMES):
                cold, warm = race_afresh(field, reference, name, samples.batches(corpus, quick))
                setting = {"cores": "all" if all_cores else "one", "model": name, "corpus": corpus}
                rows.append(setting | cells("cold", cold, 1) | cells("warm", warm, 1.25))
    return table(METHOD, rows)


def cells(state, results, target):
    """Ours comes first among the `results`."""
    ours, *peers = results
    fastest = min(peers, key=ours.speed_over)
    return {
        f"{state}, MB/s": figure(ours.megabytes_per_second),
        f"{state}, ratio": times(ours.speed_over(fastest), at_least=target),
        f"{state}, over": fastest.contestant.name.split()[0],
    }


def able(field, name):
    return [worker for worker in field if name not in worker.contestant.cannot_load]


def race_afresh(field, reference, name, batches):
    """The results on the first batch after each load, and those on the others."""
    folder, field = real_tokenizers.folder(name), able(field, name)
    cold, warm = ([Result(worker.contestant, []) for worker in field] for _ in range(2))
    for _ in range(LOADS):
        for worker in field:
            worker.load(folder)
            worker.warm_up(samples.BLANK_BATCH)
        results = race(field, batches, keep_first=True)
        for result, first, later in zip(results, cold, warm, strict=True):
            first.runs.append(result.runs[0])
            later.runs.extend(result.runs[1:])
    reference.load(folder)
    last = Result(NATIVE, results[0].runs[-1:])
    last.check_ids(Result(REFERENCE, [reference.time_batch(batches[-1])]))
    return cold, warm
