"""Checks DeviceTokenizer's ids on the device that JAX finds, and times it beside the host.

It reads local files only, and needs neither TensorFlow nor the test tools. The ids are compared
with those of `Tokenizer`, which the tests hold to the references.
"""

import argparse
import os
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import NamedTuple

from benchmarks.report import figure, table

METHOD = """
    DeviceTokenizer under `jax.jit` on {device}, in batches of {megabytes} MB that are on the device
    already. The ids equal those of the {engine} engine, which runs on the host's {cores} cores. A
    speed is the median of {calls} calls, after an untimed one. Compile time includes tracing.
"""


class Timing(NamedTuple):
    compiling: float
    running: float
    rounds: int
    ids: list[list[int] | None]  # None for a row that was cut, as normalizing can cause.


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accelerator", description=__doc__)
    parser.add_argument("tokenizer", type=Path, help="a local folder or file")
    parser.add_argument("files", type=Path, nargs="+", help="UTF-8 text, repeated to fill a batch")
    parser.add_argument("--row-bytes", type=int, nargs="+", default=[256, 4096])
    parser.add_argument("--batch-bytes", type=int, help="0.5 MB on a CPU, and 8 MB elsewhere")
    parser.add_argument("--calls", type=int, default=5)
    options = parser.parse_args()

    os.environ["KERAS_BACKEND"] = "jax"  # Keras reads this when it is imported.
    import jax

    from keras_bpe import Tokenizer

    try:
        tokenizer = Tokenizer.from_pretrained(
            options.tokenizer, allowed_special="all", add_special_tokens=False
        )
        text = b"".join(path.read_bytes() for path in options.files).decode()
    except (OSError, ValueError) as error:
        parser.error(str(error))
    if not text:
        parser.error("the files are empty")
    batch_bytes = options.batch_bytes or usual_batch_bytes()
    rows = [
        _row(tokenizer, full_rows(text, size, batch_bytes), size, options.calls)
        for size in options.row_bytes
    ]
    method = METHOD.format(
        device=jax.devices()[0].device_kind,
        megabytes=figure(batch_bytes / 1e6),
        engine=tokenizer.active_engine,
        cores=os.cpu_count(),
        calls=options.calls,
    )
    print(table(method, rows))


def usual_batch_bytes():
    import jax

    return 2**19 if jax.default_backend() == "cpu" else 2**23


def full_rows(text, row_bytes, batch_bytes):
    """Stretches of a text, in whole characters, that fill a batch."""
    data = text.encode()
    data *= batch_bytes // len(data) + 1
    starts = range(0, batch_bytes, row_bytes)
    return [data[start : start + row_bytes].decode(errors="ignore") for start in starts]


def time_on_device(tokenizer, texts, max_bytes, calls):
    """Times the layer's own program, which also counts the rounds."""
    import jax

    from keras_bpe import DeviceTokenizer
    from keras_bpe.core.vocabulary import setup_of

    layer = DeviceTokenizer(tokenizer, max_bytes, sequence_length=max_bytes + 1)
    engine = layer._engine  # noqa: SLF001
    allowed = engine.allowed_vector(setup_of(layer.core).allowed_mask())
    arguments = jax.device_put((engine.vectors, allowed, *layer.to_bytes(texts)))
    start = perf_counter()
    program = engine.encode.lower(*arguments).compile()
    compiling = perf_counter() - start
    running = median_seconds(lambda: jax.block_until_ready(program(*arguments)), calls)
    ids, masks, truncated, rounds = jax.device_get(program(*arguments))
    rows = [
        None if is_cut else row[mask].tolist()
        for row, mask, is_cut in zip(ids, masks, truncated, strict=True)
    ]
    return Timing(compiling, running, int(rounds), rows)


def median_seconds(call, calls):
    call()
    seconds = []
    for _ in range(calls):
        start = perf_counter()
        call()
        seconds.append(perf_counter() - start)
    return median(seconds)


def _row(tokenizer, texts, max_bytes, calls):
    timing = time_on_device(tokenizer, texts, max_bytes, calls)
    expected = tokenizer.encode_batch(texts).to_list()
    checked = [row for row in zip(texts, timing.ids, expected, strict=True) if row[1] is not None]
    if not checked:
        raise SystemExit("The device flagged every row as truncated, so no ids could be checked.")
    for text, ids, right in checked:
        if ids != right:
            raise SystemExit(f"The device gave {ids} for {text!r}, and the host {right}.")
    megabytes = len("".join(texts).encode()) / 1e6
    on_host = median_seconds(lambda: tokenizer.encode_batch(texts), calls)
    return {
        "bytes a row": f"{max_bytes:,}",
        "rows checked": f"{len(checked):,} of {len(texts):,}",
        "device, MB/s": figure(megabytes / timing.running),
        "host, MB/s": figure(megabytes / on_host),
        "compile, s": figure(timing.compiling),
        "merge rounds": str(timing.rounds),
    }


if __name__ == "__main__":
    main()
