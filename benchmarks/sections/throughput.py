"""GPT-2 on the three corpora, beside every peer."""

from benchmarks import samples
from benchmarks.contestants import (
    GIGATOKEN,
    KERAS_HUB,
    NATIVE,
    OURS,
    REFERENCE,
    TIKTOKEN,
    TOKENIZERS_1,
)
from benchmarks.race import race
from benchmarks.report import figure, table, times
from benchmarks.worker import workers
from tests.support import corpora, real_tokenizers

TARGETS = {"prose": 2.5, "code": 2.5, "languages": 1.75}

METHOD = f"""
    GPT-2, batches of {samples.BATCH_SIZE} documents of {corpora.DOCUMENT_LENGTH:,} characters, of
    which keras-hub gets {samples.BATCH_SIZE * KERAS_HUB.share:.0f}. Timed from a list of Python
    strings to ids in the library's own container: the graph engine and keras-hub run in a
    `tf.function`, and converting the strings to a tensor is counted. The native engine is called
    by `encode_batch`. Contestants take turns, no document is timed twice, and figures are
    medians over batches. Ids are compared with {REFERENCE.name}'s.
"""


def measure(quick):
    rows = []
    with workers(OURS, TIKTOKEN, REFERENCE, TOKENIZERS_1, KERAS_HUB, NATIVE, GIGATOKEN) as field:
        for corpus in corpora.NAMES:
            for worker in field:
                # Loading anew empties the peers' caches.
                worker.load(real_tokenizers.folder("gpt2"))
            results = race(field, samples.batches(corpus, quick))
            _, tiktoken, reference, *_ = results
            rows += [
                {
                    "corpus": corpus,
                    "tokenizer": result.contestant.name,
                    "MB/s": figure(result.megabytes_per_second),
                    "speed over tiktoken": times(
                        result.speed_over(tiktoken),
                        at_least=TARGETS[corpus] if result.contestant is OURS else None,
                    ),
                    "ids": result.check_ids(reference),
                }
                for result in results
            ]
    return table(METHOD, rows)
