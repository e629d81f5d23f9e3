"""Whole epochs as users run them, with their start: in `tf.data`, and inside a model."""

from statistics import median
from time import perf_counter

import numpy as np

from benchmarks import adapters, contestants
from benchmarks.contestants import Contestant
from benchmarks.race import WrongIds
from benchmarks.report import figure, table, times
from benchmarks.worker import workers
from tests.support import corpora, real_tokenizers

TEXTS, CHARACTERS, LENGTH, EPOCHS, RUNS = 2048, 1000, 128, 3, 5
JOBS = {
    "tf.data, batches of 32": (False, 32),
    "tf.data, a text at a time": (False, 1),
    "fit, batches of 32": (True, 32),
    "fit, a text at a time": (True, 1),
}
METHOD = f"""
    {TEXTS:,} texts of prose, of {CHARACTERS:,} characters, become rows of {LENGTH} ids, on all
    cores. A run is {EPOCHS} epochs with a newly loaded tokenizer, timed from before anything is
    traced. In tf.data the rows are read from Python. In `fit` the tokenizer is the first layer of
    a tiny model. tiktoken is called through `tf.numpy_function`. Figures are MB/s: for the default
    and `engine="native"` the median of {RUNS} runs in turns, and for the others one run.
"""


class Epochs:
    """For an adapter that has a `layer`."""

    def time_epochs(self, texts, in_model, batch_size):
        """Returns the seconds, and the ids of the first text."""
        import keras
        import tensorflow as tf

        data = tf.data.Dataset.from_tensor_slices(texts)
        data = data.batch(batch_size) if in_model or batch_size > 1 else data
        start = perf_counter()
        if in_model:
            embedding = keras.layers.Embedding(2**18, 1, trainable=False)
            head = keras.layers.GlobalAveragePooling1D(), keras.layers.Dense(1)
            model = keras.Sequential(
                [keras.Input((), dtype="string"), self.layer, embedding, *head]
            )
            model.compile("sgd", "mse", jit_compile=False)
            labelled = data.map(lambda text: (text, tf.zeros(tf.shape(text))))
            model.fit(labelled, epochs=EPOCHS, shuffle=False, verbose=0)
        else:
            rows = data.map(self.layer)
            for _ in range(EPOCHS):
                for _ in rows:
                    pass
        return perf_counter() - start, np.ravel(self.layer(tf.constant(texts[:1]))).tolist()


class Default(Epochs, adapters.KerasBpe):
    engine = "auto"

    def load(self, path):
        import keras_bpe

        options = {"sequence_length": LENGTH, "engine": self.engine}
        self.layer = keras_bpe.BytePairTokenizer.from_pretrained(path, **options)


class Native(Default):
    engine = "native"


class StockOps(Default):
    engine = "graph"


class KerasHub(Epochs, adapters.KerasHub):
    def use(self, layer):
        layer.sequence_length = LENGTH
        self.layer = layer


class Tiktoken(Epochs, adapters.Tiktoken):
    def load(self, path):
        import keras
        import tensorflow as tf

        def rows(texts):
            matrix = np.zeros((len(texts), LENGTH), np.int32)
            for row, ids in zip(
                matrix, self.encode([text.decode() for text in texts]), strict=True
            ):
                row[: len(ids)] = ids[:LENGTH]
            return matrix

        def tokenize(texts):
            matrix = tf.numpy_function(rows, [tf.reshape(texts, [-1])], tf.int32, stateful=False)
            return tf.ensure_shape(matrix, [None, LENGTH])

        super().load(path)
        self.layer = keras.layers.Lambda(tokenize, output_shape=(LENGTH,))


DEFAULT, NATIVE = Contestant("keras_bpe", Default), Contestant('engine="native"', Native)
OTHERS = (
    Contestant("keras_bpe, stock ops", StockOps),
    Contestant("tiktoken", Tiktoken),
    Contestant("keras-hub 0.32", KerasHub, contestants.KERAS_HUB.clashes),
)


def measure(quick):
    count = 32 if quick else TEXTS
    texts = [text[:CHARACTERS] for text in corpora.documents("prose")[:count]]
    megabytes = EPOCHS * sum(len(text.encode()) for text in texts) / 1e6
    rows = []
    with workers(DEFAULT, NATIVE, *OTHERS, all_cores=True) as (default, native, *others):

        def seconds(worker, name, job):
            worker.load(real_tokenizers.folder(name))
            taken, ids = worker.time_epochs(texts, *JOBS[job])
            if worker.contestant.is_ours:
                _check(name, texts[0], ids)
            return taken

        for worker in default, native, *others:  # A process's first graph costs more.
            worker.load(real_tokenizers.folder("gpt2"))
            worker.time_epochs(texts[:2], True, 2)
        for name in "gpt2", "qwen3", "gemma3":
            for job in JOBS:
                turns = [
                    [seconds(worker, name, job) for worker in (default, native)]
                    for _ in range(1 if quick else RUNS)
                ]
                found = dict(zip((default, native), np.median(turns, axis=0), strict=True))
                if name == "gpt2":
                    found |= {worker: seconds(worker, name, job) for worker in others}
                ratio = median(ours / theirs for ours, theirs in turns)
                speeds = {
                    w.contestant.name: figure(megabytes / taken) for w, taken in found.items()
                }
                judged = {"time over native": times(ratio, at_most=1.25)}
                rows.append({"model": name, "job": job} | judged | speeds)
    return table(METHOD, rows)


def _check(name, text, ids):
    reference = real_tokenizers.shared_reference(name)
    expected = reference.encode(text).ids[:LENGTH]
    if ids[: len(expected)] != expected:
        raise WrongIds(f"the ids of {name} differ from those of tokenizers for {text[:80]!r}")
