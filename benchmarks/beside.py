"""Times DeviceTokenizer beside that of another checkout, in turns, under `jax.jit` on one core."""

import os
import pickle
import random
import string
import subprocess
import sys
from pathlib import Path
from statistics import median
from time import process_time

from benchmarks import checkouts
from benchmarks.accelerator import compiled_step, full_rows, ids_of
from benchmarks.report import figure, table, times

ROW_BYTES, BATCH_BYTES, TURNS = 1024, 2**18, 5
METHOD = f"""
    Batches of {BATCH_BYTES // ROW_BYTES} full rows of {ROW_BYTES:,} bytes, in CPU time. A figure is
    the median of {TURNS} turns. The first call traces and compiles. The ids equal tokenizers'.
"""
_WORKER = "from benchmarks.beside import serve; serve()"


def main():
    from tests.support import real_tokenizers

    roots, models = checkouts.roots_and_models("beside", __doc__, ["gpt2", "llama3", "llama2"])
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    workers = [_worker(root) for root in roots]
    rows = []
    for name in models:
        ours, theirs = (ask(real_tokenizers.folder(name)) for ask in workers)
        rows.append(
            {"model": name, "text": "the first call", "speed over it": times(theirs / ours)}
        )
        for kind, text in _texts().items():
            texts = full_rows(text, ROW_BYTES, BATCH_BYTES)
            expected = real_tokenizers.reference(name).encode_batch(texts, add_special_tokens=False)
            turns = [[ask(texts) for ask in workers] for _ in range(TURNS)]
            for own, other, right in zip(turns[0][0][1], turns[0][1][1], expected, strict=True):
                if own != right.ids and not (own is None and other is None):
                    raise SystemExit(f"{name} has wrong ids, or a newly cut row, on {kind}.")
            seconds = median(own for (own, _), _ in turns)
            lead = median(other / own for (own, _), (other, _) in turns)
            speed = figure(BATCH_BYTES / seconds / 1e6)
            rows.append({"model": name, "text": kind, "speed over it": times(lead), "MB/s": speed})
    print(table(METHOD, rows))


def serve():
    """Loads each folder and times each batch that comes on standard input."""
    from keras_bpe import DeviceTokenizer, Tokenizer

    while sys.stdin.buffer.peek():
        if isinstance(request := pickle.load(sys.stdin.buffer), Path):
            core = Tokenizer.from_pretrained(
                request, add_special_tokens=False, allowed_special="all"
            )
            layer = DeviceTokenizer(core, ROW_BYTES, ROW_BYTES + 1)
            step = compiled_step(layer)
            answer, _ = _timed(step, layer.to_bytes([""] * (BATCH_BYTES // ROW_BYTES)))
        else:
            answer = _timed(step, layer.to_bytes(request))
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.flush()


def _timed(step, rows):
    start = process_time()
    outputs = step(rows)
    return process_time() - start, ids_of(outputs)


def _texts():
    from tests.support import corpora

    def random_text(parts):
        return "".join(random.Random(0).choices(parts, k=BATCH_BYTES))

    return {name: "".join(corpora.documents(name)) for name in corpora.NAMES} | {
        "one long word": random_text(string.ascii_lowercase),
        "one letter": "a",
        "spaces": " ",
        "Chinese": random_text(
            "的一是不了在人有我他这个们中来上大为和国地到以说时要就出会可也你对"
        ),
        "all at once": random_text([*string.ascii_lowercase * 9, "é", "<s>", "<|endoftext|>"]),
    }


def _worker(root):
    process = subprocess.Popen(
        checkouts.command(root, _WORKER),
        cwd=checkouts.HERE,
        env=os.environ | {"KERAS_BACKEND": "jax", "JAX_PLATFORMS": "cpu"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )

    def ask(request):
        pickle.dump(request, process.stdin)
        process.stdin.flush()
        return pickle.load(process.stdout)

    return ask


if __name__ == "__main__":
    main()
