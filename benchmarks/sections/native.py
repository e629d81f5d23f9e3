"""The native engine beside the fastest tokenizers."""

from itertools import product
from statistics import median

from benchmarks import samples
from benchmarks.contestants import GIGATOKEN, NATIVE, REFERENCE, TOKENIZERS_1
from benchmarks.race import Result, race
from benchmarks.report import figure, table, times
from benchmarks.worker import Worker, workers
from tests.support import corpora, real_tokenizers

NAMES = ("gpt2", "llama3", "llama2")
LOADS = 5

METHOD = f"""
    `tokenize_to_numpy` and each peer's batch call, from a list of {samples.BATCH_SIZE} Python
    strings of {corpora.DOCUMENT_LENGTH:,} characters. Cold is the first batch of real text after
    loading and one batch of a single word, which starts everybody's threads. Warm is the later
    ones, up to eleven, whose documents are new too. Contestants take turns. Figures are medians,
    for cold over {LOADS} loads. The ids of ours equal {REFERENCE.name}'s.
"""
WORST_CASES = """
    Worst cases: the time for one document of 1 MB, and its growth from the first 100 kB. Each is
    the median of three calls.
"""


def measure(quick):
    rows = []
    for all_cores in (False, True):
        with (
            workers(NATIVE, TOKENIZERS_1, GIGATOKEN, all_cores=all_cores) as field,
            Worker(REFERENCE, all_cores=True) as reference,
        ):
            for name, corpus in product(NAMES, corpora.NAMES):
                cold, warm = _race(field, reference, name, samples.batches(corpus, quick))
                setting = {"cores": "all" if all_cores else "one", "model": name, "corpus": corpus}
                rows.append(setting | _cells("cold", *cold) | _cells("warm", *warm))
    return table(METHOD, rows) + "\n\n" + _worst_cases(10_000 if quick else 1_000_000)


def _worst_cases(size):
    rows = []
    with Worker(NATIVE) as worker:
        for name in NAMES:
            worker.load(real_tokenizers.folder(name))
            rows.append({"model": name})
            for kind, text in samples.hard_texts(name, size).items():
                short, whole = (
                    median(worker.time_and_weigh([part])[0] for _ in range(3))
                    for part in (samples.cut(text, size // 10), text)
                )
                rows[-1][kind] = f"{figure(whole * 1000)} ms, {times(whole / short)}"
    return table(WORST_CASES, rows)


def _race(field, reference, name, batches):
    folder = real_tokenizers.folder(name)
    cold, warm = ([Result(worker.contestant, []) for worker in field] for _ in range(2))
    for load in range(LOADS):
        for worker in field:
            worker.load(folder)
            worker.warm_up(samples.BLANK_BATCH)
        # A load gives only one cold figure, but many warm ones.
        results = race(field, batches if load == LOADS - 1 else batches[:1], keep_first=True)
        for result, first, later in zip(results, cold, warm, strict=True):
            first.runs.append(result.runs[0])
            later.runs.extend(result.runs[1:])
    reference.load(folder)
    last = Result(NATIVE, results[0].runs[-1:])
    last.check_ids(Result(REFERENCE, [reference.time_batch(batches[-1])]))
    return cold, warm


def _cells(state, ours, tokenizers, gigatoken):
    return {
        f"{state}, MB/s": figure(ours.megabytes_per_second),
        f"{state}, over {TOKENIZERS_1.name}": times(ours.speed_over(tokenizers), at_least=1),
        f"{state}, over gigatoken": times(ours.speed_over(gigatoken)),
    }
