"""DeviceTokenizer under `jax.jit`, on the accelerator if JAX has one."""

import json
import random
import string
from functools import partial
from statistics import median

from benchmarks.accelerator import device_name, full_rows, median_seconds, time_on_device
from benchmarks.contestants import REFERENCE
from benchmarks.race import WrongIds
from benchmarks.report import figure, table, times
from keras_bpe import Tokenizer
from tests.support import corpora, real_tokenizers
from tests.support.processes import run_python

ROW_BYTES = (256, 4096, 65_536)

THROUGHPUT = """
    DeviceTokenizer under `jax.jit` on {device}, with full rows of prose in batches of {megabytes}
    MB. A time is the median of {calls} calls, on a batch that is on the device already. Unlike in
    the other sections, it and its peers may use every core. The ids equal {reference}'s. The peers
    get the same batch in each call, which suits their caches. Compile time includes tracing. The
    random word is one row of lowercase letters.
"""
VOCABULARIES = """
    Compile time for GPT-2's pipeline with the first of Qwen 3's merges and with all of them, on
    rows of 4,096 bytes. Each is the median of {compiles}, taken in turns.
"""


def measure(quick):
    # Keras picks its backend on import, so JAX gets a process of its own.
    code = f"from benchmarks.sections import device; device.print_tables(quick={quick})"
    return run_python(code, KERAS_BACKEND="jax")


def print_tables(quick):
    print(json.dumps(f"{_throughput(quick)}\n\n{_vocabularies(quick)}"))


def _throughput(quick):
    batch_bytes = 2**16 if quick else 2**19 if device_name() == "cpu" else 2**23
    calls = 1 if quick else 5
    prose = "".join(corpora.documents("prose"))
    word = "".join(random.Random(0).choices(string.ascii_lowercase, k=ROW_BYTES[-1]))
    rows = []
    for name in ("gpt2",) if quick else ("gpt2", "llama3", "llama2"):
        tokenizer = real_tokenizers.core(name)
        for size in ROW_BYTES:
            texts = full_rows(prose, size, batch_bytes)
            rows.append(_row(name, tokenizer, "prose", texts, size, calls))
        if name == "gpt2":
            rows.append(_row(name, tokenizer, "a random word", [word], len(word), calls))
    facts = {"device": device_name(), "megabytes": figure(batch_bytes / 1e6), "calls": calls}
    return table(THROUGHPUT.format(**facts, reference=REFERENCE.name), rows)


def _row(name, tokenizer, kind, texts, max_bytes, calls):
    timing = time_on_device(tokenizer, texts, max_bytes, calls)
    reference = real_tokenizers.reference(name)
    encode = partial(reference.encode_batch_fast, texts, add_special_tokens=False)
    encoded, seconds = encode(), median_seconds(encode, calls)
    on_kernel = median_seconds(partial(tokenizer.encode_batch, texts), calls)
    if timing.ids != [row.ids for row in encoded]:
        raise WrongIds(f"DeviceTokenizer differs from {REFERENCE.name} for {name} on {kind}.")
    megabytes = len("".join(texts).encode()) / 1e6
    return {
        "vocabulary": name,
        "text": kind,
        "bytes a row": f"{max_bytes:,}",
        "MB/s": figure(megabytes / timing.running),
        "native engine, MB/s": figure(megabytes / on_kernel),
        f"speed over {REFERENCE.name}": times(seconds / timing.running),
        "compile, s": figure(timing.first_call - timing.running),
    }


def _vocabularies(quick):
    model = json.loads((real_tokenizers.folder("qwen3") / "tokenizer.json").read_bytes())["model"]
    tokenizers = [
        Tokenizer(
            {token: id for token, id in model["vocab"].items() if id < 256 + count},
            model["merges"][:count],
        )
        for count in (1000, len(model["merges"]))
    ]
    compiles = 1 if quick else 3
    turns = [
        [time_on_device(each, ["a"] * 16, 4096, 1).first_call for each in tokenizers]
        for _ in range(compiles)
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
