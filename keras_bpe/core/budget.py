"""Cuts text to a number of tokens. `engines/graph/budget.py` does the same within a graph."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from types import SimpleNamespace
from typing import Any

import numpy as np

from keras_bpe.engines.interface import Engine, SingleCalls, Texts
from keras_bpe.spec import checks
from keras_bpe.spec.budget import cut_at
from keras_bpe.spec.checks import as_python

_INTEGERS = SimpleNamespace(minimum=min, maximum=max)  # NumPy's take a microsecond a call.


def rooms(max_tokens: Any, count: int, added: int) -> list[int]:
    """The tokens that each of `count` texts may have, beside the `added` ones around it."""
    budgets = as_python(max_tokens)
    is_one = isinstance(budgets, str) or not isinstance(budgets, Iterable)
    budgets = [budgets] * count if is_one else list(budgets)
    if len(budgets) != count:
        raise ValueError("max_tokens is one integer, or has the shape of the texts.")
    why = "That is for the tokens that go around each text." if added else ""
    return [checks.integer("max_tokens", budget, added, why=why) - added for budget in budgets]


def truncate(engine: Engine, texts: Texts, rooms: list[int], allowed: np.ndarray) -> list[Any]:
    """Cuts each text before its first token too many.

    What is left can encode to more tokens than it had within the whole, so it is encoded again,
    and cut again if need be.
    """
    texts, unchecked = list(texts), list(range(len(texts)))
    while unchecked:
        _, row_splits, starts, ends = engine.encode(
            [texts[index] for index in unchecked], allowed, spans="characters"
        )
        assert starts is not None and ends is not None
        too_long = []
        for index, (first, end) in zip(unchecked, pairwise(row_splits.tolist()), strict=True):
            if end - first > rooms[index]:
                spans = starts.data[first:end], ends.data[first:end]
                texts[index] = _cut(texts[index], rooms[index], *spans)
                too_long.append(index)
        unchecked = too_long
    return texts


def truncate_short(calls: SingleCalls, text: Any, room: int) -> Any:
    """The same for one line, without arrays. It gives `None` for a long text."""
    while spans := calls.spans(text):
        if len(spans[0]) <= room or calls.count(text := _cut(text, room, *spans)) <= room:
            return text
    return None


def _cut(text: Any, room: int, starts: Sequence[int], ends: Sequence[int]) -> Any:
    kept_end, surplus = ends[room - 1] if room else 0, len(ends) - room
    return _shortened(text, cut_at(kept_end, starts[room], ends[-1], surplus, _INTEGERS))


def _shortened(text: Any, characters: int) -> Any:
    """The start of a text. It loses at least one character, so that the loop ends."""
    if isinstance(text, str):
        return text[: min(characters, len(text) - 1)]
    shortened = _shortened(text.decode(errors="surrogateescape"), characters)
    return shortened.encode(errors="surrogateescape")
