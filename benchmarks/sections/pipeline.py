"""The native engine inside `tf.data`: the speed that it keeps, and its memory over a long run."""

from statistics import median
from time import perf_counter

import numpy as np

from benchmarks import adapters, samples
from benchmarks.contestants import Contestant
from benchmarks.report import figure, table, times
from benchmarks.stopwatch import Stopwatch
from benchmarks.worker import Worker
from tests.support import corpora, real_tokenizers

PASSES = 5
SPEED = f"""
    GPT-2, one pass over the corpus, after a pass over one word that starts the threads. The
    pipeline takes the documents from a tensor, batches {samples.BATCH_SIZE}, maps the layer,
    prefetches, and is read from Python. It is timed from starting it until the last batch
    arrives. The direct calls are `encode_batch` on the same batches of strings. They take
    turns, and figures are medians of {PASSES} passes.
"""
UNBATCHED = f"""
    The time for each element of a dataset of short texts that maps one function and is read from
    Python, without batches. Figures are medians of {PASSES} passes over 5,000 texts of 64
    characters, in turns.
"""
MEMORY = """
    Resident memory of such a pipeline on all cores, while it reads {megabytes:,} MB of random
    words of 4 to 24 letters, which hardly ever recur.
"""


class Pipeline(adapters.KerasBpeNative):
    def dataset(self, batches):
        mapped = batches.map(self.layer, self.tf.data.AUTOTUNE)
        return mapped.prefetch(self.tf.data.AUTOTUNE)

    def time_pipeline(self, documents):
        source = self.tf.data.Dataset.from_tensor_slices(documents)
        dataset = self.dataset(source.batch(samples.BATCH_SIZE))
        start = perf_counter()
        # Closing the iterator can wait 60 ms for TensorFlow's autotuning thread to wake.
        return [perf_counter() for _ in dataset][-1] - start

    def time_elements(self, texts, tokenizes):
        function = self.layer if tokenizes else self.tf.strings.length
        dataset = self.tf.data.Dataset.from_tensor_slices(texts).map(function)
        arrivals = [perf_counter() for _ in dataset]
        return (arrivals[-1] - arrivals[0]) / (len(arrivals) - 1)

    def time_directly(self, documents):
        start = perf_counter()
        for first in range(0, len(documents), samples.BATCH_SIZE):
            self.encode(documents[first : first + samples.BATCH_SIZE])
        return perf_counter() - start

    def weigh_pipeline(self, megabytes):
        """The resident megabytes after each fifth of the text."""
        strings = self.tf.TensorSpec([None], self.tf.string)
        source = self.tf.data.Dataset.from_generator(
            lambda: map(_random_words, range(megabytes)), output_signature=strings
        )
        batches = enumerate(self.dataset(source), start=1)
        resident = Stopwatch(self).reset_peak_memory
        return {done: resident() for done, _ in batches if done % (megabytes // 5) == 0}


PIPELINE = Contestant("keras_bpe, native", Pipeline)


def measure(quick):
    folder, megabytes = real_tokenizers.folder("gpt2"), 10 if quick else 1000
    texts = {name: corpora.documents(name)[: 16 if quick else None] for name in corpora.NAMES}
    texts["all three"] = sum(texts.values(), [])
    speeds = []
    for all_cores in (False, True):
        with Worker(PIPELINE, all_cores) as worker:
            for corpus, documents in texts.items():
                setting = {"cores": "all" if all_cores else "one", "corpus": corpus}
                speeds.append(setting | _speeds(worker, folder, documents))
    with Worker(PIPELINE, all_cores=True) as worker:
        worker.load(folder)
        resident = worker.weigh_pipeline(megabytes)
    memory = {f"MB after {done:,} MB": figure(used) for done, used in resident.items()}
    tables = (
        table(SPEED, speeds),
        table(UNBATCHED, [_element_costs(folder, 50 if quick else 5000)]),
        table(MEMORY.format(megabytes=megabytes), [memory]),
    )
    return "\n\n".join(tables)


def _element_costs(folder, count):
    texts = [text[at : at + 64] for text in corpora.documents("prose")[:count] for at in (0, 999)]
    with Worker(PIPELINE) as worker:
        worker.load(folder)
        passes = [
            [worker.time_elements(texts[:count], tokenizes) * 1e6 for tokenizes in (False, True)]
            for _ in range(PASSES)
        ]
    bare, ours = np.median(passes, axis=0)
    return {
        "`tf.strings.length`, µs": figure(bare),
        "the layer, µs": figure(ours),
        "difference, µs": figure(ours - bare),
    }


def _speeds(worker, folder, documents):
    megabytes = sum(len(text.encode()) for text in documents) / 1e6
    direct, piped = [], []
    for _ in range(PASSES):
        for speeds, time in (direct, worker.time_directly), (piped, worker.time_pipeline):
            worker.load(folder)
            time(samples.BLANK_BATCH * 4)
            speeds.append(megabytes / time(documents))
    return {
        "MB": figure(megabytes),
        "direct, MB/s": figure(median(direct)),
        "tf.data, MB/s": figure(median(piped)),
        "kept": times(median(np.divide(piped, direct)), at_least=0.85),
    }


def _random_words(seed):
    """A batch of one megabyte."""
    generator = np.random.default_rng(seed)
    text = generator.integers(ord("a"), ord("z") + 1, 1_000_000, np.uint8)
    spaces = np.cumsum(generator.integers(5, 26, len(text) // 5))
    text[spaces[spaces < len(text)]] = ord(" ")
    return [row.tobytes() for row in text.reshape(250, -1)]
