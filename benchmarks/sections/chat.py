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
from tests.support.chat_templates import TOOLS, templates

ENCODING = """
    Qwen 3 with its template, on all cores. Conversations are made of prose: one to four exchanges,
    whose messages have log-normal lengths around 200 characters for the user and 700 for the
    assistant. `encode_chat` also makes the mask, and transformers' `apply_chat_template` gives only
    ids, which are the same. They take turns on new conversations, and figures are medians.
"""
LOOP = """
    A loop of {turns} tool turns, each a call and a result of about {length} characters. Ours reads
    each reply and extends the ids. transformers renders and encodes the whole conversation again.
    The last prompts are the same. Figures are medians of five loops.
"""
PACKING = """
    The share of the rows that {count:,} such conversations fill, with those that are too long cut.
"""
_RESULT = 300
_CALL = '<tool_call>\n{"name": "weather", "arguments": {"city": "Brest"}}\n</tool_call><|im_end|>'


def measure(quick):
    source = templates()["qwen3"]
    ours, reference = (
        real_tokenizers.core("qwen3").replace(chat_template=source),
        real_reference("qwen3"),
    )
    reference.chat_template = source
    chance = random.Random(0)
    jobs = {
        "one short message": (lambda: [_short(chance)], 1001, 1.5),
        "1 conversation": (lambda: _conversations(chance, 1), 301, 2),
        "256 conversations": (lambda: _conversations(chance, 256), 11, 2),
    }
    rows = [
        {"a call takes": name, **_encoding(ours, reference, make, 3 if quick else rounds, target)}
        for name, (make, rounds, target) in jobs.items()
    ]
    turns = 3 if quick else 100
    loops = [_loop(ours, reference, turns, is_cold) for is_cold in (False, True)]
    loop = table(LOOP.format(turns=turns, length=_RESULT), loops)
    many = _conversations(chance, 200 if quick else 20_000)
    fills = [
        {"row length": f"{length:,}", "filled": _filled(ours, many, length)}
        for length in (2048, 8192)
    ]
    return f"{table(ENCODING, rows)}\n\n{loop}\n\n{table(PACKING.format(count=len(many)), fills)}"


def _conversations(chance, count):
    documents = corpora.documents("prose")

    def message(role, usual_length):
        length = int(chance.lognormvariate(0, 0.9) * usual_length) + 1
        return {"role": role, "content": chance.choice(documents)[-length:]}

    def exchanges():
        for _ in range(chance.randint(1, 4)):
            yield from (message("user", 200), message("assistant", 700))

    return [list(exchanges()) for _ in range(count)]


def _short(chance):
    return [{"role": "user", "content": chance.choice(corpora.documents("prose"))[-60:]}]


def _loop(ours, reference, turns, is_cold):
    documents, seconds = iter(corpora.documents("prose")), []
    for _ in range(6):
        history, reading, extending = [{"role": "user", "content": "Look these up."}], 0, 0
        ids = ours.encode_chat(history, TOOLS, True)[0].tolist()
        for _ in range(turns):
            result = {"role": "tool", "content": next(documents)[:_RESULT]}
            ids += (sampled := ours.encode(_CALL, "all"))
            start = perf_counter()
            reply = ours.parse_reply(sampled, TOOLS)
            middle = perf_counter()
            ids = ours.extend_chat(ids, [result], TOOLS)
            reading, extending = reading + middle - start, extending + perf_counter() - middle
            history += reply, result
            if is_cold:
                _render(reference, history)
        start = perf_counter()
        for turn in range(turns):
            expected = _render(reference, history[: 3 + 2 * turn])
        seconds.append((reading, extending, perf_counter() - start))
        if ids != expected:
            raise WrongIds("extend_chat differs from apply_chat_template.")
    reading, extending, theirs = (median(column) for column in zip(*seconds[1:], strict=True))
    return {
        "between our turns": "other work, which cools the caches" if is_cold else "nothing",
        "`parse_reply`, µs a turn": figure(reading / turns * 1e6),
        "`extend_chat`, µs a turn": figure(extending / turns * 1e6),
        "transformers, µs a turn": figure(theirs / turns * 1e6),
        "speed of `extend_chat` over transformers": times(theirs / extending, at_least=20),
    }


def _render(reference, history):
    options = {"add_generation_prompt": True, "return_dict": False}
    return reference.apply_chat_template(history, TOOLS, **options)


def _encoding(ours, reference, make_batch, rounds, target):
    seconds = []
    for _ in range(rounds + 1):
        size = len(batch := make_batch())
        start = perf_counter()
        rows = ours.encode_chat(batch)
        middle = perf_counter()
        expected = reference.apply_chat_template(batch, return_dict=False)
        seconds.append((middle - start, perf_counter() - middle))
        if rows.to_list() != expected:
            raise WrongIds("encode_chat differs from apply_chat_template.")
    return {
        "µs each": figure(median(own for own, _ in seconds[1:]) / size * 1e6),
        "speed over transformers": times(
            median(peer / own for own, peer in seconds[1:]), at_least=target
        ),
    }


def _filled(tokenizer, conversations, length):
    reading, packer = job_for(tokenizer, length, {"chat": True, "too_long": "cut"})
    total = Tally()
    for _, tally in tokenized(packer, read_documents(conversations, reading)):
        total = total.plus(tally)
    return f"{1 - total.padding / total.tokens:.2%}"
