"""Stage 2b: the pre-tokenizers, which cut the segments into pieces."""

from collections.abc import Callable

from keras_bpe.engines.device import arrays
from keras_bpe.engines.device.arrays import Tensor
from keras_bpe.engines.device.characters import Characters, Rehearsal
from keras_bpe.engines.device.text import Text
from keras_bpe.spec import split_rules, steps
from keras_bpe.spec.characters import CharSet
from keras_bpe.spec.model import Model
from keras_bpe.spec.regex import compile_regex, escape

_LONGEST_COUNTED_RUN = 32


def sets_of(step: steps.PreTokenizer) -> list[CharSet]:
    """The sets of characters that a step tells apart. Refuses a step that needs a regex."""
    rehearsal = Rehearsal()
    if isinstance(step, steps.Split):
        _cuts(rehearsal, step)
    return rehearsal.sets


def pre_tokenize(
    text: Text, read: Callable[[Text], Characters], step: steps.PreTokenizer, model: Model
) -> Text:
    match step:
        case steps.Split():
            starts, removed = _cuts(read(text), step)
            return text.cut(starts) if removed is None else text.cut(starts).without(removed)
        case steps.PrefixSpace():
            return text.prefixed(text.points != ord(" "), " ", model)
        case steps.Metaspace(mark, scheme, splits):
            text = text.substituted(text.points == ord(" "), mark, model)
            lacking = text.points != ord(mark)
            if scheme == "first":
                lacking = lacking & (arrays.running_total(text.used) == 1)
            if scheme != "never":
                text = text.prefixed(lacking, mark, model)
            before_marks = steps.Split(escape(mark), "MergedWithNext")
            return pre_tokenize(text, read, before_marks, model) if splits else text


def _cuts(characters: split_rules.Characters, step: steps.Split) -> tuple[Tensor, Tensor | None]:
    """Returns where pieces start, and which characters are removed, if any can be."""
    if rule := split_rules.rule_for(step):
        return rule(characters), None
    run = compile_regex(step.pattern).run
    if not run or (run[1] or 0) > _LONGEST_COUNTED_RUN:
        raise ValueError(
            f"DeviceTokenizer cannot split by the pattern {step.pattern!r:.200} with the behavior "
            f"{step.behavior}. It supports the well-known patterns, and runs of one character "
            "class. Run this BytePairTokenizer in tf.data instead."
        )
    matches = split_rules.runs(characters, characters.of(run[0]), run[1])
    starts, hit = split_rules.apply_behavior(characters, matches, step)
    return starts, hit if step.behavior == "Removed" else None
