"""Trains on several files, and shows that no text can pass for the boundary between them.

    python examples/train_multi.py [FILE ...]

Without files it writes three of its own, one of which contains `<|endoftext|>`.
"""

import sys
import tempfile
from itertools import accumulate
from pathlib import Path

import keras_bpe

SAMPLES = {
    "sets.cc": b"#include <set>\n\n\n\n\nint main() {\n    std::set<int> seen;\n    return 0;\n}\n",
    "notes.txt": b"GPT-2 ends each document with <|endoftext|>, and this one goes on.\n\n\n",
    "windows.txt": "Line ends stay as they are.\r\n\r\nSo do café, 日本語 and ".encode() + b"\xff.",
}


def main(files: list[Path]) -> None:
    tokenizer = keras_bpe.train(
        files,
        vocabulary_size=320,
        special_tokens=["<pad>", "<|beginoftext|>", "<|endoftext|>"],
        input_format="bytes",  # Not decoded, so that any file comes back exactly.
        pattern="digits",
        forced_tokens=["\n" * 5],
        report=True,
        # Text stays text, and the boundary is inserted as an integer.
        allowed_special="none",
        add_end_token=True,
    )
    originals = [file.read_bytes() for file in files]
    rows = tokenizer(originals).to_list()
    stream = [id for row in rows for id in row]

    ends = [at for at, id in enumerate(stream) if id == tokenizer.end_token_id]
    if ends != [end - 1 for end in accumulate(map(len, rows))]:
        raise SystemExit(f"The end-of-text id stands within a document: {ends}")
    print(f"\nOf {len(stream)} ids, the end-of-text id stands at {ends}: the boundaries only.")

    starts = [0, *(end + 1 for end in ends[:-1])]
    for file, original, start, end in zip(files, originals, starts, ends, strict=True):
        if tokenizer.detokenize(stream[start:end]).numpy() != original:
            raise SystemExit(f"{file.name} came back changed.")
        note = ", with <|endoftext|> as text" if b"<|endoftext|>" in original else ""
        print(f"{file.name}: {len(original)} bytes come back exactly{note}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name, content in SAMPLES.items():
            Path(folder, name).write_bytes(content)
        main([Path(name) for name in sys.argv[1:]] or [Path(folder, name) for name in SAMPLES])
