"""The stages of a Spec as the kernel runs them."""

import string
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, assert_never

import numpy as np

from keras_bpe.engines.native.program import can_share_a_program
from keras_bpe.spec import masks, steps
from keras_bpe.spec.characters import CharSet
from keras_bpe.spec.description import Spec
from keras_bpe.spec.masks import Characters, Cuts
from keras_bpe.spec.model import Model
from keras_bpe.spec.regex import literal_of
from keras_bpe.spec.rewrite_tables import RewriteTable, table_of
from keras_bpe.spec.split_rules import Rule, rule_for
from keras_bpe.spec.stages import FindTokens, Prefix, Stage, stages_of

_LONGEST_COUNTED_RUN = 63  # A mask is shifted by less than a word.


@dataclass(frozen=True)
class Replace:
    old: str
    content: str


@dataclass(frozen=True)
class ByRule:
    """Puts `content` in place of the pieces that a rule removes. It may keep the rule's `cuts`."""

    rule: Rule
    content: str = ""
    cuts: bool = False
    by_bytes: bool = False


Rewrite = FindTokens | Prefix | Replace | ByRule | RewriteTable | steps.UnicodeForm


class Plan(NamedTuple):
    """The text is rewritten, and then cut by each rule in turn, which needs no further copy.

    Attributes:
        by_bytes: Whether the rules are those of `ByteSplit`s.
        space_mark: If not empty, what the spaces that are left in the pieces stand for.
    """

    rewrites: list[Rewrite]
    rules: list[Rule]
    by_bytes: bool = False
    space_mark: str = ""


def exact_plan(spec: Spec) -> Plan:
    rewrites = list(map(_rewrite, stages_of(spec)))
    rules: list[Rule] = []
    by_bytes = any(isinstance(step, steps.ByteSplit) for step in spec.pre_tokenizers)
    while rewrites and isinstance(last := rewrites[-1], ByRule) and last.cuts:
        if last.by_bytes != by_bytes or not can_share_a_program([last.rule, *rules]):
            break
        rules.insert(0, last.rule)
        rewrites.pop()
    return Plan(rewrites, rules, by_bytes)


def with_shortcuts(plan: Plan, model: Model) -> Plan:
    """A plan that gives the same ids sooner, from other pieces than the model's own."""
    # Text is quicker to read while its spaces are ASCII, and few pieces ever need the mark.
    match plan.rewrites[-1:]:
        case [Replace(" ", mark)] if len(mark) == 1 and not (
            model.byte_level or model.affixes.used
        ):
            if can_share_a_program(rules := plan.rules + _word_rules(model, mark)):
                return Plan(plan.rewrites[:-1], rules, space_mark=mark)
    return plan


def _rewrite(stage: Stage) -> Rewrite:
    match stage:
        case FindTokens() | Prefix() | steps.UnicodeForm():
            return stage
        case _ if isinstance(stage, steps.TableStep):
            return table_of(stage)
        case steps.Replace(pattern, content):
            if old := literal_of(pattern):
                return Replace(old, content)
            return ByRule(rule_for(steps.Split(pattern, "Removed"), _LONGEST_COUNTED_RUN), content)
        case steps.Strip():
            return ByRule(partial(_strip, stage))
        case steps.Split():
            by_bytes = isinstance(stage, steps.ByteSplit)
            return ByRule(rule_for(stage, _LONGEST_COUNTED_RUN), cuts=True, by_bytes=by_bytes)
        case _:
            assert_never(stage)


def _strip(step: steps.Strip, text: Characters) -> Cuts:
    outer = masks.outer_whitespace(text, step)
    return Cuts(outer ^ text.previous(outer), removed=outer)


def _word_rules(model: Model, mark: str) -> list[Rule]:
    """Cuts where no merge reaches across, since text that nothing splits would never recur."""
    drops_characters = model.unknown_id is None and None in model.fallback_ids
    if model.ignore_merges or drops_characters:
        return []
    points, row_splits = model.spellings
    left_ends = points[row_splits[model.merges.left + 1] - 1]
    right_starts = points[row_splits[model.merges.right]]

    def before(characters: str, text: Characters) -> Cuts:
        # Unknown characters may fuse with their neighbours.
        known = CharSet.of("".join(c for c in characters if model.byte_fallback or c in model.ids))
        joining = CharSet.of("".join(map(chr, np.unique(left_ends[known.contains(right_starts)]))))
        return Cuts(text.of(known) & ~text.previous(text.of(joining)))

    kinds = mark, string.ascii_letters, string.digits, string.punctuation, "\t\n\r"
    return [partial(before, characters) for characters in kinds]
