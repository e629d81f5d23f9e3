"""The stage that cuts the plain segments further."""

from dataclasses import replace

from keras_bpe.engines.graph.characters import LONGEST_COUNTED_RUN, Characters
from keras_bpe.engines.graph.text import Text
from keras_bpe.spec import steps
from keras_bpe.spec.split_rules import rule_for
from keras_bpe.tensors import arrays


def split(text: Text, step: steps.Split) -> Text:
    characters = Characters(text, by_bytes=isinstance(step, steps.ByteSplit))
    cuts = rule_for(step, LONGEST_COUNTED_RUN)(characters)
    starts = characters.first | (cuts.starts & ~characters.reserved)
    text = replace(text, starts=arrays.keep(starts, characters.offsets)[0])
    if cuts.removed is None:
        return text
    (is_removed,) = arrays.keep(starts, cuts.removed & ~characters.reserved)
    starts, ends = arrays.keep(is_removed, text.starts, text.ends)
    return text.rewrite(starts, ends, "")
