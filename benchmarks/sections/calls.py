"""Calls on one line or one id, where Python and the binding are much of the cost."""

from functools import partial
from statistics import median
from time import perf_counter

import keras_bpe
from benchmarks import adapters, samples
from benchmarks.contestants import GIGATOKEN, Contestant
from benchmarks.race import WrongIds
from benchmarks.report import figure, table, times
from benchmarks.worker import Worker
from tests.support import real_tokenizers

METHOD = """
    Distinct lines of prose of 40 to 100 characters, in {rounds} rounds of {calls:,}. Each job has a
    tokenizer of its own, so none sees a line twice. The jobs take turns, and figures are medians
    over the rounds. `truncate` keeps 8 tokens, and so cuts nearly every line. A padded batch is 32
    lines. `push` and `decode` get each id of the lines by itself.
"""
PEER, DECODE = "gigatoken's `encode`", "`decode` of one id"
BESIDE = {
    "`encode`": (PEER, 1.2),
    "`count`": (PEER, 1.2),
    "`truncate`": (PEER, 5),
    "a padded batch, for each line": (PEER, None),
    "`push`": (DECODE, 1.2),
}


class Calls(adapters.Gigatoken):
    """Has gigatoken and keras_bpe in one process, so that they can take turns closely."""

    def time_rounds(self, path, rounds):
        """For each round, the seconds that each job takes for one line or id."""
        self.load(path)
        load = partial(keras_bpe.Tokenizer.from_pretrained, path, add_special_tokens=False)
        encoder, counter, cutter, other, padder = (load() for _ in range(5))
        stream, results = other.stream(), []
        for lines in rounds:
            ids = other.encode_batch(lines).token_ids.tolist()
            batches = [lines[at : at + 32] for at in range(0, len(lines), 32)]
            jobs = {
                PEER: (self.tokenizer.encode, lines),
                "`encode`": (encoder.encode, lines),
                "`count`": (counter.count, lines),
                "`truncate`": (partial(cutter.truncate, max_tokens=8), lines),
                "a padded batch, for each line": (
                    lambda x: padder.encode_batch(x).padded(),
                    batches,
                ),
                DECODE: (other.decode, ids),
                "`push`": (stream.push, ids),
            }
            results.append({name: _seconds(*job) for name, job in jobs.items()})
            results[-1]["a padded batch, for each line"] /= 32
        if any(list(self.tokenizer.encode(line)) != encoder.encode(line) for line in rounds[-1]):
            raise WrongIds("keras_bpe's ids differ from gigatoken's")
        return results


def measure(quick):
    count, calls = (3, 32) if quick else (31, 1024)
    lines = samples.lines(count * calls)
    rounds = [lines[start::count] for start in range(count)]
    rows = []
    for name in ("gpt2",) if quick else ("gpt2", "qwen3"):
        with Worker(Contestant("keras_bpe", Calls, GIGATOKEN.clashes)) as worker:
            seconds = worker.time_rounds(real_tokenizers.folder(name), rounds)
        rows += [
            {
                "model": name,
                "job": job,
                "µs": figure(median(row[job] for row in seconds) * 1e6),
                "beside": other,
                "time over that": times(
                    median(row[job] / row[other] for row in seconds), at_most=most
                ),
            }
            for job, (other, most) in BESIDE.items()
        ]
    return table(METHOD.format(rounds=count, calls=calls), rows)


def _seconds(call, arguments):
    start = perf_counter()
    for argument in arguments:
        call(argument)
    return (perf_counter() - start) / len(arguments)
