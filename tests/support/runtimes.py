"""Exports a DeviceTokenizer to LiteRT or ONNX, and runs it as an app would.

As a program, this takes a request on standard input and imports no framework.
"""

import json
import statistics
import subprocess
import sys
import time
import unicodedata

import numpy as np

FILE_NAMES = {"litert": "model.tflite", "onnx": "model.onnx"}


def export(layer, format, folder, **options):
    import keras

    rows = (
        keras.Input((layer.max_bytes,), dtype="uint8", name="bytes"),
        keras.Input((), dtype="int32", name="lengths"),
    )
    model, path = keras.Model(rows, layer(rows)), folder / FILE_NAMES[format]
    model(layer.to_bytes(["a"]))  # Keras exports to ONNX only what has been called.
    model.export(str(path), format=format, verbose=False, **options)
    return path


def run(path, texts, max_bytes, *, normalize=False, cut_left=False, timed_calls=0):
    """The `rows` without padding, the `truncated` flags, and the `seconds` for the first text.

    `padding_before` has the place of each row's first token.
    A text spells bytes that are not UTF-8 as `surrogateescape` does.
    """
    request = {"path": str(path), "texts": texts, "max_bytes": max_bytes}
    request |= {"normalize": normalize, "cut_left": cut_left, "timed_calls": timed_calls}
    command = [sys.executable, "-P", __file__]
    result = subprocess.run(command, input=json.dumps(request), capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-3000:]
    return json.loads(result.stdout)


def _load(path):
    if path.endswith(".tflite"):
        from ai_edge_litert.interpreter import Interpreter

        runner = Interpreter(path, num_threads=1).get_signature_runner("serving_default")
        return lambda inputs: runner(**inputs)

    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(names, inputs), strict=True))


def _app(path, texts, max_bytes, normalize, cut_left, timed_calls):
    model = _load(path)

    def call(texts):
        if normalize:  # What the docs say that an app must do for CLIP.
            texts = [unicodedata.normalize("NFC", text) for text in texts]
        rows = [text.encode(errors="surrogateescape") for text in texts]
        kept = [row[-max_bytes:] if cut_left else row[:max_bytes] for row in rows]
        data = np.array([list(row.ljust(max_bytes, b"\0")) for row in kept], np.uint8)
        return model({"bytes": data, "lengths": np.array(list(map(len, rows)), np.int32)})

    def seconds():
        start = time.perf_counter()
        call(texts[:1])
        return time.perf_counter() - start

    rows, truncated, padding_before = [], [], []
    for batch in texts[:1], *(texts[start : start + 64] for start in range(1, len(texts), 64)):
        outputs = call(batch)
        masked = zip(outputs["token_ids"], outputs["padding_mask"], strict=True)
        rows += [ids[mask].tolist() for ids, mask in masked]
        padding_before += outputs["padding_mask"].argmax(axis=1).tolist()
        truncated += outputs["truncated"].tolist()
    times = [seconds() for _ in range(timed_calls)]
    results = {"rows": rows, "truncated": truncated, "padding_before": padding_before}
    return results | {"seconds": statistics.median(times or [0])}


if __name__ == "__main__":
    sys.modules.update(tensorflow=None, keras=None, keras_bpe=None)
    print(json.dumps(_app(**json.load(sys.stdin))))
