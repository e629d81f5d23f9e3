"""Takes text as users hold it, and says what is wrong with what is not text."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from keras_bpe.spec.checks import as_python


def as_bytes(text: object, row: object = None) -> bytes:
    if not isinstance(text, str):
        if isinstance(text, bytes | bytearray | memoryview):
            return bytes(text)
        raise not_text(text, row)
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        culprit = f"The text {text!r:.80}" if row is None else f"Row {row}"
        raise ValueError(
            f"{culprit} has a lone surrogate at index {error.start}, which UTF-8 cannot hold. "
            "Pass the original bytes, or decode them with errors='replace'."
        ) from None


def text_list(texts: Any) -> list[str | bytes]:
    """The texts of any iterable or column. One text alone gives a list of one."""
    if is_table(texts) or isinstance(texts, Mapping) or not isinstance(texts, Iterable):
        raise TypeError(
            "Expected text (str or bytes), or a list or other iterable of it, such as one column "
            f'of a table or batch: data["text"]. Received {type(texts).__name__}.'
        )
    texts = as_python(texts)
    rows = texts if type(texts) is list else [texts] if isinstance(texts, str | bytes) else [*texts]
    if not set(map(type, rows)) <= {str, bytes}:  # Far quicker than asking each row.
        for row, text in enumerate(rows):
            if not isinstance(text, str | bytes):
                raise not_text(text, row)
    return rows


def word_lists(texts: Any) -> list[list[str | bytes]]:
    """Texts that are each a list of words."""
    is_batch = isinstance(texts, Iterable) and not isinstance(texts, str | bytes)
    rows: Any = list(as_python(texts)) if is_batch else [""]
    with suppress(TypeError):  # Joining is the quickest way to see that all are `str`.
        if set(map(type, rows)) <= {list} and all(map("".join, rows)):
            return rows
    rows = list(map(as_python, rows))
    if rows and all(isinstance(row, str | bytes) for row in rows):
        raise TypeError(
            'With is_split_into_words, each text is a list of words, as in [["Hi", "there"]]. '
            f"Received: {texts!r:.80}"
        )
    for row, words in enumerate(rows):
        if not isinstance(words, list | tuple):
            raise TypeError(f"Row {row} must be a list of words. Received: {words!r:.80}")
        for word in words:
            if not isinstance(word, str | bytes):
                raise not_text(word, row)
    return rows


def as_container(value: Any) -> Any:
    """As `as_python`, and also for mappings, tuples and pydantic's models."""
    if isinstance(value, Mapping | tuple):
        return dict(value) if isinstance(value, Mapping) else list(value)
    return value.model_dump() if hasattr(value, "model_dump") else as_python(value)


def as_json(value: Any) -> str:
    try:
        return _JSON.encode(value)
    except (TypeError, RecursionError) as error:
        raise ValueError(f"It holds more than JSON can. {error}") from None


def _for_json(unknown: Any) -> Any:
    if (container := as_container(unknown)) is unknown:
        raise TypeError(f"Received {type(unknown).__name__}: {unknown!r:.60}")
    return container


_JSON = json.JSONEncoder(ensure_ascii=False, default=_for_json)


def is_table(value: Any) -> bool:
    """As a DataFrame, over which a loop would give the columns or their names."""
    return hasattr(type(value), "columns")


def is_missing(value: object) -> bool:
    """As a table's empty cell is, in any library."""
    return value is None or (not isinstance(value, str) and repr(value) in ("nan", "<NA>", "NaT"))


def first_filled(values: Sequence[Any]) -> int:
    """Which of a record's `text_key`s to use. An empty text is better than a missing one."""
    ranks = [(is_missing(it), isinstance(it, str | bytes) and not it) for it in values]
    return ranks.index(min(ranks))


def not_text(value: object, row: object = None) -> TypeError:
    place = "" if row is None else f" in row {row}"
    remedy = '. Drop the missing rows, or fill them with "", as with dropna() or fillna("").'
    return TypeError(
        f"Expected text (str or bytes){place}. Received {type(value).__name__}: {value!r:.80}"
        + (remedy if is_missing(value) else "")
    )
