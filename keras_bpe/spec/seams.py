"""Where a long document can be divided, so that its parts give the same ids as the whole.

A *seam* lies between a letter and a separator, as in `one| two|, three|.` Each stage rules out the
letters and separators for which it would see the two sides otherwise once they are apart. What is
left is a seam if the split always cuts there, or if no merge reaches across.
"""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple, assert_never

import numpy as np

from keras_bpe.spec import steps, unicode_forms
from keras_bpe.spec.characters import WHITESPACE, CharSet, category
from keras_bpe.spec.description import AddedToken, Spec
from keras_bpe.spec.graphemes import joining_characters
from keras_bpe.spec.model import Model
from keras_bpe.spec.plain import searched_tokens
from keras_bpe.spec.regex import compile_regex, literal_of
from keras_bpe.spec.rewrite_tables import RewriteTable, table_of
from keras_bpe.spec.split_rules import cutting_family
from keras_bpe.spec.stages import FindTokens, Prefix, stages_of

# No well-known pattern lets a word go on with one of these.
_SEPARATORS = ' \n.,)"\u3001\u3002\uff0c'


class Seams(NamedTuple):
    """The characters on the two sides of a seam.

    Attributes:
        separators: For each, the character that the stages so far have made of it.
    """

    letters: CharSet
    separators: Mapping[str, str]

    def without(self, characters: CharSet) -> "Seams":
        separators = {old: new for old, new in self.separators.items() if new not in characters}
        return Seams(self.letters & ~characters, separators)


_NONE = Seams(CharSet(), {})


def seams_of(spec: Spec) -> Seams:
    seams, stages = Seams(category("L"), {it: it for it in _SEPARATORS}), stages_of(spec)
    kinds = [type(stage) for stage in stages]
    if steps.Split in kinds and Prefix in kinds[kinds.index(steps.Split) :]:
        return _NONE  # The kernel gives no prefix to a later part, but here each piece needs one.
    for stage in stages:
        match stage:
            case FindTokens(normalized):
                seams = _between_tokens(seams, searched_tokens(spec, normalized))
            case steps.UnicodeForm(form):
                seams = seams.without(CharSet.union(unicode_forms.form_sets(form)))
            case _ if isinstance(stage, steps.TableStep):
                seams = _between_keys(seams, table_of(stage))
            case steps.Strip():
                seams = seams.without(WHITESPACE)
            case Prefix():
                pass
            case steps.ByteSplit():
                return _NONE
            case steps.Split() if cutting_family(stage):
                return seams
            case steps.Replace(pattern, "\u2581") if literal_of(pattern) == " ":
                marked = {old: new.replace(" ", "\u2581") for old, new in seams.separators.items()}
                seams = Seams(seams.letters, marked)
            case steps.Replace(pattern) | steps.Split(pattern):
                # To a pattern, a character that it never mentions is like the end of the text.
                seams = seams.without(CharSet.union(compile_regex(pattern).automaton.sets))
            case _:
                assert_never(stage)
    return _between_merges(seams, spec.model)


def _between_tokens(seams: Seams, tokens: Mapping[str, AddedToken]) -> Seams:
    """No token may span a seam, end at one, or look back across one."""
    separators = set(seams.separators.values())
    ruled_out = set()
    for text, token in tokens.items():
        if not separators.isdisjoint(text):
            ruled_out |= {b for a, b in pairwise(text) if b in separators and a in seams.letters}
        if token.single_word:
            ruled_out |= separators & {text[0]}
        ruled_out |= {text[-1]} - separators
    return seams.without(CharSet.of("".join(ruled_out)))


def _between_keys(seams: Seams, table: RewriteTable) -> Seams:
    """No key may hold the separator, or end with the letter."""
    letters = seams.without(table.last_in_keys).letters
    seams = Seams(letters, seams.without(table.in_keys).separators)
    return seams.without(joining_characters()) if table.by_graphemes else seams


def _between_merges(seams: Seams, model: Model) -> Seams:
    drops_characters = model.unknown_id is None and None in model.fallback_ids
    if model.byte_level or model.ignore_merges or model.affixes.used or drops_characters:
        return _NONE
    points, row_splits = model.spellings
    left_ends = points[row_splits[model.merges.left + 1] - 1]
    right_starts = points[row_splits[model.merges.right]]
    joining = np.unique(right_starts[seams.letters.contains(left_ends)])
    # A separator without a token could fuse with an unknown letter.
    unknown = [new for new in seams.separators.values() if new not in model.ids]
    ruled_out = CharSet.of("".join([*map(chr, joining), *unknown]))
    return Seams(seams.letters, seams.without(ruled_out).separators)
