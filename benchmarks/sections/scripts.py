"""Text that is not in Latin letters, on the kernel and on stock ops."""

from itertools import product

from benchmarks import samples
from benchmarks.contestants import NATIVE, OURS, REFERENCE
from benchmarks.race import race
from benchmarks.report import figure, table, times
from benchmarks.sections.native import LOADS, PEERS, cells, race_afresh
from benchmarks.worker import Worker, workers
from tests.support import real_tokenizers

NAMES = ("gpt2", "qwen3", "gptoss")
NAMES_ON_STOCK_OPS = ("gpt2", "qwen3", "gemma3")

METHOD = f"""
    The lines of the Debian Administrator's Handbook and of LibreOffice's help that are mostly in
    the language's own script, each once. Arabic has only the handbook, with its Persian edition. A
    batch is {samples.SCRIPT_BATCH_SIZE} documents. The first batch after loading is left out, and
    figures are medians over the others, of {LOADS} loads. Each ratio is over whichever is fastest
    there of {", ".join(peer.name for peer in PEERS)}. The ids of ours equal {REFERENCE.name}'s.
"""
STOCK_OPS = f"""
    The graph engine on the same batches, with its speed over {REFERENCE.name}.
"""


def measure(quick):
    return f"{table(METHOD, _on_kernel(quick))}\n\n{table(STOCK_OPS, _on_stock_ops(quick))}"


def _on_kernel(quick):
    rows = []
    with workers(NATIVE, *PEERS) as field, Worker(REFERENCE, all_cores=True) as reference:
        for name, language in product(NAMES[:1] if quick else NAMES, samples.LANGUAGES):
            _, warm = race_afresh(field, reference, name, samples.script_batches(language, quick))
            rows.append({"model": name, "language": language} | cells("warm", warm, 2))
    return rows


def _on_stock_ops(quick):
    rows = []
    with workers(OURS, REFERENCE) as field:
        for name in NAMES_ON_STOCK_OPS[:1] if quick else NAMES_ON_STOCK_OPS:
            for worker in field:
                worker.load(real_tokenizers.folder(name))
            speeds = {
                language: _speed(field, samples.script_batches(language, quick))
                for language in samples.LANGUAGES
            }
            rows.append({"model": name} | speeds)
    return rows


def _speed(field, batches):
    ours, reference = race(field, batches)
    ours.check_ids(reference)
    return f"{figure(ours.megabytes_per_second)} ({times(ours.speed_over(reference))})"
