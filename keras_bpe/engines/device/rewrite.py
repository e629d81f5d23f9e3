"""The stages that rewrite text one character at a time. The others are in `host.py`."""

from collections.abc import Sequence
from typing import assert_never

import numpy as np

from keras_bpe.engines.device import arrays
from keras_bpe.engines.device.characters import Characters
from keras_bpe.engines.device.lookups import PointTable
from keras_bpe.engines.device.text import Text
from keras_bpe.spec import masks, steps
from keras_bpe.spec.characters import CODE_POINTS, CharSet, lowercase_map
from keras_bpe.spec.model import Model
from keras_bpe.spec.regex import compile_regex
from keras_bpe.spec.stages import Prefix, Rewrite, Stage


def runs_on_device(step: steps.Normalizer) -> bool:
    if isinstance(step, steps.Replace):
        return len(step.content) == 1 and bool(replaced_by(step))
    return isinstance(step, steps.Prepend | steps.Strip | steps.Lowercase)


def replaced_by(stage: Stage) -> list[CharSet]:
    """The set whose characters a stage replaces one by one, if it does."""
    run = compile_regex(stage.pattern).run if isinstance(stage, steps.Replace) else None
    return [run[0]] if run and run[1] == 1 else []


def lowercase_table(stages: Sequence[Stage]) -> PointTable:
    """What to add to each code point to lower it. All zeros, which is small, if no stage does."""
    differences = np.zeros(CODE_POINTS, np.int32)
    if steps.Lowercase() in stages:
        for point, lower in lowercase_map().items():
            differences[point] = ord(lower[0]) - point
    return PointTable.of(differences)


def rewrite(
    text: Text, characters: Characters, stage: Rewrite | Prefix, model: Model, lowercase: PointTable
) -> Text:
    match stage:
        case Prefix(prefix, unless, rows_only):
            wanted = ~characters.of(CharSet.of(unless))
            if rows_only:
                wanted = wanted & (arrays.running_total(text.used) == 1)
            return text.prefixed(wanted, prefix, model)
        case steps.Replace(_, content):
            return text.substituted(characters.of(*replaced_by(stage)), content, model)
        case steps.Strip():
            return text.without(masks.outer_whitespace(characters, stage))
        case steps.Lowercase():
            return text.lowered(lowercase)
        case (
            steps.UnicodeForm()
            | steps.SpacesAroundHan()
            | steps.CharacterMap()
            | steps.Precompiled()
        ):
            raise AssertionError(f"{stage} is one of the host's steps.")
        case _:
            assert_never(stage)
