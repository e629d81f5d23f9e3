"""Split patterns that have no rules written by hand, and so run as automata."""

import json
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import samples
from benchmarks.contestants import NATIVE, OURS, REFERENCE, TIKTOKEN
from benchmarks.race import race
from benchmarks.report import figure, table, times
from benchmarks.sections import worst
from benchmarks.worker import workers
from tests.support import corpora, real_tokenizers
from tests.support.published_splits import PUBLISHED

MODELS = ("Kimi K2, K3", "Seed-Coder", "tekken, right-aligned digits")

METHOD = f"""
    Patterns that belong to no well-known family, each on GPT-2's vocabulary, timed as for
    throughput. tiktoken gets the same pattern. The ids of ours equal {REFERENCE.name}'s.
"""
WORST_CASES = f"""
    The worst cases with the pattern of {MODELS[0]}, by the method of the section "Worst".
"""


def measure(quick):
    with TemporaryDirectory() as temporary:
        folders = {model: _grafted(model, Path(temporary, model)) for model in MODELS}
        with workers(NATIVE, OURS, TIKTOKEN, REFERENCE) as field:
            rows = [
                {"pattern": model, "corpus": corpus}
                | _speeds(field, folders[model], samples.batches(corpus, quick))
                for model, corpus in product(MODELS, corpora.NAMES)
            ]
        hard_rows = [
            {"engine": engine} | row
            for engine, contestant in (("native", NATIVE), ("graph", OURS))
            for row in worst.rows(contestant, folders[MODELS[0]], "gpt2", quick)
        ]
    return table(METHOD, rows) + "\n\n" + table(WORST_CASES, hard_rows)


def _grafted(model, folder):
    content = json.loads((real_tokenizers.folder("gpt2") / "tokenizer.json").read_bytes())
    folder.mkdir()
    (folder / "tokenizer.json").write_text(json.dumps(content | PUBLISHED[model]))
    return folder


def _speeds(field, folder, batches):
    for worker in field:
        worker.load(folder)
    native, graph, tiktoken, reference = race(field, batches)
    for ours in native, graph:
        ours.check_ids(reference)
    return {
        "native, MB/s": figure(native.megabytes_per_second),
        "native, over tiktoken": times(native.speed_over(tiktoken), at_least=5),
        "graph, MB/s": figure(graph.megabytes_per_second),
        "graph, over tiktoken": times(graph.speed_over(tiktoken)),
    }
