"""Time, memory and compression of training a vocabulary."""

import random
from functools import partial
from typing import NamedTuple

from benchmarks import trainers
from benchmarks.contestants import Contestant
from benchmarks.report import figure, percent, table, times
from benchmarks.worker import Worker
from tests.support import corpora

OURS = Contestant("keras_bpe", trainers.KerasBpe)
REFERENCE = Contestant("tokenizers 0.23", trainers.Tokenizers)
GIGATOKEN = Contestant("gigatoken 0.10", trainers.Gigatoken, ("gigatoken==0.10.0",))
OTHERS = (
    Contestant("sentencepiece", trainers.SentencePiece),
    Contestant("keras_bpe, no kernel", trainers.KerasBpeWithoutKernel),
)

METHOD = """
    {size:,} tokens from {megabytes} MB: the three corpora together, less the twentieth that is held
    out for bytes per token. One run each in a fresh process, with the documents in memory. Memory
    is the resident peak above the imports and the documents. Growth is over the same run on a tenth
    of the documents. Ratios are over {reference}. All use GPT-2's split but sentencepiece, which
    has its own, and merges characters.
"""


class Training(NamedTuple):
    seconds: float
    megabytes: float
    bytes_per_token: float


def measure(quick):
    documents = [text for name in corpora.NAMES for text in corpora.documents(name)]
    random.Random(0).shuffle(documents)
    size, documents = (2000, documents[:200]) if quick else (32000, documents)
    cut = len(documents) // 20
    held_out, corpus = documents[:cut], documents[cut:]

    rows = []
    for all_cores in (False, True):
        field = (OURS, REFERENCE, GIGATOKEN, *(() if all_cores else OTHERS))
        train = partial(_train, size=size, held_out=held_out, all_cores=all_cores)
        tenth = {who: train(who, corpus[: len(corpus) // 10]) for who in field}
        whole = {who: train(who, corpus) for who in field}
        cores = {"cores": "all" if all_cores else "one"}
        rows += [cores | _row(who, whole[who], tenth[who], whole[REFERENCE]) for who in field]
    megabytes = figure(_size(corpus) / 1e6)
    return table(METHOD.format(size=size, megabytes=megabytes, reference=REFERENCE.name), rows)


def _train(contestant, corpus, size, held_out, all_cores):
    with Worker(contestant, all_cores) as worker:
        worker.give(corpus)
        seconds, megabytes = worker.time_training(size)
        return Training(seconds, megabytes, _size(held_out) / worker.count_tokens(held_out))


def _row(contestant, whole, tenth, reference):
    is_ours = contestant == OURS
    gain = whole.bytes_per_token / reference.bytes_per_token - 1
    return {
        "trainer": contestant.name,
        "time, s": figure(whole.seconds),
        "time, ratio": times(whole.seconds / reference.seconds, at_most=0.33 if is_ours else None),
        "time, growth": times(whole.seconds / tenth.seconds),
        "memory, MB": figure(whole.megabytes),
        "memory, growth": times(whole.megabytes / tenth.megabytes),
        "bytes per token": f"{whole.bytes_per_token:.4f}",
        "difference": percent(gain, within=0.005 if is_ours else None),
    }


def _size(texts):
    return sum(len(text.encode()) for text in texts)
