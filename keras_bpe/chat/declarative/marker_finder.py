"""Finds the markers in a chat template's own text, so that they can be placed by position."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, pairwise
from typing import Any

from keras_bpe.spec import steps
from keras_bpe.spec.description import AddedToken, Spec
from keras_bpe.spec.markers import is_blank
from keras_bpe.spec.plain import LeftmostLongest, normalize, searched_tokens


class MarkerFinder:
    """Finds the added tokens in a template's own text, as the tokenizer would."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        tokens = [token for token in spec.added_tokens if not is_blank(token.content)]
        passes = ({t.content: t for t in tokens if t.normalized == n} for n in (False, True))
        self._passes = [partial(_split, own, LeftmostLongest(own)) for own in passes]

    def split(self, text: str) -> list[str | AddedToken]:
        parts: list[str | AddedToken] = [text]
        for split in self._passes:
            parts = [p for old in parts for p in (split(old) if type(old) is str else [old])]
        return parts

    def check(self, text: str) -> None:
        """Refuses text in which placing markers by position would not give the tokenizer's ids."""
        searched = searched_tokens(self._spec, normalized=True)
        for part in self.split(text):
            if isinstance(part, AddedToken):
                if obstacle := self._obstacle(part):
                    raise ValueError(f"The marker {part.content!r} is not supported: {obstacle}.")
                continue
            normalized = normalize(part, self._spec.normalizers)
            for spelling, token in searched.items():
                if spelling in normalized and not is_blank(spelling):
                    raise ValueError(
                        f"The template's text {part!r:.80} becomes the marker {token.content!r} "
                        "only once it is normalized. Write the marker as the vocabulary does."
                    )

    def _obstacle(self, marker: AddedToken) -> str | None:
        strips = marker.lstrip or marker.rstrip
        if marker.single_word:
            return "with single_word, the text beside it decides whether it counts"
        if marker.content not in self._spec.literal_tokens:
            return "ordinary text has the same id"
        for step in self._spec.normalizers if marker.normalized else ():
            by_segment = isinstance(step, steps.Prepend | steps.Strip)
            if by_segment or (strips and isinstance(step, steps.Replace)):
                return f"it is looked for only after the normalizer {type(step).__name__}"
        for other in self._spec.added_tokens if strips else ():
            competes = marker.normalized or not other.normalized
            if competes and other.content != other.content.strip():
                return f"it swallows whitespace, which may be the token {other.content!r}"
        return None


def _split(tokens: Any, find: LeftmostLongest, text: str) -> Iterator[str | AddedToken]:
    cuts = [0, *chain.from_iterable(find(text)), len(text)]
    parts = enumerate(text[start:end] for start, end in pairwise(cuts))
    return (tokens[part] if at % 2 else part for at, part in parts if part)
