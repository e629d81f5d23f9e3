"""Refuses text that spells a marker of the chat template, under `allowed_special="auto"`.

Such text is the caller's own prompt, or somebody's attempt to forge a turn, and a tokenizer cannot
tell which. The check reads the ids that came out, so it is the same for every engine.
"""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from keras_bpe.documents.text import as_bytes
from keras_bpe.engines.interface import Texts
from keras_bpe.spec.ragged import Ragged

WAYS_ON = (
    'For a prompt that you wrote, pass allowed_special="all". For text from others, pass '
    'allowed_special="none". For a conversation, use encode_chat, or in a graph ChatEncoder.'
)
SHOWN_BYTES = 40  # On each side of the marker.


class SpelledMarker(ValueError):
    """Its arguments: the marker, the text's number, what to call that text, and the words there."""

    def __str__(self) -> str:
        marker, number, subject, excerpt = self.args
        where = subject.format(number)
        return (
            f"{where} spells {marker!r}, a marker of the chat template, in {excerpt!r}. {WAYS_ON}"
        )


class MarkerCheck:
    """The check for one model's markers.

    Attributes:
        markers: By id, ascending.
    """

    def __init__(self, marker_ids: Mapping[str, int], vocabulary_size: int) -> None:
        self.markers = dict(sorted((id, marker) for marker, id in marker_ids.items()))
        self.ids = np.array([*self.markers], np.int32)
        gaps = pairwise([-1, *self.markers, vocabulary_size])
        self._widest_gap = max(gaps, key=lambda gap: gap[1] - gap[0])

    def suspects(self, ids: Any) -> Any:
        """A quick mask of the ids that may be markers, for an array or a tensor.

        Markers lie at the ends of a vocabulary. With 2, 105, 106 and 255999 among Gemma's 262,144
        ids, all that lie between the last two are cleared by two comparisons.
        """
        below, above = self._widest_gap
        return (ids <= below) | (ids >= above)

    def check(
        self, texts: Texts, ids: Ragged, word_splits: np.ndarray | None, is_second: bool
    ) -> None:
        """`ids` has a row for each of `texts`. With `word_splits`, those are words."""
        places = self.suspects(ids.values).nonzero()[0]
        if len(places) and len(places := places[np.isin(ids.values[places], self.ids)]):
            at = _row_of(places[0], ids.row_splits)
            number = at if word_splits is None else _row_of(at, word_splits)
            subject = "Text {} of text_pair" if is_second else "Text {}"
            raise self.error(texts[at], [ids.values[places[0]]], number, subject)

    def error(
        self, text: str | bytes, ids: list[int], number: int = 0, subject: str = "The text"
    ) -> SpelledMarker:
        """For the first marker among the ids of one text."""
        marker, data = next(filter(None, map(self.markers.get, ids))), as_bytes(text)
        at = len(data.partition(marker.encode())[0])
        excerpt = data[max(at - SHOWN_BYTES, 0) : at + len(marker.encode()) + SHOWN_BYTES]
        return SpelledMarker(marker, number, subject, excerpt.decode(errors="ignore"))


def _row_of(place: int, row_splits: np.ndarray) -> int:
    return int(row_splits.searchsorted(place, "right")) - 1
