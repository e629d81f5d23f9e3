"""What pruning costs: in tokens on unseen text, and in time and memory."""

from functools import partial

import keras_bpe
from benchmarks import samples
from benchmarks.contestants import Contestant
from benchmarks.report import figure, table, times
from benchmarks.stopwatch import Stopwatch
from benchmarks.worker import Worker
from keras_bpe.core.vocabulary import setup_of
from keras_bpe.training.counting import PieceCounter
from tests.support import corpora, real_tokenizers

SIZE = 32_000

TOKENS = f"""
    Pruned to {SIZE:,} tokens on the corpus "languages", less the tenth that is held out. Figures
    are that tenth's tokens over those of the whole vocabulary.
"""
RESOURCES = f"""
    `prune` to {SIZE:,} tokens beside the counting that `train` does first, with the same tokenizer,
    on GCC 12's source. One run each in a fresh process, with the documents in memory. Memory is the
    resident peak above them and the loaded tokenizer.
"""


class Jobs:
    def run(self, job, path, documents):
        tokenizer = keras_bpe.Tokenizer.from_pretrained(path)
        jobs = {
            "prune": partial(keras_bpe.prune, tokenizer, vocabulary_size=SIZE, progress=False),
            "count": PieceCounter(setup_of(tokenizer).spec),
        }
        return Stopwatch(self).weigh(jobs[job], documents)


def measure(quick):
    names, sizes = (("gpt2",), (10**5,)) if quick else (("qwen3", "gemma3"), (3 * 10**7, 3 * 10**8))
    resources = [_resources(name, size) for name in names for size in sizes]
    return "\n\n".join([table(TOKENS, list(map(_tokens, names))), table(RESOURCES, resources)])


def _tokens(name):
    documents = corpora.documents("languages")
    held_out, corpus = documents[: len(documents) // 10], documents[len(documents) // 10 :]
    whole = real_tokenizers.core(name)
    pruned = keras_bpe.prune(whole, corpus, SIZE, progress=False)
    ratio = pruned.count(held_out).sum() / whole.count(held_out).sum()
    return {"model": name, "tokens": f"{ratio - 1:+.2%}", "ratio": times(ratio, at_most=1.06)}


def _resources(name, size):
    documents = [text.encode() for text in next(samples.in_batches(samples.long_run(), size))]

    def weigh(job):
        with Worker(Contestant("keras_bpe", Jobs)) as worker:
            return worker.run(job, real_tokenizers.folder(name), documents)

    (seconds, megabytes), (its_seconds, its_megabytes) = map(weigh, ("prune", "count"))
    return {
        "model": name,
        "corpus, MB": figure(size / 1e6),
        "time, s": figure(seconds),
        "over counting's": times(seconds / its_seconds),
        "memory, MB": figure(megabytes),
        "counting's, MB": figure(its_megabytes),
    }
