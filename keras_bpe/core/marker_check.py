"""Refuses text that spells a marker of the chat template, under `allowed_special="auto"`.

Such text is the caller's own prompt, or somebody's attempt to forge a turn, and a tokenizer cannot
tell which. The check reads the ids that came out, so it is the same for every engine.
"""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from keras_bpe.engines.interface import Tokens

WAYS_ON = (
    'For a prompt that you wrote, pass allowed_special="all". For text from others, pass '
    'allowed_special="none". For a conversation, use encode_chat, or in a graph ChatEncoder. '
    "On the command line, the option is --allowed-special."
)


class MarkerCheck:
    """The check for one model's markers.

    Attributes:
        ids: Those of the markers, ascending.
        problems: For each of `ids`, what an error says of a text that gave it.
    """

    def __init__(self, marker_ids: Mapping[str, int], vocabulary_size: int) -> None:
        self._problems = {
            id: f"spells {marker!r}, a marker of the chat template. {WAYS_ON}"
            for marker, id in sorted(marker_ids.items(), key=lambda entry: entry[1])
        }
        self._id_set = frozenset(self._problems)
        self.ids, self.problems = np.array([*self._problems], np.int32), [*self._problems.values()]
        gaps = pairwise([-1, *self._problems, vocabulary_size])
        self._widest_gap = max(gaps, key=lambda gap: gap[1] - gap[0])

    def suspects(self, ids: Any) -> Any:
        """A quick mask of the ids that may be markers, for an array or a tensor.

        Markers lie at the ends of a vocabulary. With 2, 105, 106 and 255999 among Gemma's 262,144
        ids, all that lie between the last two are cleared by two comparisons.
        """
        below, above = self._widest_gap
        return (ids <= below) | (ids >= above)

    def check_one(self, ids: list[int]) -> None:
        if not self._id_set.isdisjoint(ids):
            raise ValueError(f"The text {next(filter(None, map(self._problems.get, ids)))}")

    def check(self, tokens: Tokens) -> None:
        places = self.suspects(tokens.ids).nonzero()[0]
        if len(places) and len(places := places[np.isin(tokens.ids[places], self.ids)]):
            number = tokens.row_splits.searchsorted(places[0], "right") - 1
            raise ValueError(f"Text {number} {self._problems[tokens.ids[places[0]]]}")
