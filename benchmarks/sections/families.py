"""One real tokenizer of each family, on prose."""

from benchmarks import samples
from benchmarks.contestants import OURS, REFERENCE, TIKTOKEN
from benchmarks.race import race
from benchmarks.report import figure, table, times
from benchmarks.worker import workers
from tests.support import real_tokenizers

# The others split in several steps, or merge characters rather than bytes.
TIKTOKEN_RUNS = ("gpt2", "llama3", "qwen3", "gptoss")

METHOD = f"""
    Prose, timed as for throughput. tiktoken gets the same vocabulary and pattern where it can run
    them; for qwen3 its time includes Python's NFC. keras_bpe's ids equal {REFERENCE.name}'s.
"""


def measure(quick):
    batches = samples.batches("prose", quick)
    with workers(OURS, REFERENCE, TIKTOKEN) as field:
        rows = [
            _row(name, field if name in TIKTOKEN_RUNS else field[:2], batches)
            for name in real_tokenizers.ONE_PER_FAMILY
        ]
    return table(METHOD, rows)


def _row(name, field, batches):
    for worker in field:
        worker.load(real_tokenizers.folder(name))
    ours, reference, *others = race(field, batches)
    ours.check_ids(reference)
    row = {
        "tokenizer": name,
        "keras_bpe, MB/s": figure(ours.megabytes_per_second),
        f"speed over {REFERENCE.name}": times(
            ours.speed_over(reference), at_least=None if others else 2
        ),
    }
    for tiktoken in others:
        row["speed over tiktoken"] = times(ours.speed_over(tiktoken), at_least=1.25)
        row["tiktoken's ids"] = tiktoken.check_ids(reference)
    return row
