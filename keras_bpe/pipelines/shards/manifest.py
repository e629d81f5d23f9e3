"""The file that says a folder of shards is complete, and what it holds."""

import base64
import hashlib
import json
import zlib
from collections.abc import Iterable, Sequence
from types import NoneType
from typing import Any

import numpy as np

from keras_bpe.core.packing import Packing
from keras_bpe.core.tokenizer import Tokenizer
from keras_bpe.core.vocabulary import setup_of
from keras_bpe.documents.files import CorpusFile
from keras_bpe.formats.stored import to_config
from keras_bpe.pipelines.shards import npy, tfrecord
from keras_bpe.pipelines.shards.store import Content, Store
from keras_bpe.plumbing.errors import errors_naming
from keras_bpe.plumbing.json_values import choice, count, field, parse_object

VERSION = 3  # Raise it too when a corpus gets other rows, so that no job resumes across that.
NAME = "manifest.json"
FORMATS = {"npy": npy, "tfrecord": tfrecord}
_CHUNK_BYTES = 2**20
_WEIGHTS = np.arange(1, 2**16, 2, dtype=np.uint64)

# What the manifest says of one shard: its rows, and its file's name, bytes and SHA-256. Those of
# further files are under these keys.
Entry = dict[str, Any]
_FURTHER_FILES = ("starts", "kinds")


def file_names(format: str, index: int, is_chat: bool) -> list[str]:
    return [f"shard-{index:06}{suffix}" for suffix in FORMATS[format].suffixes(is_chat)]


def entry_for(names: list[str], contents: Sequence[bytes | memoryview], rows: int) -> Entry:
    first, *others = (
        {"name": name, "bytes": len(content), "sha256": hashlib.sha256(content).hexdigest()}
        | ({"weighted_sum": _weighted_sum(content)} if name.endswith(".npy") else {})
        for name, content in zip(names, contents, strict=True)
    )
    return first | {"rows": rows} | dict(zip(_FURTHER_FILES, others, strict=False))


def _weighted_sum(content: bytes | memoryview) -> str:
    """A checksum that TensorFlow's stock ops can compute: of the 64-bit words, times 1, 3, 5...

    An odd weight loses no bit of its word, and words that change places change the sum.
    """
    words, rest = np.frombuffer(content, "<u8", len(content) // 8), content[len(content) & ~7 :]
    total = int.from_bytes(rest, "little") * (2 * len(words) + 1)
    for first in range(0, len(words), len(_WEIGHTS)):  # In parts that stay in the cache.
        part = words[first : first + len(_WEIGHTS)]
        total += int(part @ _WEIGHTS[: len(part)]) + 2 * first * int(part.sum())
    return f"{total % 2**64:016x}"


def sum_of(file: dict[str, Any]) -> int:
    """As a signed integer."""
    return int.from_bytes(bytes.fromhex(field(file, "weighted_sum", str))[:8], "big", signed=True)


def files_of(entry: Entry) -> list[dict[str, Any]]:
    return [entry, *(entry[key] for key in _FURTHER_FILES if key in entry)]


def is_intact(file: dict[str, Any], content: Content) -> bool:
    """Format 1 has no checksums, so there the size must do."""
    if len(content) != file["bytes"]:
        return False
    digest = hashlib.sha256()
    for start in range(0, len(content), _CHUNK_BYTES) if "sha256" in file else ():
        digest.update(content[start : start + _CHUNK_BYTES])
    return "sha256" not in file or digest.hexdigest() == file["sha256"]


def read(store: Store) -> dict[str, Any]:
    try:
        data = store.read(NAME)
    except (FileNotFoundError, NotADirectoryError):
        raise FileNotFoundError(
            f"{store} has no {NAME}. Check the path, or run `keras-bpe pack` again to finish."
        ) from None
    with errors_naming(store.path(NAME)):
        manifest = parse_object(data)
        if (version := field(manifest, "version", int)) not in range(1, VERSION + 1):
            raise ValueError(
                f"These shards have format {version}, and this keras_bpe reads formats up to "
                f"{VERSION}. Upgrade keras_bpe."
            )
        manifest["format"] = choice(manifest, "format", tuple(FORMATS), default="tfrecord")
        field(field(manifest, "tokenizer", dict), "vocabulary", str)
        packing_of(manifest)
        for index, entry in enumerate(field(manifest, "shards", list)):
            check_entry(entry, manifest, index)
        if field(manifest, "rows", int) != sum(entry["rows"] for entry in manifest["shards"]):
            raise ValueError("The rows of the shards do not add up to the total.")
    return manifest


def packing_of(manifest: dict[str, Any]) -> Packing:
    packing = field(manifest, "packing", dict)
    if not count(packing, "sequence_length"):
        raise ValueError('"sequence_length" must be at least 1.')
    return Packing(
        packing["sequence_length"],
        field(packing, "start_token_id", int, NoneType),
        field(packing, "end_token_id", int, NoneType),
        count(packing, "pad_token_id"),
        field(packing, "drop_remainder", bool),
    )


def check_entry(entry: Any, job: dict[str, Any], index: int) -> None:
    count(entry, "rows")
    names = file_names(job["format"], index, bool(job.get("chat")))
    if [field(file, "name", str) for file in files_of(entry)] != names:
        raise ValueError(f"Shard {index} is not listed as {' and '.join(names)}.")
    for file in files_of(entry):
        field(file, "bytes", int)
    if job["format"] == "npy" and (token := field(entry, "next_token", dict, NoneType)) is not None:
        count(token, "id")
        field(token, "starts_document", bool)


def as_json(content: dict[str, Any]) -> bytes:
    return json.dumps(content, indent=2).encode() + b"\n"


def describe_tokenizer(tokenizer: Tokenizer) -> dict[str, Any]:
    stored = to_config(setup_of(tokenizer).spec)
    # Unpacked, since builds of zlib compress differently.
    parts = (zlib.decompress(base64.b64decode(stored[key])) for key in ("description", "merges"))
    return {
        "fingerprint": _digest(parts),
        "vocabulary": vocabulary_digest(tokenizer),
        "vocabulary_size": tokenizer.vocabulary_size(),
    }


def vocabulary_digest(tokenizer: Tokenizer) -> str:
    return _digest(token.encode() for token in tokenizer.get_vocabulary())


def files_digest(files: Iterable[CorpusFile]) -> str:
    return _digest(ascii((file.name, file.size, file.version)).encode() for file in files)


def _digest(parts: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(b"%d:%s" % (len(part), part))
    return digest.hexdigest()
