"""Finds the text among the fields of a record."""

from collections.abc import Iterable


def no_such_field(culprit: str, kind: str, text_key: str, names: Iterable[object]) -> ValueError:
    return ValueError(
        f"{culprit} has no {kind} {text_key!r}, only {list(names)!r:.120}. Name the one that "
        "holds the text, with text_key or --text-key."
    )


def column_index(names: list[str], text_key: str, culprit: str) -> int:
    if text_key not in names:
        raise no_such_field(culprit, "column", text_key, names)
    if names.count(text_key) > 1:
        raise ValueError(f"{culprit} has several columns {text_key!r}. Rename all but one.")
    return names.index(text_key)
