"""The native engine on long pieces, and on one long document."""

import base64
import random
import string
from statistics import median

from benchmarks import samples
from benchmarks.contestants import NATIVE, REFERENCE
from benchmarks.race import Result, race
from benchmarks.report import figure, table, times
from benchmarks.sections.native import NAMES, PEERS, able, cells
from benchmarks.worker import Worker, workers
from tests.support import corpora, real_tokenizers

TEXTS = 4

PIECES = f"""
    One random document of 1 MB a call, and a new one for each call. Figures are medians of
    {TEXTS - 1} calls after a first, and ratios are over the fastest peer, as in the section
    "Native". The ids of ours equal {REFERENCE.name}'s.
"""
WORST_CASES = """
    Worst cases: the time for one document of 1 MB, and its growth from the first 100 kB. Each is
    the median of three calls.
"""
DOCUMENT = """
    GPT-2 on one document, which is the three corpora over and over. Memory is the resident peak
    that the first call adds, its result included.
"""


def measure(quick):
    size, names = (10_000, NAMES[:1]) if quick else (1_000_000, NAMES)
    tables = _pieces(names, size), _worst_cases(names, size), _document(100 * size)
    return "\n\n".join(tables)


def _pieces(names, size):
    chance = random.Random(0)
    makers = {
        "ACGT": lambda: "".join(chance.choices("ACGT", k=size)),
        "digits": lambda: "".join(chance.choices(string.digits, k=size)),
        "base64": lambda: base64.b64encode(chance.randbytes(size * 3 // 4)).decode(),
    }
    rows = []
    with workers(NATIVE, *PEERS) as field, Worker(REFERENCE) as reference:
        for name in names:
            for worker in *able(field, name), reference:
                worker.load(real_tokenizers.folder(name))
            rows.append({"model": name})
            for kind, make in makers.items():
                batches = [[make()] for _ in range(TEXTS)]
                results = race(able(field, name), batches)
                last = Result(NATIVE, results[0].runs[-1:])
                last.check_ids(Result(REFERENCE, [reference.time_batch(batches[-1])]))
                rows[-1] |= cells(kind, results, target=1)
    return table(PIECES, rows)


def _worst_cases(names, size):
    rows = []
    with Worker(NATIVE) as worker:
        for name in names:
            worker.load(real_tokenizers.folder(name))
            rows.append({"model": name})
            for kind, text in samples.hard_texts(name, size).items():
                short, whole = (
                    median(worker.time_and_weigh([part])[0] for _ in range(3))
                    for part in (samples.cut(text, size // 10), text)
                )
                rows[-1][kind] = f"{figure(whole * 1000)} ms, {times(whole / short)}"
    return table(WORST_CASES, rows)


def _document(size):
    once = "".join(text for name in corpora.NAMES for text in corpora.documents(name)).encode()
    document = (once * (size // len(once) + 1))[:size]
    rows = []
    for all_cores in (False, True):
        with Worker(NATIVE, all_cores) as worker:
            worker.load(real_tokenizers.folder("gpt2"))
            seconds, megabytes = worker.time_and_weigh([document])
        rows.append(
            {
                "cores": "all" if all_cores else "one",
                "MB": figure(size / 1e6),
                "MB/s": figure(size / 1e6 / seconds),
                "memory over the text's size": times(megabytes * 1e6 / size, at_most=6),
            }
        )
    return table(DOCUMENT, rows)
