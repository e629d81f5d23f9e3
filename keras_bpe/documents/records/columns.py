"""Finds the text among the fields of a record."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from keras_bpe.documents.conversations import (
    MESSAGE_KEYS,
    RECORD_KEYS,
    as_document,
    has_conversations,
)


class Field(NamedTuple):
    """Where a record has its text, or else its messages."""

    key: str
    is_chat: bool = False

    def conversation(self, record: Any) -> bytes:
        if self.key == "messages" or not isinstance(record, Mapping):
            return as_document(record, None)
        if self.key not in record:
            raise no_such_field("A record", "key", self.key, record)
        return as_document(record, self.key)

    def column(self, names: list[str], culprit: str) -> int:
        """That of the text. Conversations may go by several names, unless one is given."""
        if self.is_chat and self.key == "messages" and has_conversations(names):
            return next(at for at, name in enumerate(names) if name in RECORD_KEYS)
        key = self.key
        alike = [name for name in names if name.casefold() == key.casefold()]
        key = alike[0] if len(alike) == 1 else key
        if key not in names:
            raise no_such_field(culprit, "column", key, names)
        if names.count(key) > 1:
            raise ValueError(f"{culprit} has several columns {key!r}. Rename all but one.")
        return names.index(key)


def no_such_field(culprit: str, kind: str, text_key: str, names: Iterable[object]) -> ValueError:
    names = list(names)
    return ValueError(
        f"{culprit} has no {kind} {text_key!r}, only {names!r:.120}. Name the one that "
        "holds the text, with text_key or --text-key."
        + (
            " Only pack reads conversations, with chat=True or --chat. Elsewhere, pass their texts."
            if any(key in names for key in MESSAGE_KEYS) and text_key == "text"
            else ""
        )
    )
