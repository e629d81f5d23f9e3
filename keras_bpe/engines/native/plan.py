"""What the kernel does to text for a Spec, in order. Whatever it cannot do is refused here."""

import string
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from keras_bpe.engines.native.program import Mask, Rule
from keras_bpe.spec import split_rules, steps
from keras_bpe.spec.characters import CharSet
from keras_bpe.spec.description import Spec
from keras_bpe.spec.model import Model
from keras_bpe.spec.regex import compile_regex, escape, literal_of
from keras_bpe.spec.split_rules import Characters

_LONGEST_COUNTED_RUN = 63  # A mask is shifted by less than a word.


@dataclass(frozen=True)
class FindTokens:
    normalized: bool


@dataclass(frozen=True)
class Prefix:
    text: str
    unless: tuple[str, ...] = ()
    rows_only: bool = False


@dataclass(frozen=True)
class Replace:
    old: str
    content: str


Rewrite = FindTokens | Prefix | Replace | steps.UnicodeForm


class Plan(NamedTuple):
    """The text is rewritten, and then cut by each rule in turn.

    Attributes:
        space_mark: If not empty, what the spaces that are left in the pieces stand for.
    """

    rewrites: list[Rewrite]
    rules: list[Rule]
    space_mark: str


def plan(spec: Spec) -> Plan:
    """Raises a `ValueError` that names the step which the kernel lacks, if there is one."""
    passes = {token.normalized for token in spec.added_tokens}
    rewrites: list[Rewrite] = [FindTokens(normalized=False)] * (False in passes)
    rewrites += map(_normalizer, spec.normalizers)
    rewrites += [FindTokens(normalized=True)] * (True in passes)
    rules: list[Rule] = []
    for step in spec.pre_tokenizers:
        match step:
            case steps.Split():
                rules.append(_rule(step))
            case _ if rules:
                raise _lacking(f"{type(step).__name__} after a split")
            case steps.PrefixSpace():
                rewrites.append(Prefix(" ", unless=(" ",)))
            case steps.Metaspace(mark, scheme, splits):
                if scheme != "never":
                    rewrites.append(Prefix(mark, (mark, " "), rows_only=scheme == "first"))
                rewrites.append(Replace(" ", mark))
                if splits:
                    rules.append(_rule(steps.Split(escape(mark), "MergedWithNext")))

    # Text is quicker to read while its spaces are ASCII, and few pieces ever need the mark.
    match rewrites[-1:]:
        case [Replace(" ", mark)] if len(mark) == 1 and not spec.model.byte_level:
            return Plan(rewrites[:-1], rules + _word_rules(spec.model, mark), mark)
    return Plan(rewrites, rules, "")


def _normalizer(step: steps.Normalizer) -> Rewrite:
    match step:
        case steps.UnicodeForm():
            return step
        case steps.Prepend(text):
            return Prefix(text)
        case steps.Replace(pattern, content) if old := literal_of(pattern):
            return Replace(old, content)
        case steps.Replace(pattern):
            raise _lacking(f"Replace of the regex {pattern!r:.200}")
    raise _lacking(f"the normalizer {type(step).__name__}")


def _rule(step: steps.Split) -> Rule:
    if rule := split_rules.rule_for(step):
        return rule
    run = compile_regex(step.pattern).run
    if step.behavior == "Removed":
        raise _lacking("a Split with the behavior Removed")
    if not run or (run[1] or 0) > _LONGEST_COUNTED_RUN:
        raise _lacking(f"the split pattern {step.pattern!r:.200}")
    return partial(_around_runs, step, *run)


def _around_runs(step: steps.Split, members: CharSet, limit: int | None, text: Characters) -> Mask:
    matches = split_rules.runs(text, text.of(members), limit)
    return split_rules.apply_behavior(text, matches, step)[0]


def _word_rules(model: Model, mark: str) -> list[Rule]:
    """Cuts where no merge reaches across, since text that nothing splits would never recur."""
    drops_characters = model.unknown_id is None and None in model.fallback_ids
    if model.ignore_merges or drops_characters:
        return []
    points, offsets = model.spellings
    left_ends = points[offsets[model.merges.left + 1] - 1]
    right_starts = points[offsets[model.merges.right]]

    def before(characters: str, text: Characters) -> Mask:
        # Unknown characters may fuse with their neighbours.
        known = CharSet.of("".join(c for c in characters if model.byte_fallback or c in model.ids))
        joining = CharSet.of("".join(map(chr, np.unique(left_ends[known.contains(right_starts)]))))
        return text.of(known) & ~text.previous(text.of(joining))

    kinds = mark, string.ascii_letters, string.digits, string.punctuation, "\t\n\r"
    return [partial(before, characters) for characters in kinds]


def _lacking(setting: str) -> ValueError:
    return ValueError(
        f'The native engine lacks {setting}, which this tokenizer has. Use engine="graph".'
    )
