"""Conversations: encoding beside transformers, and how well they fill rows."""

import random
from statistics import median
from time import perf_counter

from benchmarks.race import WrongIds
from benchmarks.report import figure, table, times
from keras_bpe.core.pack_options import job_for
from keras_bpe.core.packing import Tally
from keras_bpe.documents import read_documents
from keras_bpe.pipelines.overlap import tokenized
from tests.support import corpora, real_tokenizers
from tests.support.chat import real_reference
from tests.support.chat_templates import templates

ENCODING = """
    Qwen 3 with its template, on all cores. Conversations are made of prose: one to four exchanges,
    whose messages have log-normal lengths around 200 characters for the user and 700 for the
    assistant. `encode_chat` also makes the mask, and transformers' `apply_chat_template` gives only
    ids, which are the same. They take turns on new conversations, and figures are medians.
"""
PACKING = """
    The share of the rows that {count:,} such conversations fill, with those that are too long cut.
"""


def measure(quick):
    source = templates()["qwen3"]
    ours, reference = (
        real_tokenizers.core("qwen3").replace(chat_template=source),
        real_reference("qwen3"),
    )
    reference.chat_template = source
    chance = random.Random(0)
    rows = [
        _encoding(ours, reference, chance, size, 3 if quick else rounds)
        for size, rounds in ((1, 301), (256, 11))
    ]
    many = _conversations(chance, 200 if quick else 20_000)
    fills = [
        {"row length": f"{length:,}", "filled": _filled(ours, many, length)}
        for length in (2048, 8192)
    ]
    return f"{table(ENCODING, rows)}\n\n{table(PACKING.format(count=len(many)), fills)}"


def _conversations(chance, count):
    documents = corpora.documents("prose")

    def message(role, usual_length):
        length = int(chance.lognormvariate(0, 0.9) * usual_length) + 1
        return {"role": role, "content": chance.choice(documents)[-length:]}

    def exchanges():
        for _ in range(chance.randint(1, 4)):
            yield from (message("user", 200), message("assistant", 700))

    return [list(exchanges()) for _ in range(count)]


def _encoding(ours, reference, chance, size, rounds):
    seconds = []
    for _ in range(rounds + 1):
        batch = _conversations(chance, size)
        start = perf_counter()
        rows = ours.encode_chat(batch)
        middle = perf_counter()
        expected = reference.apply_chat_template(batch, return_dict=False)
        seconds.append((middle - start, perf_counter() - middle))
        if rows.to_list() != expected:
            raise WrongIds("encode_chat differs from apply_chat_template.")
    return {
        "conversations a call": str(size),
        "µs each": figure(median(own for own, _ in seconds[1:]) / size * 1e6),
        "speed over transformers": times(
            median(peer / own for own, peer in seconds[1:]), at_least=2
        ),
        "first call, s": figure(seconds[0][0]) if size == 1 else "",
    }


def _filled(tokenizer, conversations, length):
    reading, packer = job_for(tokenizer, length, {"chat": True, "too_long": "cut"})
    total = Tally()
    for _, tally in tokenized(packer, read_documents(conversations, reading)):
        total = total.plus(tally)
    return f"{1 - total.padding / total.tokens:.2%}"
