"""Reads files that may be anything, and says what is wrong with them."""

import re
from pathlib import Path

from keras_bpe.plumbing.errors import decode_text, errors_naming

MAX_FILE_BYTES = 256 * 2**20

_IMPOSTORS = {
    rb"\s*\Z": "The file is empty. Download it again.",
    rb"version https://git-lfs": (
        "This is a Git LFS pointer, not the file itself. Run `git lfs pull` to fetch it."
    ),
    rb"\s*<(!doctype|html|head|body)[\s>][^\n]*>": (
        "This is an HTML page, not a tokenizer file. Download the raw file, not the page about it."
    ),
}


def read_bytes(path: Path) -> bytes:
    with open(path, "rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise ValueError(
            f"A tokenizer file has at most {MAX_FILE_BYTES >> 20} MiB, and this one has more. "
            "Name the tokenizer's file, not the weights."
        )
    for signature, problem in _IMPOSTORS.items():
        if re.match(rb"(\xef\xbb\xbf)?" + signature, data, re.IGNORECASE):
            raise ValueError(problem)
    return data


def read_text(path: Path) -> str:
    with errors_naming(path):
        return decode_text(read_bytes(path))
