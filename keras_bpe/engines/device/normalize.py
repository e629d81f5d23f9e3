"""Stage 2a: the normalizers that need no more than a mask. The others are in `host.py`."""

from keras_bpe.engines.device import arrays
from keras_bpe.engines.device.characters import Characters
from keras_bpe.engines.device.text import Text
from keras_bpe.spec import steps
from keras_bpe.spec.characters import WHITESPACE, CharSet
from keras_bpe.spec.model import Model
from keras_bpe.spec.regex import literal_of


def runs_on_device(step: steps.Normalizer) -> bool:
    if isinstance(step, steps.Replace):
        return len(literal_of(step.pattern) or "") == len(step.content) == 1
    return isinstance(step, steps.Prepend | steps.Strip)


def normalize(text: Text, characters: Characters, step: steps.Normalizer, model: Model) -> Text:
    match step:
        case steps.Prepend(prefix) if prefix:
            return text.prefixed(text.plain, prefix, model)
        case steps.Replace(pattern, content):
            old = characters.of(CharSet.of(literal_of(pattern) or ""))
            return text.substituted(old, content, model)
        case steps.Strip(left, right):
            space = characters.of(WHITESPACE)
            for wanted, edge, way in ((left, characters.first, 1), (right, characters.last, -1)):
                if wanted:
                    text = text.without(arrays.spread(space & edge, space & ~edge, way))
    return text
