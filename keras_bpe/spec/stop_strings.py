"""Ends a streamed text before its first stop string, however the text is divided into pieces."""

import re
from collections.abc import Iterable

from keras_bpe.spec import checks

MOST_STOPS, LONGEST_STOP = 64, 256


class StopStrings:
    """Text is withheld from the first place where a stop starts, or could once more text comes.

    With the stops `abc` and `b`, the text `xab` gives `x`. It has stopped, but whether at `a` or
    at `b` depends on what follows.

    Attributes:
        window: How many bytes of what is withheld can matter.
    """

    def __init__(self, stops: list[str]) -> None:
        self.strings = stops
        self.window = 2 * max(len(stop.encode()) for stop in stops)
        whole, begun = self.patterns(end=r"\Z")
        self._whole, self._begun = re.compile(whole.encode()), re.compile(begun.encode())

    @classmethod
    def of(cls, stop: str | Iterable[str] | None) -> "StopStrings | None":
        stops = [stop] if isinstance(stop, str) else checks.token_list("stop", stop or ())
        if len(stops) > MOST_STOPS or not all(0 < len(one) <= LONGEST_STOP for one in stops):
            raise ValueError(
                f"stop has up to {MOST_STOPS} strings, of 1 to {LONGEST_STOP} characters each. "
                f"Received: {stop!r:.80}"
            )
        return cls(stops) if stops else None

    def patterns(self, end: str) -> tuple[str, str]:
        """Regexes for a whole stop, and for one that is whole or that the text's `end` cuts off."""
        escaped = [list(map(_escaped, stop)) for stop in self.strings]
        begun = (first + "".join(f"(?:{c}|{end})" for c in rest) for first, *rest in escaped)
        return "|".join(map("".join, escaped)), "|".join(begun)

    def occur_in(self, text: bytes) -> bool:
        return bool(self._whole.search(text))

    def cut(self, text: bytes, is_last: bool) -> tuple[bytes, bytes]:
        """What can be given out, and what is withheld."""
        found = (self._whole if is_last else self._begun).search(text)
        start = found.start() if found else len(text)
        return text[:start], text[start : start + self.window]


def _escaped(character: str) -> str:
    """So that Python's regexes and TensorFlow's read it alike."""
    return rf"\x{ord(character):02x}" if character.isascii() else character
