"""Checks DeviceTokenizer's ids on the device that JAX or PyTorch finds, and times it.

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
    DeviceTokenizer on {backend} and {device}, in rows of {row_bytes:,} bytes. "On the device"
    starts from bytes that are there already, and "from strings" includes `to_bytes` and the copy.
    The ids equal those of the {engine} engine, which runs on the host's {cores} cores. A speed is
    the median of {calls} calls. The first call is apart, and under JAX it traces and compiles.
"""


class Timing(NamedTuple):
    first_call: float
    running: float
    from_strings: float
    ids: list[list[int] | None]  # None for a row that was cut, as normalizing can cause.


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accelerator", description=__doc__)
    parser.add_argument("tokenizer", type=Path, help="a local folder or file")
    parser.add_argument("files", type=Path, nargs="+", help="UTF-8 text, repeated to fill a batch")
    parser.add_argument("--backend", choices=["jax", "torch"], default="jax")
    parser.add_argument("--row-bytes", type=int, default=1024)
    parser.add_argument(
        "--batch-bytes", type=int, nargs="+", help="64 kB and 1 MB, and off a CPU also 64 MB"
    )
    parser.add_argument("--calls", type=int, default=5)
    options = parser.parse_args()

    os.environ["KERAS_BACKEND"] = options.backend  # Keras reads this when it is imported.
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
    sizes = options.batch_bytes or [2**16, 2**20, 2**26][: 2 if device_name() == "cpu" else 3]
    rows = [
        _row(tokenizer, full_rows(text, options.row_bytes, size), options.row_bytes, options.calls)
        for size in sizes
    ]
    facts = {"device": device_name(), "engine": tokenizer.active_engine, "cores": os.cpu_count()}
    print(table(METHOD.format(**vars(options), **facts), rows))


def device_name():
    if os.environ["KERAS_BACKEND"] == "jax":
        import jax

        return jax.devices()[0].device_kind
    import torch

    return torch.cuda.get_device_name() if torch.cuda.is_available() else "cpu"


def full_rows(text, row_bytes, batch_bytes):
    """Stretches of a text, in whole characters, that fill a batch."""
    data = text.encode()
    data *= batch_bytes // len(data) + 1
    starts = range(0, batch_bytes, row_bytes)
    return [data[start : start + row_bytes].decode(errors="ignore") for start in starts]


def compiled_step(layer):
    """A function from rows to the layer's finished outputs. JAX gets the tables as arguments."""
    import keras

    tables = [table.value for table in layer.non_trainable_variables]

    def step(tables, rows):
        return layer.stateless_call([], tables, rows)[0]

    if keras.backend.backend() == "jax":
        import jax

        step = jax.jit(step)

    def call(rows):
        outputs = step(tables, rows)
        keras.ops.convert_to_numpy(outputs["truncated"])  # Waits for the device.
        return outputs

    return call


def ids_of(outputs):
    import keras

    names = "token_ids", "padding_mask", "truncated"
    columns = (keras.ops.convert_to_numpy(outputs[name]) for name in names)
    return [None if cut else row[mask].tolist() for row, mask, cut in zip(*columns, strict=True)]


def time_on_device(tokenizer, texts, max_bytes, calls):
    import keras

    from keras_bpe import DeviceTokenizer

    layer = DeviceTokenizer(tokenizer, max_bytes, sequence_length=max_bytes + 1)
    step = compiled_step(layer)

    def copied():
        return tuple(map(keras.ops.convert_to_tensor, layer.to_bytes(texts)))

    rows, start = copied(), perf_counter()
    outputs = step(rows)
    return Timing(
        perf_counter() - start,
        median_seconds(lambda: step(rows), calls),
        median_seconds(lambda: step(copied()), calls),
        ids_of(outputs),
    )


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
        "batch, MB": figure(megabytes),
        "rows checked": f"{len(checked):,} of {len(texts):,}",
        "on the device, MB/s": figure(megabytes / timing.running),
        "from strings, MB/s": figure(megabytes / timing.from_strings),
        "host, MB/s": figure(megabytes / on_host),
        "first call, s": figure(timing.first_call),
    }


if __name__ == "__main__":
    main()
