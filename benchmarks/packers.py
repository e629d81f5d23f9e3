"""Jobs that are timed as processes of their own: `python -m benchmarks.packers JOB ARGUMENT...`.

Each prints JSON: its peak memory and its CPU time. One of which only a part counts prints that
part's CPU time and seconds.
"""

import json
import os
import sys
from pathlib import Path
from time import perf_counter, process_time

from benchmarks.stopwatch import Stopwatch

LENGTH = 2048


class Timer:
    def __init__(self):
        self._start = perf_counter(), process_time()

    def read(self):
        return perf_counter() - self._start[0], process_time() - self._start[1]


def command(model, corpus, output, *options):
    from keras_bpe.cli import main

    sys.argv[1:] = ["pack", model, corpus, f"--sequence-length={LENGTH}", *options]
    sys.argv += "-o", output
    if main.command():
        raise SystemExit(1)


def encode_batch(model, corpus):
    from keras_bpe import Tokenizer

    tokenizer, texts = Tokenizer.from_pretrained(model, allowed_special="none"), _texts(corpus)
    tokenizer.encode("a")
    timer = Timer()
    for first in range(0, len(texts), 1024):
        tokenizer.encode_batch(texts[first : first + 1024], threads=1)
    return timer.read()


def pack(model, corpus, source):
    import tensorflow as tf

    import keras_bpe

    tokenizer = keras_bpe.BytePairTokenizer.from_pretrained(model)
    if source == "dataset":
        corpus = tf.data.Dataset.from_tensor_slices(tf.constant(_texts(corpus)))
    return _time_pass(lambda: keras_bpe.pack(corpus, tokenizer, LENGTH))


def read_shards(folder):
    from keras_bpe import read_shards

    return _time_pass(lambda: read_shards(folder, shuffle=True, seed=0))


def shards(folder):
    import numpy as np

    from keras_bpe import Shards

    timer, rows = Timer(), Shards(folder)
    for index in np.random.default_rng(0).permutation(len(rows)):
        rows[index]
    return timer.read()


def datatrove(model, corpus, output):
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.tokens import DocumentTokenizer

    reader = JsonlReader(str(Path(corpus).parent), glob_pattern=Path(corpus).name)
    tokenizer = DocumentTokenizer(
        output,
        tokenizer_name_or_path=f"{model}/tokenizer.json",
        eos_token="<|endoftext|>",
        shuffle_documents=False,
    )
    LocalPipelineExecutor([reader, tokenizer], logging_dir=f"{output}-logs").run()


def _texts(corpus):
    with open(corpus, "rb") as file:
        return [json.loads(line)["text"] for line in file]


def _time_pass(make_rows):
    timer = Timer()
    for _ in make_rows().batch(64):
        times = timer.read()  # Not later, since closing the iterator can idle for seconds.
    return times


if __name__ == "__main__":
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    seconds, cpu = globals()[sys.argv[1]](*sys.argv[2:]) or (None, process_time())
    print(json.dumps({"seconds": seconds, "cpu": cpu, "megabytes": Stopwatch(None).peak_memory()}))
