"""Spells ids as text in which each control token is one character that no text can hold."""

import re
import weakref
from collections.abc import Container, Iterable
from dataclasses import replace

from keras_bpe.spec.streaming import Stream, StreamRules

# Lone surrogates. Decoding gives none, so a marker that the model spelled out stays text.
MARKER = re.compile("[\ud800-\udfff]")
NO_MARKER = "\udfff"  # No token gets this one.


class Alphabet:
    """Only the control tokens `ids` become markers. Any other is spelled out."""

    def __init__(self, rules: StreamRules, ids: Iterable[int]) -> None:
        # With a weak reference, since what is kept for a Spec must not keep that Spec alive.
        self.rules = rules = replace(rules, spec=weakref.proxy(rules.spec))
        self.markers = dict(zip(sorted(ids), map(chr, range(0xD800, 0xDFFF)), strict=False))
        self._tokens = {marker: rules.spec.tokens[id] for id, marker in self.markers.items()}

    def spell(self, ids: Iterable[int], going_on: Stream | None = None) -> str:
        """The stream `going_on` keeps an unfinished character for the next call."""
        stream, markers = going_on or Stream(self.rules), self.markers
        pieces = [stream.finish() + markers[id] if id in markers else stream.push(id) for id in ids]
        return "".join(pieces) + ("" if going_on else stream.finish())

    def as_text(self, spelled: str, but: Container[str] = ()) -> str:
        return MARKER.sub(lambda one: one[0] if one[0] in but else self._tokens[one[0]], spelled)
