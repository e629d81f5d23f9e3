"""The file that says a folder of shards is complete, and what it holds."""

import base64
import hashlib
import json
import os
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from keras_bpe import formats
from keras_bpe.core.tokenizer import Tokenizer
from keras_bpe.formats.files import errors_naming
from keras_bpe.formats.json_values import field, parse_object

VERSION = 1
NAME = "manifest.json"
FIELDS = ("token_ids", "padding_mask", "segment_ids", "positions", "labels", "sample_weight")


def shard_name(index: int) -> str:
    return f"shard-{index:06}.tfrecord"


def read(folder: Path) -> dict[str, Any]:
    path = folder / NAME
    if not path.is_file():
        raise FileNotFoundError(
            f"{folder} has no {NAME}. Check the path, or run `keras-bpe pack` again to finish."
        )
    with errors_naming(path):
        manifest = parse_object(path.read_bytes())
        if (version := field(manifest, "version", int)) != VERSION:
            raise ValueError(
                f"These shards have format {version}, and this keras_bpe reads format {VERSION}. "
                "Upgrade keras_bpe."
            )
        field(field(manifest, "packing", dict), "sequence_length", int)
        field(field(manifest, "tokenizer", dict), "vocabulary", str)
        field(manifest, "rows", int)
        for index, shard in enumerate(field(manifest, "shards", list)):
            field(shard, "bytes", int)
            if field(shard, "name", str) != shard_name(index):
                raise ValueError(f"Shard {index} is not listed as {shard_name(index)}.")
    return manifest


def damaged_shards(folder: Path, manifest: dict[str, Any]) -> list[Path]:
    """Those that are missing or of another size. TFRecord's checksums find the rest on reading."""
    sizes = {folder / shard["name"]: shard["bytes"] for shard in manifest["shards"]}
    return [path for path in sizes if not path.is_file() or path.stat().st_size != sizes[path]]


def write_json(path: Path, content: dict[str, Any]) -> None:
    with formats.whole_file(path) as draft:
        draft.write_bytes(json.dumps(content, indent=2).encode() + b"\n")
        flush_to_disk(draft)


def flush_to_disk(path: Path) -> None:
    """Without this, a power cut could keep the final name and lose the content."""
    with open(path, "r+b") as file:
        os.fsync(file.fileno())


def describe_tokenizer(tokenizer: Tokenizer) -> dict[str, Any]:
    stored = formats.to_config(tokenizer.spec)
    # Unpacked, since builds of zlib compress differently.
    parts = (zlib.decompress(base64.b64decode(stored[key])) for key in ("description", "merges"))
    return {
        "fingerprint": _digest(parts),
        "vocabulary": vocabulary_digest(tokenizer),
        "vocabulary_size": tokenizer.vocabulary_size(),
    }


def vocabulary_digest(tokenizer: Tokenizer) -> str:
    return _digest(token.encode() for token in tokenizer.get_vocabulary())


def files_digest(files: Iterable[Path]) -> str:
    states = ((file.name, file.stat()) for file in files)
    return _digest(ascii((name, s.st_size, s.st_mtime_ns)).encode() for name, s in states)


def _digest(parts: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(b"%d:%s" % (len(part), part))
    return digest.hexdigest()
