"""The native engine on a whole corpus, by when every tokenizer's cache is warm."""

from itertools import product
from statistics import harmonic_mean, median

from benchmarks import samples
from benchmarks.contestants import NATIVE, REFERENCE
from benchmarks.race import Result
from benchmarks.report import figure, table, times
from benchmarks.sections.native import PEERS
from benchmarks.worker import Worker, workers
from tests.support import real_tokenizers

NAMES = ("gpt2", "qwen3", "gptoss")
CORPORA = ("code", "web pages")

LONG_RUN = f"""
    320 MB of distinct files of GCC 12's source, or 240 MB of the HTML of Java 17's manual, as
    Python strings in batches of 8 MB, which every contestant
    can share between cores. They take turns, and figures are medians over the batches
    of the second half. Each ratio is over whichever is fastest there of
    {", ".join(peer.name for peer in PEERS)}. The ids of ours equal {REFERENCE.name}'s on a sample.
"""
LARGE_CALL = """
    GCC's source on one core. Two tokenizers are given all of it: the first 128 MB in batches, and
    then each 64 MB in one call, or in batches of 2 MB. Figures are medians of those three rounds,
    in each of which the batches' times are summed.
"""


def measure(quick):
    megabyte, names = (10**4, NAMES[:1]) if quick else (10**6, NAMES)
    corpora = {name: samples.long_run(name)[: 1000 if quick else None] for name in CORPORA}
    rows = []
    for (corpus, texts), all_cores, name in product(corpora.items(), (False, True), names):
        batches = list(samples.in_batches(texts, 8 * megabyte))
        rows.append({"corpus": corpus} | _long_run(name, batches, all_cores))
    large = [_large_call(name, corpora["code"], megabyte) for name in names]
    return "\n\n".join([table(LONG_RUN, rows), table(LARGE_CALL, large)])


def _long_run(name, batches, all_cores):
    with workers(NATIVE, *PEERS, all_cores=all_cores) as field, Worker(REFERENCE) as reference:
        for worker in *field, reference:
            worker.load(real_tokenizers.folder(name))
        speeds = {worker.contestant: [] for worker in field}
        for number, batch in enumerate(batches):
            for worker in reversed(field) if number % 2 else field:
                speeds[worker.contestant].append(worker.speed_on(batch))
        sample = [field[0].time_batch(batches[-1][:50])], [reference.time_batch(batches[-1][:50])]
    Result(NATIVE, sample[0]).check_ids(Result(REFERENCE, sample[1]))
    warm = {who: all_speeds[len(batches) // 2 :] for who, all_speeds in speeds.items()}
    ratios = {
        peer: median(ours / its for ours, its in zip(warm[NATIVE], warm[peer], strict=True))
        for peer in PEERS
    }
    fastest = min(ratios, key=ratios.get)
    return {
        "cores": "all" if all_cores else "one",
        "model": name,
        "MB/s": figure(median(warm[NATIVE])),
        "ratio": times(ratios[fastest], at_least=1.5),
        "over": fastest.name,
    }


def _large_call(name, texts, megabyte):
    rounds = []
    with workers(NATIVE, NATIVE) as (at_once, in_steps):
        for worker in at_once, in_steps:
            worker.load(real_tokenizers.folder(name))
        for number, share in enumerate(samples.in_batches(texts, 63 * megabyte)):
            steps = list(samples.in_batches(share, 2 * megabyte))
            sizes = [sum(len(text.encode()) for text in step) for step in steps]
            stepwise = harmonic_mean(list(map(in_steps.speed_on, steps)), sizes)
            if number >= 2:
                rounds.append((at_once.speed_on(share), stepwise))
            else:
                list(map(at_once.speed_on, steps))
    return {
        "model": name,
        "one call, MB/s": figure(median(whole for whole, _ in rounds)),
        "over the speed in batches": times(median(a / b for a, b in rounds), at_least=0.85),
        "in the worst round": times(min(a / b for a, b in rounds), at_least=0.85),
    }
