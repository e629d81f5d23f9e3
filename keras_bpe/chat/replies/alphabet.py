"""Spells ids as text in which each control token is one character that no text can hold."""

import re
import weakref
from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby

from keras_bpe.spec.streaming import Stream, StreamRules

# Lone surrogates. Decoding gives none, so a marker that the model spelled out stays text.
MARKER = re.compile("[\ud800-\udfff]")
_FIRST, _MOST = 0xD800, 0x800


class Alphabet:
    """Only the control tokens `ids` become markers. Any other is `foreign`, and is spelled out."""

    def __init__(self, rules: StreamRules, ids: Iterable[int]) -> None:
        # With a weak reference, since what is kept for a Spec must not keep that Spec alive.
        self._rules = rules = replace(rules, spec=weakref.proxy(rules.spec))
        self.markers = {id: chr(_FIRST + at) for at, id in enumerate(sorted(ids)[:_MOST])}
        self.foreign = set(rules.spec.control_ids.values()).difference(self.markers)
        self._tokens = {ord(marker): rules.spec.tokens[id] for id, marker in self.markers.items()}

    def spell(self, ids: Iterable[int]) -> str:
        pieces: list[str] = []
        for is_marker, run in groupby(ids, self.markers.__contains__):
            if is_marker:
                pieces += map(self.markers.__getitem__, run)
            else:
                stream = Stream(self._rules)
                pieces += *map(stream.push, run), stream.finish()  # Single ids are remembered.
        return "".join(pieces)

    def as_text(self, spelled: str) -> str:
        return spelled.translate(self._tokens)
