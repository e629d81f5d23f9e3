"""DeviceTokenizer alone in a LiteRT or ONNX file."""

import tempfile
from functools import partial
from importlib.metadata import version
from pathlib import Path

from benchmarks.accelerator import median_seconds
from benchmarks.race import WrongIds
from benchmarks.report import figure, table, times
from tests.support import other_references, real_tokenizers, runtimes

SENTENCE = "The quick brown fox jumps over the lazy dog."
MAX_BYTES, SEQUENCE_LENGTH = 256, 77

METHOD = """
    A model of only `DeviceTokenizer(tokenizer, {max_bytes}, {length})`, in ai-edge-litert {litert}
    and onnxruntime {onnx} on one thread, in a process without TensorFlow. The time is the median of
    {calls} calls on "{sentence}", from the string to the outputs. The ids equal those of
    transformers, which is timed on the same sentence.
"""


def measure(quick):
    from keras_bpe import DeviceTokenizer, Tokenizer

    calls, rows = 3 if quick else 300, []
    folders = {name: real_tokenizers.folder(name) for name in ("gpt2", "llama2")}
    folders["clip"] = real_tokenizers.clip_folder()
    for name, folder in list(folders.items())[: 1 if quick else None]:
        core = Tokenizer.from_pretrained(folder, add_special_tokens=False)
        layer = DeviceTokenizer(core, MAX_BYTES, SEQUENCE_LENGTH, app_normalizes=True)
        encode = partial(
            other_references.auto_tokenizer(folder).encode, SENTENCE, add_special_tokens=False
        )
        for format in runtimes.FILE_NAMES:
            with tempfile.TemporaryDirectory() as scratch:
                path = runtimes.export(layer, format, Path(scratch))
                size = path.stat().st_size
                result = runtimes.run(path, [SENTENCE], MAX_BYTES, timed_calls=calls)
            if result["rows"] != [encode()]:
                raise WrongIds(f"The {format} file of {name} differs from transformers.")
            rows.append(
                {
                    "model": name,
                    "format": format,
                    "file, MB": figure(size / 1e6),
                    "one sentence, ms": figure(result["seconds"] * 1e3),
                    "time over transformers": times(
                        result["seconds"] / median_seconds(encode, calls)
                    ),
                }
            )
    facts = {"litert": version("ai-edge-litert"), "onnx": version("onnxruntime")}
    sizes = {"max_bytes": MAX_BYTES, "length": SEQUENCE_LENGTH}
    return table(METHOD.format(**facts, **sizes, calls=calls, sentence=SENTENCE), rows)
