"""Finds the text among the fields of a record."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from keras_bpe.documents.text import as_json


class Field(NamedTuple):
    """Where a record has its text, or else its messages."""

    key: str
    is_chat: bool = False

    def conversation(self, record: Any) -> bytes:
        """What is wrong with it is left for `encode_chat` to find, which can also skip it."""
        if isinstance(record, str | bytes):
            return record.encode(errors="surrogatepass") if isinstance(record, str) else record
        if isinstance(record, Mapping) and self.key != "messages" and self.key not in record:
            raise no_such_field("A record", "key", self.key, record)
        if isinstance(record, Mapping) and self.key in record:
            record = {"messages": record[self.key], "tools": record.get("tools")}
        return as_json(record).encode(errors="surrogatepass")


def no_such_field(culprit: str, kind: str, text_key: str, names: Iterable[object]) -> ValueError:
    names = list(names)
    return ValueError(
        f"{culprit} has no {kind} {text_key!r}, only {names!r:.120}. Name the one that "
        "holds the text, with text_key or --text-key."
        + (
            " For conversations, give chat=True or --chat."
            if "messages" in names and text_key == "text"
            else ""
        )
    )


def column_index(names: list[str], text_key: str, culprit: str) -> int:
    if text_key not in names:
        raise no_such_field(culprit, "column", text_key, names)
    if names.count(text_key) > 1:
        raise ValueError(f"{culprit} has several columns {text_key!r}. Rename all but one.")
    return names.index(text_key)
