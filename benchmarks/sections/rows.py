"""Small batches, as `fit` asks for them: 32 texts, cut to rows of a fixed length or not."""

import sys
from statistics import median

from benchmarks import adapters
from benchmarks.contestants import OURS, REFERENCE, Contestant
from benchmarks.race import WrongIds, race
from benchmarks.report import figure, table, times
from benchmarks.worker import workers
from tests.support import corpora, real_tokenizers
from tests.support.downloads import commit

BATCH, LENGTH, RELEASE = 32, 128, "b0334ff"
ROWS = {"sequence_length": LENGTH, "allowed_special": "auto", "padding_side": "right"}

FIXED_ROWS = f"""
    {BATCH} texts of prose to rows of {LENGTH} tokens, on stock ops in a `tf.function` and by the
    kernel's `encode_batch`. No text is timed twice, and figures are medians over batches. The ids
    equal the first of {REFERENCE.name}'s.
"""
SHORT_TEXTS = f"""
    {BATCH} texts of 250 bytes of prose, on stock ops in a `tf.function`, beside release 0.1.
    Figures are medians over batches.
"""


class OnStockOps(adapters.KerasBpe):
    def load(self, path):
        self.use(self.from_pretrained(path, **ROWS, engine="graph"))

    def to_lists(self, encoded):
        return encoded.numpy().tolist()


class OnTheKernel(OnStockOps):
    def load(self, path):
        self.tokenizer = self.from_pretrained(path, **ROWS, engine="native").core

    def encode(self, texts):
        return self.tokenizer.encode_batch(texts).padded()

    def to_lists(self, encoded):
        return encoded["token_ids"].tolist()


class Released(adapters.KerasBpe):
    def __init__(self):
        for name in [name for name in sys.modules if name.startswith("keras_bpe")]:
            del sys.modules[name]
        sys.path.insert(0, str(commit(RELEASE)))
        super().__init__()


def measure(quick):
    prose, count = "".join(corpora.documents("prose")).encode(), 3 if quick else 13
    names = ("gpt2",) if quick else ("gpt2", "qwen3", "gemma3")
    fixed = [row for name in names for row in _fixed_rows(name, prose, count)]
    short = [_short_texts(name, prose, 8 * count) for name in names]
    return "\n\n".join([table(FIXED_ROWS, fixed), table(SHORT_TEXTS, short)])


def _batches(prose, size, count):
    texts = [
        prose[at * size : (at + 1) * size].decode(errors="ignore") for at in range(BATCH * count)
    ]
    return [texts[start::count] for start in range(count)]


def _fixed_rows(name, prose, count):
    engines = Contestant("stock ops", OnStockOps), Contestant("the kernel", OnTheKernel)
    short, long = _batches(prose[-(10**6) :], 800, count), _batches(prose, 15_000, count)
    with workers(*engines, REFERENCE) as (*field, reference):
        for worker in *field, reference:
            worker.load(real_tokenizers.folder(name))
        expected = [ids[:LENGTH] for ids in reference.time_batch(long[-1]).ids]
        for worker in field:
            pairs = [list(map(worker.time_batch, pair)) for pair in zip(short, long, strict=True)][
                1:
            ]
            if pairs[-1][1].ids != expected:
                raise WrongIds(f"rows on {worker.contestant.name} differ from {REFERENCE.name}'s")
            yield {
                "model": name,
                "engine": worker.contestant.name,
                "texts of 800 bytes, ms": figure(median(a.seconds for a, _ in pairs) * 1e3),
                "of 15 kB, ms": figure(median(b.seconds for _, b in pairs) * 1e3),
                "ratio": times(median(b.seconds / a.seconds for a, b in pairs), at_most=1.5),
            }


def _short_texts(name, prose, count):
    with workers(OURS, Contestant("release 0.1", Released), REFERENCE) as field:
        for worker in field:
            worker.load(real_tokenizers.folder(name))
        ours, released, reference = race(field, _batches(prose, 250, count))
    ours.check_ids(reference)
    return {
        "model": name,
        "ms": figure(ours.seconds * 1e3),
        "speed over 0.1": times(
            ours.speed_over(released), at_least=None if name == "gpt2" else 1.5
        ),
    }
