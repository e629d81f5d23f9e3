"""Takes text as users hold it, and says what is wrong with what is not text."""

from collections.abc import Iterable, Mapping
from typing import Any


def as_bytes(text: object, row: object = None) -> bytes:
    if isinstance(text, bytes | bytearray | memoryview):
        return bytes(text)
    if not isinstance(text, str):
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


def as_python(value: Any) -> Any:
    """Turns the arrays and scalars of NumPy, pandas, Arrow and the frameworks into Python's own."""
    if isinstance(value, memoryview):
        return value
    for method in ("tolist", "to_pylist", "to_list", "as_py"):
        if hasattr(value, method):
            return getattr(value, method)()
    return as_python(value.numpy()) if hasattr(value, "numpy") else value


def is_table(value: Any) -> bool:
    """As a DataFrame, over which a loop would give the columns or their names."""
    return hasattr(type(value), "columns")


def not_text(value: object, row: object = None) -> TypeError:
    place = "" if row is None else f" in row {row}"
    is_missing = value is None or repr(value) in ("nan", "<NA>", "NaT")
    remedy = '. Drop the missing rows, or fill them with "", as with dropna() or fillna("").'
    return TypeError(
        f"Expected text (str or bytes){place}. Received {type(value).__name__}: {value!r:.80}"
        + (remedy if is_missing else "")
    )
