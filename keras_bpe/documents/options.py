"""How the files of a corpus are read, and what their names say about that."""

import os
from dataclasses import dataclass
from typing import Any, Literal, get_args

from keras_bpe.documents.codec import DocumentCodec
from keras_bpe.documents.records.columns import Field
from keras_bpe.spec import checks

InputFormat = Literal["text", "bytes", "jsonl", "json", "csv", "tsv", "parquet", "arrow"]

_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bz2", ".xz": "xz"}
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


@dataclass(frozen=True)
class Reading:
    """Attributes:
    text_key: Where the text is in a record.
    codec: Cuts a text file into documents.
    input_format: The format of every file, whatever its name.
    encoding: That of text, JSON and CSV files. The default is UTF-8.
    chat: Each record is a conversation, and its document is JSON with "messages" and "tools".
    """

    text_key: str | None = None
    codec: DocumentCodec | None = None
    input_format: InputFormat | None = None
    encoding: str | None = None
    chat: bool = False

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
    def key(self) -> str:
        usual = "messages" if self.chat else "text"
        return usual if self.text_key is None else self.text_key

    @property
    def field(self) -> Field:
        return Field(self.key, self.chat)

    @property
    def wants_records(self) -> bool:
        return self.text_key is not None or self.chat

    def for_beam(self) -> dict[str, Any]:
        """As `ReadBatches` takes them."""
        return {name: value for name, value in vars(self).items() if name != "chat"}

    def format_of(self, name: str | None, usual: InputFormat = "text") -> InputFormat:
        """`name` is that of a file, or `None` for one without a name, such as standard input."""
        if name is not None and not self.input_format and _suffix(name) in _ARCHIVES:
            raise ValueError("This is an archive. Unpack it, or leave it out.")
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
    return _COMPRESSIONS.get(os.path.splitext(name.lower())[1])


def _suffix(name: str) -> str:
    """The suffix before that of the compression: `a.CSV.gz` has `.csv`."""
    unpacked = os.path.splitext(name)[0] if compression_of(name) else name
    return os.path.splitext(unpacked.lower())[1]
