"""Times how soon stock ops start and answer, beside another checkout. Each job is a new process."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter

from benchmarks import checkouts
from benchmarks.report import figure, table, times

ROUNDS, REQUESTS = 3, 3000
METHOD = f"""
    On both cores, after the imports. The layer makes rows of 128 from 32 texts of prose. A request
    has 64 new bytes, and goes through TensorFlow's C API. The checkouts take turns, and figures are
    medians of {ROUNDS} rounds.
"""
JOBS = {
    "trace": ("tracing and the first batch", 0.5),
    "export": ("`keras_bpe.export`", 0.5),
    "load": ("loading it, and its first request", 0.5),
    "serve": ("a served request, on TensorFlow's default threads", 0.667),
    "serve alone": ("a served request, on one thread", 0.667),
}
_WORKER = "from benchmarks.starting import work; print(work(*sys.argv[2:]))"


def main():
    from benchmarks import samples
    from tests.support import real_tokenizers

    roots, models = checkouts.roots_and_models("starting", __doc__, ["gpt2", "qwen3", "gemma3"])
    rows = []
    lines = [samples.cut(line.ljust(64), 64) for line in samples.lines(REQUESTS)]
    texts = json.dumps([lines, [text[:1000] for text in samples.batches("prose", False)[0][:32]]])
    for name in models:
        with tempfile.TemporaryDirectory() as ours, tempfile.TemporaryDirectory() as theirs:
            places = list(zip(roots, (ours, theirs), strict=True))
            for job, (title, most) in JOBS.items():
                folder = real_tokenizers.folder(name)
                turns = [[_run(texts, *one, job, folder) for one in places] for _ in range(ROUNDS)]
                ratio = times(median(own / other for own, other in turns), at_most=most)
                milliseconds = figure(median(own for own, _ in turns) * 1e3)
                rows.append(
                    {"model": name, "job": title, "ms": milliseconds, "time over it": ratio}
                )
    print(table(METHOD, rows))


def work(export, job, folder):
    """Returns the job's seconds."""
    import tensorflow as tf
    import tensorflow_text  # noqa: F401

    import keras_bpe
    from benchmarks.server import Server
    from tests.support import c_api

    lines, documents = json.load(sys.stdin)
    if job in ("serve", "serve alone"):
        server = Server()
        server.load(Path(export), c_api.signatures_of(Path(export)), job == "serve alone")
        return median(server.time_requests("tokenize", lines))
    tokenizer = keras_bpe.Tokenizer.from_pretrained(folder) if job != "load" else None
    layer = tokenizer and keras_bpe.BytePairTokenizer(tokenizer, sequence_length=128)
    texts = tf.constant(documents)
    jobs = {
        "trace": lambda: tf.function(lambda texts: layer(texts), autograph=False)(texts),
        "export": lambda save=keras_bpe.export: save(tokenizer, export),
        "load": lambda: tf.saved_model.load(export).tokenize(tf.constant(lines[:1])),
    }
    tf.function(lambda texts: tf.strings.length(texts))(texts)  # TensorFlow's own start.
    start = perf_counter()
    jobs[job]()
    return perf_counter() - start


def _run(texts, root, *arguments):
    command = [*checkouts.command(root, _WORKER), *arguments]
    result = subprocess.run(
        command, cwd=checkouts.HERE, input=texts, capture_output=True, text=True
    )
    if result.returncode:
        raise SystemExit(result.stderr)
    return float(result.stdout.split()[-1])


if __name__ == "__main__":
    main()
