"""How the files of a corpus are read, and what their names say about that."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, get_args

from keras_bpe.documents.codec import DocumentCodec
from keras_bpe.documents.records.columns import Field
from keras_bpe.documents.skipping import BadRecord, OnError
from keras_bpe.spec import checks

InputFormat = Literal["text", "bytes", "jsonl", "json", "csv", "tsv", "parquet", "arrow"]

_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bz2", ".xz": "xz"}
_SHARD_NUMBER = re.compile(r"-\d+-of-\d+$")  # Beam puts it after the suffix.
_ARCHIVES = (".7z", ".tar", ".tgz", ".zip")
_RECORDS: dict[str, InputFormat] = {
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".arrow": "arrow",
    ".json": "json",
    ".jsonlines": "jsonl",
    ".csv": "csv",
    ".tsv": "tsv",
    ".feather": "arrow",
    ".pq": "parquet",
}


class ReadingOptions(TypedDict, total=False):
    """As the functions that read a corpus take them. `train` says what each does."""

    text_key: str | Sequence[str] | None
    document_codec: DocumentCodec | str | None
    input_format: InputFormat | None
    encoding: str | None
    on_error: OnError


@dataclass(frozen=True)
class Reading:
    """How a corpus is read.

    Attributes:
        text_keys: Where the text is in a record, if not under the usual name.
        codec: Cuts a text file into documents.
        input_format: The format of every file, whatever its name.
        encoding: That of text, JSON and CSV files. The default is UTF-8.
        on_error: What becomes of a bad record, or of a text file that cannot be read.
        chat: Each record is a conversation, and its document is JSON with "messages" and "tools".
    """

    text_keys: tuple[str, ...] = ()
    codec: DocumentCodec | None = None
    input_format: InputFormat | None = None
    encoding: str | None = None
    on_error: OnError = "raise"
    chat: bool = False

    @classmethod
    def of(cls, options: Mapping[str, Any], chat: bool = False) -> "Reading":
        """From `ReadingOptions`, which may stand among others."""
        keys = options.get("text_key")
        keys = [keys] if isinstance(keys, str) else [] if keys is None else keys
        return cls(
            tuple(checks.token_list("text_key", keys)),
            DocumentCodec.of(options.get("document_codec")),
            options.get("input_format"),
            options.get("encoding"),
            checks.one_of("on_error", options.get("on_error", "raise"), get_args(OnError)),
            chat,
        )

    def __post_init__(self) -> None:
        if self.input_format is not None:
            checks.one_of("input_format", self.input_format, get_args(InputFormat))
        if self.input_format == "bytes" and self.encoding:
            raise ValueError('input_format="bytes" decodes nothing. Leave it out, or the encoding.')
        try:
            "a".encode("utf-8" if self.encoding is None else self.encoding)
        except LookupError:
            raise ValueError(
                'The encoding must be one that Python knows, such as "utf-16" or "latin-1". '
                f"Received: {self.encoding!r:.60}"
            ) from None

    @property
    def field(self) -> Field:
        if self.chat:
            return Field(() if self.text_keys == ("messages",) else self.text_keys, is_chat=True)
        return Field(self.text_keys or ("text",))

    @property
    def wants_records(self) -> bool:
        return bool(self.text_keys) or self.chat

    def format_of(self, name: str | None, usual: InputFormat = "text") -> InputFormat:
        """`name` is that of a file, or `None` for one without a name, such as standard input."""
        if name is not None and not self.input_format and _suffix(name) in _ARCHIVES:
            raise BadRecord("an archive", "This is an archive. Unpack it, or leave it out.")
        if name is None:
            by_name: InputFormat | None = "json" if self.wants_records and not self.codec else None
        else:
            by_name = _RECORDS.get(_suffix(name))
        format = self.input_format or by_name or ("text" if self.encoding else usual)
        is_chosen = (self.input_format or self.codec) and not self.chat
        if format in ("text", "bytes") and self.wants_records and not is_chosen:
            raise ValueError(
                f"{'chat' if self.chat else 'text_key'} asks for records, and the name of this "
                "file is not that of JSON, CSV, Parquet or Arrow. Say which it is with "
                "input_format (--input-format), or leave the file out."
            )
        return format


def format_by_name(name: str) -> InputFormat:
    return _RECORDS.get(_suffix(name), "text")


def holds_records(name: str) -> bool:
    return _suffix(name) in _RECORDS


def compression_of(name: str) -> str | None:
    """The codec's name in fsspec."""
    return _COMPRESSIONS.get(os.path.splitext(_SHARD_NUMBER.sub("", name).lower())[1])


def _suffix(name: str) -> str:
    """The suffix before that of the compression: `a.CSV.gz` has `.csv`."""
    name = _SHARD_NUMBER.sub("", name)
    unpacked = os.path.splitext(name)[0] if compression_of(name) else name
    return os.path.splitext(unpacked.lower())[1]
