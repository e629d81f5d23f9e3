"""What happens to text before it is merged, as one flat list that every engine runs.

A stage works on each *segment* by itself: the text between added tokens and earlier cuts. There
are four kinds. It finds tokens, rewrites text, adds a prefix, or cuts (`steps.Split`).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import assert_never

from keras_bpe.spec import steps
from keras_bpe.spec.description import Spec
from keras_bpe.spec.plain import searched_tokens
from keras_bpe.spec.regex import escape


@dataclass(frozen=True)
class FindTokens:
    """Turns added tokens into placeholders: those that are `normalized`, or the others."""

    normalized: bool


@dataclass(frozen=True)
class Prefix:
    """Puts `text` before each segment.

    Attributes:
        unless: A segment that starts with one of these characters gets no prefix.
        rows_only: Only a segment that starts its row gets one.
    """

    text: str
    unless: str = ""
    rows_only: bool = False


Rewrite = steps.UnicodeForm | steps.TableStep | steps.Strip | steps.Replace
Stage = FindTokens | Rewrite | Prefix | steps.Split


def stages_of(spec: Spec) -> list[Stage]:
    """GPT-2 has two stages: `FindTokens`, and a `Split` by its pattern."""
    stages: list[Stage] = []
    if searched_tokens(spec, normalized=False):
        stages.append(FindTokens(normalized=False))
    stages += (stage for step in spec.normalizers for stage in lowered(step))
    if searched_tokens(spec, normalized=True):
        stages.append(FindTokens(normalized=True))
    stages += (stage for step in spec.pre_tokenizers for stage in lowered(step))
    pairs = zip([None, *stages], stages, strict=False)
    return [stage for before, stage in pairs if not _finds_nothing(stage, before)]


def _finds_nothing(stage: Stage, before: Stage | None) -> bool:
    """Gemma replaces every space, and then splits at spaces."""
    match before, stage:
        case steps.Replace(" ", content), steps.Split(pattern=" ", invert=False):
            return " " not in content
    return False


def lowered(step: steps.Normalizer | steps.PreTokenizer) -> Iterator[Stage]:
    match step:
        case _ if isinstance(step, Rewrite | steps.Split):
            yield step
        case steps.Prepend(text):
            if text:
                yield Prefix(text)
        case steps.PrefixSpace():
            yield Prefix(" ", unless=" ")
        case steps.Metaspace(mark, scheme, splits):
            if scheme != "never":  # A leading space is about to become the mark.
                yield Prefix(mark, unless=mark + " ", rows_only=scheme == "first")
            yield steps.Replace(" ", mark)
            if splits:
                yield steps.Split(escape(mark), "MergedWithNext")
        case _:
            assert_never(step)
