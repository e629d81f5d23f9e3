"""Refuses text that spells a marker of the chat template, under `allowed_special="auto"`.

Such text is the caller's own prompt, or somebody's attempt to forge a turn, and a tokenizer cannot
tell which. The check reads the ids that came out, so it is the same for every engine.
"""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

WAYS_ON = (
    'For a prompt that you wrote, pass allowed_special="all". For text from others, pass '
    'allowed_special="none". For a conversation, use encode_chat, or in a graph ChatEncoder.'
)


class SpelledMarker(ValueError):
    """Its arguments are the marker, the text's number in its batch, and what to call that text."""

    @classmethod
    def among(cls, ids: list[int], marker_ids: Mapping[str, int]) -> "SpelledMarker":
        """For the first marker among the ids of a single text."""
        markers = {id: marker for marker, id in marker_ids.items()}
        return cls(next(filter(None, map(markers.get, ids))), 0, "The text")

    def __str__(self) -> str:
        marker, number, subject = self.args
        where = subject.format(number)
        return f"{where} spells {marker!r}, a marker of the chat template. {WAYS_ON}"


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

    def check(self, ids: np.ndarray, row_splits: np.ndarray, is_second: bool = False) -> None:
        places = self.suspects(ids).nonzero()[0]
        if len(places) and len(places := places[np.isin(ids[places], self.ids)]):
            number = int(row_splits.searchsorted(places[0], "right")) - 1
            subject = "Text {} of text_pair" if is_second else "Text {}"
            raise SpelledMarker(self.markers[ids[places[0]]], number, subject)
