"""Finds the text among the fields of a record."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from keras_bpe.documents.conversations import (
    MESSAGE_KEYS,
    RECORD_KEYS,
    as_document,
    has_conversations,
)
from keras_bpe.documents.skipping import BadRecord, Origin
from keras_bpe.documents.text import first_filled


class Field(NamedTuple):
    """Where a record has its text, or else its messages: under the first of `keys` that it fills.

    Conversations have several usual names, so for them there may be no keys.
    """

    keys: tuple[str, ...]
    is_chat: bool = False

    def value(self, record: Mapping[str, Any], culprit: str) -> Any:
        return record[self._key_in(record, culprit)]

    def documents(self, record: Any, place: str, origin: Origin) -> Iterator[bytes]:
        """That of a parsed record, unless it is bad."""
        try:
            if self.is_chat:
                has_key = self.keys and isinstance(record, Mapping)
                key = self._key_in(record, place.capitalize()) if has_key else None
                yield origin.located(place, as_document(record, key))
            else:
                yield self._text(record, place.capitalize())
        except BadRecord as error:
            origin.reject(place, error)

    def columns(self, names: list[str], culprit: str) -> list[int]:
        """Those that may hold it, in the order of the keys and in any letter case."""
        if not self.keys and has_conversations(usual := self.renamed(names)):
            return [at for at, name in enumerate(usual) if name in RECORD_KEYS]
        found = []
        for key in self.keys or ["messages"]:
            alike = [name for name in names if name.casefold() == key.casefold()]
            name = alike[0] if len(alike) == 1 else key
            if names.count(name) > 1:
                raise ValueError(f"{culprit} has several columns {name!r}. Rename all but one.")
            if name in names:
                found.append(names.index(name))
        if not found:
            raise ValueError(self._lack(culprit, "column", names))
        return found

    def renamed(self, names: list[str]) -> list[str]:
        """The columns' names, with those that `columns` finds spelled as the keys are."""
        keys = {key.casefold(): key for key in self.keys or RECORD_KEYS if key not in names}
        return [keys.get(name.casefold(), name) for name in names]

    def _key_in(self, record: Mapping[str, Any], culprit: str) -> str:
        if not (present := [key for key in self.keys if key in record]):
            raise BadRecord("no text_key", self._lack(culprit, "key", record))
        return present[first_filled([record[key] for key in present])]

    def _text(self, record: Any, culprit: str) -> bytes:
        if isinstance(record, str):
            record = {self.keys[0]: record}
        if not isinstance(record, dict):
            problem = f'is not an object such as {{"{self.keys[0]}": "..."}}: {record!r:.60}.'
            raise BadRecord("not an object", f"{culprit} {problem}")
        key = self._key_in(record, culprit)
        if not isinstance(text := record[key], str):
            problem = f"{key!r} must be a string. Received: {text!r:.60}."
            raise BadRecord("no text" if text is None else "not a string", f"{culprit}: {problem}")
        try:
            return text.encode()
        except UnicodeEncodeError as error:
            raise BadRecord(
                "a lone surrogate",
                f"{culprit}: {key!r} has a lone surrogate at index {error.start}, which UTF-8 "
                "cannot hold. Remove or replace it.",
            ) from None

    def _lack(self, culprit: str, kind: str, present: Iterable[object]) -> str:
        names, wanted = list(present), " or ".join(map(repr, self.keys or ["messages"]))
        problem = (
            f"{culprit} has no {kind} {wanted}, only {names!r:.120}. Name the one that holds the "
            "text, with text_key or --text-key."
        )
        if self.keys != ("text",) or not any(key in names for key in MESSAGE_KEYS):
            return problem
        return (
            f"{problem} Only pack reads conversations, with chat=True or --chat. Elsewhere, pass "
            "their texts."
        )
