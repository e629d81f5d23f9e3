"""The everyday jobs, each beside what a user would otherwise wait for."""

import compileall
import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter

import keras_bpe
from benchmarks import adapters, samples
from benchmarks.contestants import Contestant
from benchmarks.race import WrongIds
from benchmarks.report import figure, table, times
from benchmarks.worker import Worker
from tests.support import corpora, real_tokenizers

SENTENCE = "The quick brown fox jumps over the lazy dog."
SCRIPT = (
    "import sys, tokenizers; "
    "print(tokenizers.Tokenizer.from_file(sys.argv[1]).encode('Hello world').ids)"
)

START = """
    GPT-2 from a local folder: the time from starting a process to its end, with bytecode compiled.
    The script loads the same tokenizer.json with tokenizers 0.23 and encodes the same two words.
    They take turns, and figures are medians of {rounds} rounds.
"""
ONE_SENTENCE = f"""
    GPT-2 on "{SENTENCE}" Each job takes turns with the one beside it, in rounds of {{calls}} calls.
    The layer is called eagerly, on a list of that one string, and `detokenize` on what it returns.
    "A ragged tensor" is `tf.RaggedTensor.from_row_splits` of the ids in NumPy, with no validation.
"""
BATCHES = f"""
    GPT-2, batches of {samples.BATCH_SIZE} documents of {corpora.DOCUMENT_LENGTH:,} characters. Both
    decoders get lists of ids and give `str`; tiktoken's `decode` is called for each row, which on
    one core is quicker than its `decode_batch`. Each way to encode has a tokenizer of its own, so
    no document is timed twice. Figures are medians over batches.
"""


class Everyday(adapters.Tiktoken):
    """Has tiktoken and keras_bpe in one process, so that they can take turns closely."""

    def time_sentence(self, path, rounds, calls):
        import tensorflow as tf

        ours, peer = keras_bpe.Tokenizer.from_pretrained(path), self.encoding
        layer = keras_bpe.BytePairTokenizer(ours)
        ids, ragged, rows = peer.encode(SENTENCE), layer([SENTENCE]), ours.encode_batch([SENTENCE])
        _check(ours.encode(SENTENCE) == ids == ragged.to_list()[0] and ours.decode(ids) == SENTENCE)
        arrays = rows.token_ids, rows.row_splits
        make_ragged = partial(tf.RaggedTensor.from_row_splits, *arrays, validate=False)
        jobs = [
            (partial(ours.encode, SENTENCE), partial(peer.encode_ordinary, SENTENCE)),
            (partial(ours.decode, ids), partial(peer.decode, ids)),
            (partial(layer, [SENTENCE]), make_ragged),
            (partial(layer.detokenize, ragged), make_ragged),
        ]
        return [[[_seconds(job, calls) for job in pair] for _ in range(rounds)] for pair in jobs]

    def time_batches(self, path, batches):
        """For each batch, MB/s of encoding without and with spans, and of both decoders."""
        units = None, "bytes", "characters"
        encoders = [keras_bpe.Tokenizer.from_pretrained(path) for _ in units]
        speeds = []
        for texts in batches:
            ids = self.to_lists(self.encode(texts))
            jobs = [
                *(
                    partial(ours.encode_batch, texts, spans=u)
                    for ours, u in zip(encoders, units, strict=True)
                ),
                partial(encoders[0].decode_batch, ids),
                lambda ids=ids: list(map(self.encoding.decode, ids)),
            ]
            megabytes = sum(len(text.encode()) for text in texts) / 1e6
            speeds.append([megabytes / _seconds(job) for job in jobs])
            _check(jobs[2]().to_list() == ids and jobs[3]() == texts)
        return speeds[1:]


def measure(quick):
    folder = real_tokenizers.folder("gpt2")
    start = _start(folder, rounds=1 if quick else 15)
    with Worker(Contestant("keras_bpe", Everyday)) as worker:
        worker.load(folder)
        sentence = _sentence(worker, folder, *((3, 5) if quick else (21, 500)))
        batches = [_batches(worker, folder, corpus, quick) for corpus in corpora.NAMES]
    return "\n\n".join([start, sentence, table(BATCHES, batches)])


def _start(folder, rounds):
    compileall.compile_dir(Path(keras_bpe.__file__).parent, quiet=1)
    command = Path(sys.executable).with_name("keras-bpe")
    commands = {
        "a script with tokenizers 0.23": [sys.executable, "-c", SCRIPT, folder / "tokenizer.json"],
        "`keras-bpe --help`": [command, "--help"],
        "`keras-bpe encode`": [command, "encode", folder, "Hello world"],
    }
    one_core = partial(os.sched_setaffinity, 0, [max(os.sched_getaffinity(0))])
    run = partial(subprocess.run, check=True, capture_output=True, preexec_fn=one_core)
    seconds = [[_seconds(partial(run, line)) for line in commands.values()] for _ in range(rounds)]
    rows = [
        {
            "process": name,
            "s": figure(median(row[at] for row in seconds)),
            "time over the script's": times(
                median(row[at] / row[0] for row in seconds), at_most=most
            ),
        }
        for at, (name, most) in enumerate(zip(commands, (None, 1, 3), strict=True))
    ]
    return table(START.format(rounds=rounds), rows)


def _sentence(worker, folder, rounds, calls):
    jobs = [
        ("`Tokenizer.encode`", "tiktoken's `encode_ordinary`", 1),
        ("`Tokenizer.decode`", "tiktoken's `decode`", 2),
        ("the layer", "a ragged tensor", 2),
        ("`detokenize`", "a ragged tensor", 2),
    ]
    rows = [
        {
            "job": job,
            "µs": figure(median(ours for ours, _ in seconds) * 1e6),
            "beside": peer,
            "its µs": figure(median(theirs for _, theirs in seconds) * 1e6),
            "time over that": times(
                median(ours / theirs for ours, theirs in seconds), at_most=most
            ),
        }
        for (job, peer, most), seconds in zip(
            jobs, worker.time_sentence(folder, rounds, calls), strict=True
        )
    ]
    return table(ONE_SENTENCE.format(calls=calls), rows)


def _batches(worker, folder, corpus, quick):
    speeds = worker.time_batches(folder, samples.batches(corpus, quick))

    def ratio(ours, other):
        return median(row[ours] / row[other] for row in speeds)

    return {
        "corpus": corpus,
        "encoding, MB/s": figure(median(row[0] for row in speeds)),
        "speed kept with spans in bytes": times(ratio(1, 0), at_least=0.5),
        "in characters": times(ratio(2, 0), at_least=0.5),
        "decoding, MB/s": figure(median(row[3] for row in speeds)),
        "speed over tiktoken": times(ratio(3, 4), at_least=2),
    }


def _seconds(job, calls=1):
    start = perf_counter()
    for _ in range(calls):
        job()
    return (perf_counter() - start) / calls


def _check(agrees):
    if not agrees:
        raise WrongIds("keras_bpe's ids or text differ from tiktoken's")
