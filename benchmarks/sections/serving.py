"""An exported tokenizer as a server runs it: the latency of a request, and memory over many."""

import tempfile
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks import samples
from benchmarks.contestants import Contestant
from benchmarks.race import WrongIds
from benchmarks.report import figure, percent, table
from benchmarks.server import Server, ServerWithOps
from benchmarks.worker import Worker
from tests.support import c_api, corpora

MODEL = "smollm2"
REQUEST_BYTES = 64
CHECKED = 200

METHOD = f"""
    SmolLM2's export, loaded through TensorFlow's C API into a process that imports neither
    TensorFlow nor keras_bpe, or for the native engine both.
    Requests come one after another, each with {REQUEST_BYTES} bytes of
    prose that no other has; for `chat`, that is the user's message. Times include making and
    reading the tensors with ctypes. The first {CHECKED} requests warm the session up, and their ids
    are checked against the reference. Memory is what is resident after a tenth of the requests and
    after all of them.
"""


def measure(quick):
    # Here, so that the other sections run without TensorFlow in this process.
    import keras_bpe
    from tests.support import pairs

    counts = {"tokenize": 100, "chat": 100} if quick else {"tokenize": 50_000, "chat": 3_000}
    texts, rows = _distinct_texts(), []
    for engine, kind in ("graph", Server), ("native", ServerWithOps):
        with tempfile.TemporaryDirectory() as scratch, Worker(Contestant(engine, kind)) as server:
            folder = Path(scratch, "1")
            keras_bpe.export(pairs.real(MODEL), folder, engine=engine)
            server.load(folder, c_api.signatures_of(folder))
            for signature in counts if engine == "graph" else ["tokenize"]:
                _warm_up(server, signature, list(islice(texts, CHECKED)))
                requests = list(islice(texts, counts[signature]))
                rows.append({"engine": engine} | _row(server, signature, requests))
    return table(METHOD, rows)


def _distinct_texts():
    seen = set()
    for document in corpora.documents("prose"):
        for start in range(0, len(document) - REQUEST_BYTES, REQUEST_BYTES):
            text = samples.cut(document[start : start + REQUEST_BYTES], REQUEST_BYTES)
            if text not in seen:
                seen.add(text)
                yield text


def _warm_up(server, signature, texts):
    from tests.support import chat

    reference = chat.real_reference(MODEL)
    if signature == "chat":
        expected = chat.expected_ids(reference, list(map(chat.conversation, texts)), True)
    else:
        expected = reference(texts, add_special_tokens=False)["input_ids"]
    for text, ids in zip(texts, expected, strict=True):
        if server.ids(signature, text) != ids:
            raise WrongIds(f"`{signature}` differs from the reference on {text!r}")


def _row(server, signature, texts):
    seconds, memory = [], []
    for tenth in range(10):
        seconds.extend(server.time_requests(signature, texts[tenth::10]))
        memory.append(server.resident_megabytes())
    median, slow = np.percentile(seconds, [50, 99]) * 1e6
    return {
        "signature": f"`{signature}`",
        "requests": f"{len(seconds):,}",
        "median, µs": figure(median),
        "99th percentile, µs": figure(slow),
        "MB after a tenth": f"{memory[0]:.1f}",
        "MB at the end": f"{memory[-1]:.1f}",
        "growth": percent(memory[-1] / memory[0] - 1, within=0.02),
    }
