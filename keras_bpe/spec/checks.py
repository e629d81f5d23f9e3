"""Checks the plain values that users pass, with errors that name the argument."""

import re
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any


def integer(name: str, value: Any, least: int, most: int | None = None, why: str = "") -> int:
    """Returns `value` as an `int`. `why` is a further sentence for the error."""
    is_integer = isinstance(value, Integral) and not isinstance(value, bool)
    if is_integer and least <= value and (most is None or value <= most):
        return int(value)
    bounds = f"of at least {least:,}" if most is None else f"from {least:,} to {most:,}"
    message = f"{name} is an integer {bounds}. {why}".strip() + f" Received: {value!r:.60}"
    raise (ValueError if is_integer else TypeError)(message)


def flag(name: str, value: Any) -> bool:
    if value not in (True, False):
        raise TypeError(f"{name} is True or False. Received: {value!r:.60}")
    return bool(value)


def one_of(name: str, value: Any, choices: tuple[str, ...]) -> Any:
    if not isinstance(value, str) or value not in choices:
        *others, last = (f'"{choice}"' for choice in choices)
        raise ValueError(f"{name} is {', '.join(others)} or {last}. Received: {value!r:.60}")
    return value


def known_options(given: Iterable[str], known: Iterable[str]) -> None:
    if unknown := [name for name in given if name not in known]:
        raise TypeError(f"There is no option {unknown[0]!r}. There are: {', '.join(known)}.")


def token_list(name: str, tokens: Iterable[str]) -> list[str]:
    if isinstance(tokens, str):
        raise TypeError(f"{name} is a collection of strings, such as [{tokens!r}].")
    if isinstance(tokens, Mapping):
        raise TypeError(
            f"{name} is a collection of strings, not a dict. To give a token a role, call "
            'with_special_tokens(["<pad>"], pad_token="<pad>").'
        )
    if hasattr(tokens, "get_shape"):
        raise TypeError(
            f"{name} is a collection of strings, not a tensor. On a dataset with labels, map "
            "lambda text, label: (tokenizer(text), label)."
        )
    if not isinstance(tokens, Iterable):
        raise TypeError(f"{name} is a collection of strings. Received: {tokens!r}")
    listed = list(tokens)
    for token in listed:
        if not isinstance(token, str):
            raise TypeError(f"{name} is a collection of strings. It holds {token!r}.")
    # A set's order differs from run to run, and the order can decide ids.
    return sorted(listed) if isinstance(tokens, set | frozenset) else listed


def as_python(value: Any) -> Any:
    """Turns the arrays and scalars of NumPy, pandas, Arrow and the frameworks into Python's own."""
    if isinstance(value, memoryview):
        return value
    for method in ("tolist", "to_pylist", "to_list", "as_py"):
        if hasattr(value, method):
            return getattr(value, method)()
    return as_python(value.numpy()) if hasattr(value, "numpy") else value


def id_list(ids: Any) -> list[int]:
    """A new list of one row of ids, or of one id, from any library."""
    row = as_python(ids)
    row = list(row) if isinstance(row, Iterable) and not isinstance(row, str | bytes) else [row]
    if set(map(type, row)) - {int} and set(map(type, row := list(map(as_python, row)))) - {int}:
        raise TypeError(f"Expected one id, or one row of integers. Received: {ids!r:.80}")
    return row


def single_tokens(tokens: Iterable[str]) -> None:
    """Refuses new tokens that look like the lines of a file as they were read, or like a list."""
    for token in tokens:
        if "\ufeff" in token or (token.strip() and {"\n", "\r"} & set(token)):
            raise ValueError(
                f"The token {token!r:.60} holds a line break or a byte order mark. If it comes "
                'from a file, read that with read_text("utf-8-sig").splitlines().'
            )
        if re.search(r">\s*[, ]\s*<|\]\s*[, ]\s*\[", token):
            raise ValueError(f"{token!r:.60} looks like several tokens. Give each by itself.")
