"""What must not grow: memory with each layer that is dropped, and time with a run of marks."""

import gc
from statistics import median
from time import perf_counter

import tensorflow as tf

from benchmarks.report import figure, table, times
from benchmarks.stopwatch import Stopwatch
from keras_bpe import BytePairTokenizer, Tokenizer
from tests.support import real_tokenizers

_MARKS = "\u0301\u0323"  # NFC puts them in the other order, so the whole run is rewritten.
_TEXT = ["Hello, zyxwvut!"]

LAYERS_METHOD = """
    A layer on a new `Tokenizer` is made, called eagerly and in a `tf.function`, and dropped,
    {count} times. The figure is the growth of resident memory for each, after five to warm up.
"""
MARKS_METHOD = """
    Qwen 3 on `e` and {count:,} pairs of U+0301 U+0323, and on four times as many. Times are medians
    of five calls. Linear growth is 4×, and quadratic growth 16×.
"""


def measure(quick):
    layers, marks = (3, 500) if quick else (100, 8000)
    kept = [
        {"tokenizer": name}
        | {
            f"MB kept, {engine}": figure(_kept(name, engine, layers))
            for engine in ("auto", "native")
        }
        for name in ("smollm2", "qwen3")
    ]
    tables = (
        table(MARKS_METHOD.format(count=marks), list(_marks(marks))),
        table(LAYERS_METHOD.format(count=layers), kept),
    )
    return "\n\n".join(tables)


def _kept(name, engine, count):
    spec = real_tokenizers.loaded(name).spec

    def make_and_drop(rounds):
        for _ in range(rounds):
            layer = BytePairTokenizer(Tokenizer(spec), engine=engine)
            layer(_TEXT)
            tf.function(layer)(tf.constant(_TEXT))
            del layer
            gc.collect()
        return Stopwatch(None).reset_peak_memory()

    before = make_and_drop(5)
    return (make_and_drop(count) - before) / count


def _marks(count):
    core = Tokenizer(real_tokenizers.loaded("qwen3").spec)
    options = {"outputs": ["starts", "ends"], "spans": "characters"}
    op, graph = (
        tf.function(BytePairTokenizer(core, engine=engine, **options))
        for engine in ("native", "graph")
    )
    jobs = {
        "character spans": lambda text: core.encode_batch([text], spans="characters"),
        "the same in the op": lambda text: op(tf.constant([text])),
        "the same on stock ops": lambda text: graph(tf.constant([text])),
        "`truncate` to 100 tokens": lambda text: core.truncate(text, 100),
        "a chat message": lambda text: core.encode_chat([{"role": "user", "content": text}]),
    }
    for name, job in jobs.items():
        short, long = (_seconds(job, "e" + _MARKS * pairs) for pairs in (count, 4 * count))
        yield {"job": name, "ms": figure(short * 1e3), "growth": times(long / short, at_most=6)}


def _seconds(job, text):
    job(text)
    seconds = []
    for _ in range(5):
        start = perf_counter()
        job(text)
        seconds.append(perf_counter() - start)
    return median(seconds)
