"""The folder that one packing job fills.

A shard's content follows from the job and the shard's number alone. So any process can write any
shard, and one that exists is never written again.
"""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from keras_bpe.core.tokenizer import Tokenizer
from keras_bpe.documents import DocumentCodec
from keras_bpe.formats import whole_file
from keras_bpe.formats.files import errors_naming
from keras_bpe.formats.json_values import field, parse_object
from keras_bpe.pipelines import rows
from keras_bpe.pipelines.packing import Packing
from keras_bpe.pipelines.shards import manifest
from keras_bpe.spec import checks

_PROGRESS = "progress.json"
_DRAFTS = ".partial-*"
_DEFAULT_SHARD_TOKENS = 2**23
_MAX_SHARD_TOKENS = 2**27
_TOKENS_AT_ONCE = 2**18


class Progress(NamedTuple):
    """The first `shards` are written. The next starts within the batch that follows the first
    `documents`, which hold `tokens`."""

    shards: int = 0
    documents: int = 0
    tokens: int = 0


@dataclass(frozen=True)
class ShardFolder:
    """Attributes:
    job: All that decides the output. The manifest starts with it.
    """

    path: Path
    packing: Packing
    rows_per_shard: int
    job: dict[str, Any]

    @classmethod
    def of(
        cls,
        path: Path,
        files: Sequence[Path],
        tokenizer: Tokenizer,
        packing: Packing,
        rows_per_shard: int | None,
        text_key: str,
        codec: DocumentCodec | None,
    ) -> "ShardFolder":
        length, path = packing.sequence_length, path.resolve()
        if rows_per_shard is None:
            rows_per_shard = max(1, _DEFAULT_SHARD_TOKENS // length)
        checks.integer("rows_per_shard", rows_per_shard, 1, _MAX_SHARD_TOKENS // length)
        if any(path in file.resolve().parents for file in files):
            raise ValueError(f"The corpus includes files in {path}. Write the shards elsewhere.")
        job = {
            "version": manifest.VERSION,
            "tokenizer": manifest.describe_tokenizer(tokenizer),
            "corpus": {
                "files": len(files),
                "fingerprint": manifest.files_digest(files),
                "text_key": text_key,
                "document_codec": codec and codec.mode,
            },
            "packing": asdict(packing),
            "rows_per_shard": rows_per_shard,
        }
        return cls(path, packing, rows_per_shard, job)

    @property
    def shard_tokens(self) -> int:
        return self.rows_per_shard * self.packing.sequence_length

    def open(self) -> Progress | None:
        """Claims the folder, and says where to go on. `None` if nothing is left to do."""
        progress = Progress()
        if (self.path / manifest.NAME).exists():
            content = self._same_job(manifest.read(self.path))
            if not (damaged := manifest.damaged_shards(self.path, content)):
                self._tidy()
                return None
            for shard in damaged:
                shard.unlink(missing_ok=True)
        elif (self.path / _PROGRESS).exists():
            if any(self.path.glob("*.tfrecord")):  # Or else the last job left nothing to keep.
                progress = self._saved_progress()
        elif self.path.exists() and not all(p.match(_DRAFTS) for p in self.path.iterdir()):
            raise FileExistsError(f"{self.path} holds other files. Name a new or empty folder.")
        self.save(progress)
        return progress

    def save(self, progress: Progress) -> None:
        manifest.write_json(self.path / _PROGRESS, self.job | progress._asdict())

    def share_out(self, stream: np.ndarray, offset: int) -> Iterator[tuple[int, np.ndarray]]:
        """Each shard's part of a stream that starts at token `offset` of the corpus.

        A shard also gets the first token of the next, as its last label.
        """
        size = self.shard_tokens
        for index in range(max(0, offset - 1) // size, (offset + len(stream) - 1) // size + 1):
            start = index * size - offset
            yield index, stream[max(0, start) : start + size + 1]

    def write(self, index: int, parts: Sequence[np.ndarray]) -> None:
        """Writes a shard from all its parts, in order."""
        stream = np.concatenate(parts)
        if len(stream) <= self.shard_tokens:
            stream = np.concatenate([stream, rows.ending(self.packing)])
        if len(stream) <= self.packing.sequence_length or self._shard(index).exists():
            return
        with whole_file(self._shard(index)) as draft:
            try:
                with tf.io.TFRecordWriter(str(draft)) as writer:
                    for record in _records(stream, self.packing.sequence_length):
                        writer.write(record)
            except tf.errors.OpError as error:
                raise OSError(f"{self._shard(index)} cannot be written: {error.message}") from None
            manifest.flush_to_disk(draft)

    def finish(self, documents: int, tokens: int) -> None:
        total, step = self.packing.rows(tokens), self.rows_per_shard
        shards = [
            {
                "name": manifest.shard_name(index),
                "rows": min(step, total - first_row),
                "bytes": self._shard(index).stat().st_size,
            }
            for index, first_row in enumerate(range(0, total, step))
        ]
        kept = min(tokens, total * self.packing.sequence_length)
        counts = {"documents": documents, "tokens": kept, "dropped_tokens": tokens - kept}
        content = self.job | counts | {"rows": total, "shards": shards}
        manifest.write_json(self.path / manifest.NAME, content)
        self._tidy()

    def _shard(self, index: int) -> Path:
        return self.path / manifest.shard_name(index)

    def _saved_progress(self) -> Progress:
        with errors_naming(self.path / _PROGRESS):
            saved = self._same_job(parse_object((self.path / _PROGRESS).read_bytes()))
            progress = Progress(*(field(saved, name, int) for name in Progress._fields))
        intact = all(self._shard(index).exists() for index in range(progress.shards))
        return progress if intact else Progress()

    def _same_job(self, saved: dict[str, Any]) -> dict[str, Any]:
        if changed := [key for key in self.job if saved.get(key) != self.job[key]]:
            raise FileExistsError(
                f"{self.path} holds the shards of another job, which differs in: "
                f"{', '.join(changed)}. Delete the folder, or name a new one."
            )
        return saved

    def _tidy(self) -> None:
        (self.path / _PROGRESS).unlink(missing_ok=True)
        for draft in self.path.glob(_DRAFTS):  # What a killed run left.
            shutil.rmtree(draft, ignore_errors=True)


def _records(stream: np.ndarray, length: int) -> Iterator[bytes]:
    step = max(1, _TOKENS_AT_ONCE // length) * length
    for start in range(0, len(stream), step):
        _, fields = rows.cut(tf.constant(stream[start : start + step + 1]), length)
        columns = (fields[name].numpy().astype(np.int32).tolist() for name in manifest.FIELDS)
        for row in zip(*columns, strict=True):
            example = tf.train.Example()
            for name, values in zip(manifest.FIELDS, row, strict=True):
                example.features.feature[name].int64_list.value.extend(values)
            yield example.SerializeToString(deterministic=True)
