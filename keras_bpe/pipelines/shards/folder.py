"""The folder that one packing job fills.

A shard's content follows from the job and the shard's number alone. So any process can write any
shard, and writing one twice does no harm. A shard counts as written only once a checksum of it is
on record: in the manifest, which comes last, and until then in a *receipt*.
"""

import json
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from fnmatch import filter as matching
from pathlib import Path
from typing import Any, NamedTuple

from keras_bpe.core.packing import JoinedDocuments, Packing, Tally
from keras_bpe.core.tokenizer import Tokenizer, core_of
from keras_bpe.documents import find_files
from keras_bpe.documents.files import CorpusFile
from keras_bpe.documents.options import Reading
from keras_bpe.documents.skipping import Skipped
from keras_bpe.pipelines.shards import manifest
from keras_bpe.pipelines.shards.claim import Claim
from keras_bpe.pipelines.shards.manifest import Entry
from keras_bpe.pipelines.shards.store import Changed, Store
from keras_bpe.plumbing.addresses import PathLike, address_of
from keras_bpe.plumbing.atomic import DRAFT_PREFIX
from keras_bpe.plumbing.json_values import field, parse_object
from keras_bpe.spec import checks

_RECEIPT = "receipt-{:06}.json"
_DEFAULT_SHARD_TOKENS = 2**23
_MAX_SHARD_TOKENS = 2**27


class Progress(NamedTuple):
    """How far an interrupted job got.

    Attributes:
        intact: The shards that need no writing, by number.
        done: The documents and tokens that need no tokenizing. If shards hold 100 tokens, two are
            intact, and the second ended within a batch that starts at token 180, that is 180.
    """

    intact: dict[int, Entry]
    done: Tally


@dataclass(frozen=True)
class ShardFolder:
    """The place and the settings of one job.

    Attributes:
        job: All that decides the output. The manifest starts with it.
    """

    store: Store
    packing: Packing
    rows_per_shard: int
    job: dict[str, Any]

    @classmethod
    def of(
        cls,
        path: PathLike,
        files: Sequence[PathLike] | None,
        tokenizer: Tokenizer,
        packing: Packing,
        rows_per_shard: int | None = None,
        *,
        reading: Reading | None = None,
        format: str = "npy",
        chat_settings: Mapping[str, Any] | None = None,
    ) -> "ShardFolder":
        """Without `files`, nothing shows that a corpus is the same again. Such a job is unique."""
        length, store, reading = packing.sequence_length, Store.at(path), reading or Reading()
        found = find_files(*files or (), reading=reading)
        if rows_per_shard is None:
            rows_per_shard = max(1, _DEFAULT_SHARD_TOKENS // length)
        checks.integer("rows_per_shard", rows_per_shard, 1, _MAX_SHARD_TOKENS // length)
        if any(_is_within(file, store) for file in found):
            raise ValueError(f"The corpus includes files in {store}. Write the shards elsewhere.")
        job = {
            "version": manifest.VERSION,
            "format": checks.one_of("format", format, tuple(manifest.FORMATS)),
            "tokenizer": manifest.describe_tokenizer(core_of(tokenizer)),
            "corpus": _describe_corpus(found, reading),
            "packing": asdict(packing),
            "chat": chat_settings,
            "rows_per_shard": rows_per_shard,
        }
        return cls(store, packing, rows_per_shard, json.loads(manifest.as_json(job)))

    @property
    def shard_tokens(self) -> int:
        return self.rows_per_shard * self.packing.sequence_length

    def open(self) -> Progress | None:
        """Claims the folder, and says where to go on. `None` if nothing is left to do."""
        finished = self._claim.check()
        listed = dict(enumerate(finished["shards"])) if finished else {}
        intact = {index: entry for index, entry in listed.items() if self._is_intact(entry)}
        if finished and intact == listed:
            self._tidy()
            return None
        self._claim.take()
        done = Tally()
        for index, (entry, after) in enumerate(self._receipts()):
            if not self._is_intact(entry):
                break
            intact[index], done = entry, after
        return Progress(intact, done)

    @contextmanager
    def claimed(self) -> Iterator[Progress | None]:
        """As `open`. A job that fails before its first shard leaves the folder free for another."""
        progress = self.open()
        try:
            yield progress
        except BaseException:
            with suppress(OSError):
                if not matching(self.store.sizes(), "shard-*"):
                    self._claim.give_up()
            raise

    def share_out(
        self, joined: JoinedDocuments, offset: int
    ) -> Iterator[tuple[int, JoinedDocuments]]:
        """Each shard's part of tokens that start at token `offset` of the corpus.

        A shard also gets the first token of the next, as its last label.
        """
        size = self.shard_tokens
        for index in range(max(0, offset - 1) // size, (offset + len(joined) - 1) // size + 1):
            start = index * size - offset
            yield index, joined.part(max(0, start), start + size + 1)

    def write(self, index: int, parts: Sequence[JoinedDocuments]) -> Entry | None:
        """Writes a shard from all its parts, in order, unless they make no row."""
        tokens, format = sum(map(len, parts)), self.job["format"]
        if not (rows := self.packing.row_count(min(tokens, self.shard_tokens))):
            return None
        size = self.job["tokenizer"]["vocabulary_size"]
        contents, more = manifest.FORMATS[format].encode(parts, rows, self.packing, size)
        entry = (
            manifest.entry_for(
                manifest.file_names(format, index, bool(self.job["chat"])), contents, rows
            )
            | more
        )
        for file, content in zip(manifest.files_of(entry), contents, strict=True):
            if not self._holds(file):
                self.store.write(file["name"], content)
        return entry

    def write_receipt(self, index: int, entry: Entry, done: Tally) -> None:
        """`done` is where a job may resume if the next shard is missing."""
        receipt = {"shard": entry, **done._asdict(), "skipped": done.skipped.by_reason}
        self.store.write(_RECEIPT.format(index), manifest.as_json(receipt))

    def finish(self, end: Tally, entries: Mapping[int, Entry | None]) -> None:
        rows, packing = self.packing.row_count(end.tokens), self.packing
        if not end.tokens:
            end.skipped.report(is_anything_left=False)
        around_each = (packing.start_token_id is not None) + (packing.end_token_id is not None)
        if (own_tokens := end.tokens - end.documents * around_each) <= 0 or not rows:
            raise ValueError(
                f"The corpus gives no row of text. Its {end.documents:,} documents have "
                f"{own_tokens:,} tokens. Check the path and the options."
            )
        kept = min(end.tokens, rows * self.packing.sequence_length)
        content = self.job | {
            "documents": end.documents,
            "tokens": kept,
            "dropped_tokens": end.tokens - kept,
            **(_chat_counts(end) if self.job["chat"] else {}),
            "skipped": end.skipped.by_reason,
            "rows": rows,
            "shards": [entries[index] for index in range(-(-rows // self.rows_per_shard))],
        }
        self.store.write(manifest.NAME, manifest.as_json(content))
        self._tidy()

    @property
    def _claim(self) -> Claim:
        return Claim(self.store, self.job)

    def _is_intact(self, entry: Entry) -> bool:
        return all(map(self._holds, manifest.files_of(entry)))

    def _holds(self, file: dict[str, Any]) -> bool:
        try:
            return manifest.is_intact(file, self.store.view(file["name"]))
        except (FileNotFoundError, Changed):
            return False

    def _receipts(self) -> Iterator[tuple[Entry, Tally]]:
        """In order, up to the first that is missing or cut short."""
        with suppress(FileNotFoundError, ValueError):
            for index in range(len(self.store.sizes())):
                receipt = parse_object(self.store.read(_RECEIPT.format(index)))
                manifest.check_entry(field(receipt, "shard", dict), self.job, index)
                counts = {key: field(receipt, key, int) for key in Tally._fields[:-1]}
                yield (
                    receipt["shard"],
                    Tally(**counts, skipped=Skipped(field(receipt, "skipped", dict))),
                )

    def _tidy(self) -> None:
        names = self.store.sizes()
        self.store.remove(matching(names, "receipt-*.json") + matching(names, f"{DRAFT_PREFIX}*"))
        self._claim.give_up()


def _chat_counts(end: Tally) -> dict[str, int]:
    return {
        "tokens": end.tokens - end.padding,
        "conversations_cut": end.cut,
        "conversations_dropped": end.dropped,
        "conversations_skipped": len(end.skipped),
    }


def _is_within(file: CorpusFile, store: Store) -> bool:
    if address_of(file.location):
        return file.location.startswith(store.path(""))
    return Path(file.location).resolve().is_relative_to(store.location)


def _describe_corpus(files: Sequence[CorpusFile], reading: Reading) -> dict[str, Any]:
    keys = reading.field.keys or ("messages",)
    return {
        "files": len(files),
        "fingerprint": manifest.files_digest(files) if files else secrets.token_hex(32),
        "text_key": keys[0] if len(keys) == 1 else keys,
        "document_codec": reading.codec and reading.codec.mode,
        "input_format": reading.input_format,
        "encoding": reading.encoding,
        "on_error": reading.on_error,
    }
