"""DeviceTokenizer under `jax.jit`, on the accelerator if JAX has one."""

import json
import random
import string
from statistics import median
from time import perf_counter
from typing import NamedTuple

from benchmarks import samples
from benchmarks.contestants import REFERENCE
from benchmarks.race import WrongIds
from benchmarks.report import figure, table, times
from tests.support import corpora, real_tokenizers
from tests.support.processes import run_python

ROW_BYTES = (256, 4096, 65_536)
MOST_ROUNDS = 1000

THROUGHPUT = """
    DeviceTokenizer under `jax.jit` on {device}, with full rows of prose in batches of {megabytes}
    MB. A time is the median of {calls} calls, on a batch that is on the device already. Unlike in
    the other sections, it and its peers may use every core. The ids equal {reference}'s. Its time
    and the native engine's are of one first call. Compile time includes tracing. The random
    word is one row of lowercase letters.
"""
VOCABULARIES = """
    Compile time for GPT-2's pipeline with the first of Qwen 3's merges and with all of them, on
    rows of 4,096 bytes. Each is the median of {compiles}, taken in turns.
"""


class Timing(NamedTuple):
    compiling: float
    running: float
    rounds: int
    ids: list[list[int]]


def measure(quick):
    # Keras picks its backend on import, so JAX gets a process of its own.
    code = f"from benchmarks.sections import device; device.print_tables(quick={quick})"
    return run_python(code, KERAS_BACKEND="jax")


def print_tables(quick):
    print(json.dumps(f"{_throughput(quick)}\n\n{_vocabularies(quick)}"))


def _throughput(quick):
    import jax

    from keras_bpe import BytePairTokenizer

    device = jax.devices()[0]
    batch_bytes = 2**16 if quick else 2**19 if device.platform == "cpu" else 2**23
    calls = 1 if quick else 5
    prose = "".join(corpora.documents("prose"))
    word = "".join(random.Random(0).choices(string.ascii_lowercase, k=ROW_BYTES[-1]))
    rows = []
    for name in ("gpt2",) if quick else ("gpt2", "llama3", "llama2"):
        tokenizer = BytePairTokenizer.from_pretrained(real_tokenizers.folder(name))
        for size in ROW_BYTES:
            starts = range(0, batch_bytes, size)
            texts = [samples.cut(prose[start : start + size], size) for start in starts]
            rows.append(_row(name, tokenizer, "prose", texts, size, calls))
        if name == "gpt2":
            rows.append(_row(name, tokenizer, "a random word", [word], len(word), calls))
    facts = {"device": device.device_kind, "megabytes": figure(batch_bytes / 1e6), "calls": calls}
    return table(THROUGHPUT.format(**facts, reference=REFERENCE.name), rows)


def _row(name, tokenizer, kind, texts, max_bytes, calls):
    timing = _time(tokenizer, texts, max_bytes, calls)
    reference = real_tokenizers.reference(name)
    start = perf_counter()
    encoded = reference.encode_batch_fast(texts, add_special_tokens=False)
    seconds = perf_counter() - start
    if timing.ids != [row.ids for row in encoded]:
        raise WrongIds(f"DeviceTokenizer differs from {REFERENCE.name} for {name} on {kind}.")
    megabytes = len("".join(texts).encode()) / 1e6
    rounds = str(timing.rounds)
    if timing.rounds >= MOST_ROUNDS:
        rounds = f"**{rounds} (MISSES < {MOST_ROUNDS:,})**"
    return {
        "vocabulary": name,
        "text": kind,
        "bytes a row": f"{max_bytes:,}",
        "MB/s": figure(megabytes / timing.running),
        "native engine, MB/s": figure(megabytes / _time_native(name, texts)),
        f"speed over {REFERENCE.name}": times(seconds / timing.running),
        "compile, s": figure(timing.compiling),
        "merge rounds": rounds,
    }


def _time_native(name, texts):
    from keras_bpe import BytePairTokenizer

    tokenizer = BytePairTokenizer.from_pretrained(real_tokenizers.folder(name))
    tokenizer.tokenize_to_numpy([" " * 2**16] * 2**7)  # Readies each thread's cache, empty.
    start = perf_counter()
    tokenizer.tokenize_to_numpy(texts)
    return perf_counter() - start


def _vocabularies(quick):
    from keras_bpe import BytePairTokenizer

    model = json.loads((real_tokenizers.folder("qwen3") / "tokenizer.json").read_bytes())["model"]
    tokenizers = [
        BytePairTokenizer(
            {token: id for token, id in model["vocab"].items() if id < 256 + count},
            model["merges"][:count],
        )
        for count in (1000, len(model["merges"]))
    ]
    compiles = 1 if quick else 3
    turns = [
        [_time(each, ["a"] * 16, 4096, 1).compiling for each in tokenizers] for _ in range(compiles)
    ]
    seconds = list(map(median, zip(*turns, strict=True)))
    rows = [
        {
            "tokens": f"{tokenizer.vocabulary_size():,}",
            "compile, s": figure(own),
            "over the smallest": times(own / seconds[0]),
        }
        for tokenizer, own in zip(tokenizers, seconds, strict=True)
    ]
    return table(VOCABULARIES.format(compiles=compiles), rows)


def _time(tokenizer, texts, max_bytes, calls):
    """Times the layer's own program, which also counts the rounds."""
    import jax

    from keras_bpe import DeviceTokenizer

    layer = DeviceTokenizer(tokenizer, max_bytes, sequence_length=max_bytes + 1)
    engine = layer.device_engine
    arguments = jax.device_put((engine.vectors, engine.allowed_mask(None), *layer.to_bytes(texts)))
    start = perf_counter()
    program = engine.encode.lower(*arguments).compile()
    compiling = perf_counter() - start
    ids, masks, _, rounds = jax.device_get(program(*arguments))
    seconds = []
    for _ in range(calls):
        start = perf_counter()
        jax.block_until_ready(program(*arguments))
        seconds.append(perf_counter() - start)
    rows = [row[mask].tolist() for row, mask in zip(ids, masks, strict=True)]
    return Timing(compiling, median(seconds), int(rounds), rows)
