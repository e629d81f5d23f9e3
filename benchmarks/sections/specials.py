"""What many special tokens cost."""

import random

from benchmarks import samples
from benchmarks.contestants import OURS, REFERENCE
from benchmarks.race import race
from benchmarks.report import figure, table, times
from benchmarks.worker import workers
from tests.support import real_tokenizers

RESERVED = [f"<|reserved_special_token_{number}|>" for number in range(255)]

METHOD = """
    GPT-2 with its one special token, and with 255 more that are spelled like Llama 3's. Both get
    the same prose, timed as for throughput. Each document ends in `<|endoftext|>` and holds three
    of the 255, which are plain text to the first tokenizer.
"""


def measure(quick):
    generator = random.Random(0)
    batches = [
        [_sprinkle(document, generator) for document in batch]
        for batch in samples.batches("prose", quick)
    ]
    with workers(OURS, OURS, REFERENCE, REFERENCE) as field:
        for worker in field:
            worker.load(real_tokenizers.folder("gpt2"))
        for worker in field[1::2]:
            worker.add_special_tokens(RESERVED)
        one, many, reference_one, reference_many = race(field, batches)
    one.check_ids(reference_one)
    many.check_ids(reference_many)
    return table(METHOD, [_row(one, many, at_most=1.15), _row(reference_one, reference_many)])


def _sprinkle(document, generator):
    for token in generator.sample(RESERVED, 3):
        place = generator.randrange(len(document))
        document = document[:place] + token + document[place:]
    return document + "<|endoftext|>"


def _row(one, many, **target):
    return {
        "tokenizer": one.contestant.name,
        "MB/s with 1": figure(one.megabytes_per_second),
        "MB/s with 256": figure(many.megabytes_per_second),
        "time with 256 over time with 1": times(one.speed_over(many), **target),
    }
