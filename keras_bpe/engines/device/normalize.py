"""Stage 2a: the normalizers that need no more than a mask. The others are in `host.py`."""

from keras_bpe.engines.device import arrays
from keras_bpe.engines.device.characters import Characters
from keras_bpe.engines.device.text import Text
from keras_bpe.spec import steps
from keras_bpe.spec.characters import WHITESPACE, CharSet
from keras_bpe.spec.model import Model
from keras_bpe.spec.regex import compile_regex


def runs_on_device(step: steps.Normalizer) -> bool:
    if isinstance(step, steps.Replace):
        return len(step.content) == 1 and bool(replaced_by(step))
    return isinstance(step, steps.Prepend | steps.Strip)


def replaced_by(step: steps.Normalizer) -> list[CharSet]:
    """The set whose characters a step replaces one by one, if it does."""
    run = compile_regex(step.pattern).run if isinstance(step, steps.Replace) else None
    return [run[0]] if run and run[1] == 1 else []


def normalize(text: Text, characters: Characters, step: steps.Normalizer, model: Model) -> Text:
    match step:
        case steps.Prepend(prefix) if prefix:
            return text.prefixed(text.plain, prefix, model)
        case steps.Replace(_, content):
            return text.substituted(characters.of(*replaced_by(step)), content, model)
        case steps.Strip(left, right):
            space = characters.of(WHITESPACE)
            for wanted, edge, way in ((left, characters.first, 1), (right, characters.last, -1)):
                if wanted:
                    text = text.without(arrays.spread(space & edge, space & ~edge, way))
    return text
