"""The Unicode forms, in time that does not grow with the square of a run of marks.

Libraries put combining marks in order by insertion. So engines decompose and sort a long run
themselves, which changes no result.
"""

import re
from functools import cache
from itertools import groupby

import numpy as np
import unicodedata2

from keras_bpe.spec.characters import decomposed_form, normalization_sets

LONG_RUN = 256


def normalize(form: str, text: str) -> str:
    if len(text) >= LONG_RUN:
        text = _long_runs(form).sub(lambda run: _in_order(form, run[0]), text)
    return unicodedata2.normalize(form, text)


@cache
def combining_classes() -> np.ndarray:
    """Each code point's class, by which marks are ordered. The last entry serves all beyond."""
    return np.fromiter(map(unicodedata2.combining, map(chr, range(0x1F000))), np.uint8)


def _in_order(form: str, run: str) -> str:
    parts = "".join(unicodedata2.normalize(decomposed_form(form), letter) for letter in run)
    groups = groupby(parts, lambda letter: unicodedata2.combining(letter) > 0)
    return "".join("".join(sorted(group, key=unicodedata2.combining)) for _, group in groups)


@cache
def _long_runs(form: str) -> re.Pattern[str]:
    # One range for all beyond 16 bits is far quicker to test than the many true ones.
    _, leaning = normalization_sets(form)
    narrow = "".join(map(chr, np.flatnonzero(leaning.contains(np.arange(0x10000)))))
    return re.compile(f"[{narrow}\U00010000-\U0010ffff]{{{LONG_RUN},}}")
