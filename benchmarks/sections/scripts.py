"""The native engine on text that is not in Latin letters, beside the fastest tokenizers."""

from itertools import product

from benchmarks import samples
from benchmarks.contestants import NATIVE, REFERENCE
from benchmarks.report import table
from benchmarks.sections.native import LOADS, PEERS, cells, race_afresh
from benchmarks.worker import Worker, workers

NAMES = ("gpt2", "qwen3", "gptoss")

METHOD = f"""
    The lines of the Debian Administrator's Handbook and of LibreOffice's help that are mostly in
    the language's own script, each once. Arabic has only the handbook, with its Persian edition. A
    batch is {samples.SCRIPT_BATCH_SIZE} documents. The first batch after loading is left out, and
    figures are medians over the others, of {LOADS} loads. Each ratio is over whichever is fastest
    there of {", ".join(peer.name for peer in PEERS)}. The ids of ours equal {REFERENCE.name}'s.
"""


def measure(quick):
    rows = []
    with workers(NATIVE, *PEERS) as field, Worker(REFERENCE, all_cores=True) as reference:
        for name, language in product(NAMES[:1] if quick else NAMES, samples.LANGUAGES):
            _, warm = race_afresh(field, reference, name, samples.script_batches(language, quick))
            rows.append({"model": name, "language": language} | cells("warm", warm, 2))
    return table(METHOD, rows)
