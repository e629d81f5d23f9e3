"""What it costs to get results in other shapes: as lists, padded, by words, and back as text."""

from statistics import median
from time import perf_counter

import keras_bpe
from benchmarks import adapters, samples
from benchmarks.contestants import GIGATOKEN, Contestant
from benchmarks.race import WrongIds
from benchmarks.report import figure, table, times
from benchmarks.worker import Worker
from tests.support import real_tokenizers

LINES = 1024
METHOD = f"""
    Prose, in batches of {samples.BATCH_SIZE} documents for the first two jobs, and of {LINES:,}
    lines for the others. `decode` gets the ids of a whole batch as one array. Words come with their
    spaces. Each job has a tokenizer of its own, and takes turns with the one beside it. Figures are
    medians over the batches.
"""
PEER, PLAIN = "gigatoken", "the same lines, as they are"
BESIDE = {
    "a batch to lists": (PEER, 1.5),
    "`decode` of a long array": (PEER, 1.5),
    "`is_split_into_words`": (PLAIN, 0.333),
    "a padded batch": (PLAIN, 0.75),
}


class Results(adapters.Gigatoken):
    """Has gigatoken and keras_bpe in one process, so that they can take turns closely."""

    def time_jobs(self, path, batches, line_batches):
        """For each job, a list of its bytes, its seconds, and those of the one beside it."""
        self.load(path)
        options = {"add_special_tokens": False, "allowed_special": "all"}
        ours, by_words, padder, plain = (
            keras_bpe.Tokenizer.from_pretrained(path, **options) for _ in range(4)
        )
        rounds = {job: [] for job in BESIDE}
        for texts in batches:
            size = sum(len(text.encode()) for text in texts)
            own, lists = _timed(lambda texts: ours.encode_batch(texts).to_list(), texts)
            other, expected = _timed(self.tokenizer.encode_batch_list, texts)
            rounds["a batch to lists"].append((size, own, other))
            ids = ours.encode_batch(texts).token_ids
            unsigned = ids.astype("uint32")  # As gigatoken gives them.
            own, text = _timed(ours.decode, ids)
            other, same = _timed(lambda ids: self.tokenizer.decode(ids).decode(), unsigned)
            rounds["`decode` of a long array"].append((size, own, other))
            if lists != expected or text != same:
                raise WrongIds("keras_bpe's ids or text differ from gigatoken's")
        for lines in line_batches:
            size = sum(len(line.encode()) for line in lines)
            words = [[f" {word}" for word in line.split()] for line in lines]
            other, _ = _timed(plain.encode_batch, lines)
            own, _ = _timed(
                lambda rows: by_words.encode_batch(rows, is_split_into_words=True), words
            )
            rounds["`is_split_into_words`"].append((size, own, other))
            own, _ = _timed(lambda lines: padder.encode_batch(lines).padded(), lines)
            rounds["a padded batch"].append((size, own, other))
        return {job: own[1:] for job, own in rounds.items()}


def measure(quick):
    count = 3 if quick else 31
    lines = samples.lines(count * LINES)
    jobs = samples.batches("prose", quick), [lines[start::count] for start in range(count)]
    rows = []
    for name in ("gpt2",) if quick else ("gpt2", "qwen3"):
        with Worker(Contestant("keras_bpe", Results, GIGATOKEN.clashes)) as worker:
            rounds = worker.time_jobs(real_tokenizers.folder(name), *jobs)
        rows += [
            {
                "model": name,
                "job": job,
                "MB/s": figure(median(size / own for size, own, _ in rounds[job]) / 1e6),
                "beside": other,
                "speed over that": times(
                    median(theirs / own for _, own, theirs in rounds[job]), at_least=target
                ),
            }
            for job, (other, target) in BESIDE.items()
        ]
    return table(METHOD, rows)


def _timed(call, argument):
    start = perf_counter()
    result = call(argument)
    return perf_counter() - start, result
