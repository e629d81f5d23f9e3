"""The stage that cuts the segments further."""

from collections.abc import Callable
from dataclasses import replace

from keras_bpe.engines.device.characters import Characters, Collector
from keras_bpe.engines.device.text import Text
from keras_bpe.spec import steps
from keras_bpe.spec.split_rules import cutting_family, rule_for

_LONGEST_COUNTED_RUN = 32


def split(text: Text, read: Callable[[Text], Characters], step: steps.Split) -> Text:
    def by_rule(text: Text) -> Text:
        starts, removed = rule_for(step, _LONGEST_COUNTED_RUN)(read(text))
        return text.cut(starts) if removed is None else text.cut(starts).without(removed)

    # A well-known rule is many cheap masks. An automaton has loops, which ONNX loses in a branch.
    cut = text.only_if(text.plain, by_rule) if cutting_family(step) else by_rule(text)
    return replace(cut, spare=0)  # Segments may now touch.


def note_needs(step: steps.Split, collector: Collector) -> None:
    if isinstance(step, steps.ByteSplit):
        raise ValueError(
            "DeviceTokenizer does not support a split after ByteLevel, which may cut a character "
            "in two. Run this BytePairTokenizer in tf.data instead."
        )
    rule_for(step, _LONGEST_COUNTED_RUN)(collector)
