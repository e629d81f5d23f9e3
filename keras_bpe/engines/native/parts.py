"""Builds the kernel's objects from a Spec's tables."""

from collections.abc import Iterable
from typing import Any, assert_never

import numpy as np

from keras_bpe.engines.native import program
from keras_bpe.engines.native.plan import ByRule, Plan, Replace, Rewrite
from keras_bpe.library import kernel
from keras_bpe.spec import steps, unicode_forms
from keras_bpe.spec.characters import WHITESPACE, CharSet, word_characters
from keras_bpe.spec.decoding import text_strip
from keras_bpe.spec.graphemes import grapheme_pattern
from keras_bpe.spec.masks import Cuts
from keras_bpe.spec.neighbours import Neighbours, neighbours_of
from keras_bpe.spec.regex import compile_regex
from keras_bpe.spec.rewrite_tables import LONGEST_WHOLE_GRAPHEME, RewriteTable
from keras_bpe.spec.stages import FindTokens, Prefix
from keras_bpe.spec.streaming import fallback_bytes, skipped_ids
from keras_bpe.spec.tables import Tables

PART_LENGTH = 12_000  # A longer document is divided, and each part stays in the processor's cache.
_MOST_SEEDS = 2**16


def encoder_of(tables: Tables, plan: Plan) -> Any:
    model = tables.spec.model
    left, right, result, rank = model.merges
    whole = tables.whole_piece_ids
    # The lowest ids are the most frequent tokens. A piece with its spaces is spelled otherwise.
    seeds = whole[: 0 if plan.space_mark else _MOST_SEEDS]
    gapless_rank = np.cumsum(np.diff(rank, prepend=rank[:1]) > 0)
    piece_encoder = kernel().PieceEncoder(
        _alphabet(tables),
        kernel().Merges(left, right, result, gapless_rank, model.spellings.lengths),
        kernel().TokenBytes(*tables.token_bytes),
        seeds,
        whole[~model.reachable[whole]],
        tables.joinable,
        plan.space_mark,
    )
    trim = kernel().Trim[tables.spec.trim_offsets]
    letters, separators = tables.seams
    seams = kernel().Seams(_set(letters), _set(CharSet.of("".join(separators))), PART_LENGTH)
    pretokenizer = pretokenizer_of(tables, plan, neighbours_of(tables))
    markers = list(tables.spec.marker_ids)
    return kernel().Encoder(pretokenizer, piece_encoder, seams, markers, trim, _set(WHITESPACE))


def pretokenizer_of(tables: Tables, plan: Plan, neighbours: Neighbours | None = None) -> Any:
    """It gives the model's own pieces. With `neighbours` it cuts them further, for speed."""
    stages = [_stage(tables, rewrite) for rewrite in plan.rewrites]
    split = program.record(plan.rules, plan.by_bytes, plan.space_mark)
    return kernel().Pretokenizer(stages, _splitter(split, neighbours))


def decoder_of(tables: Tables) -> Any:
    spec = tables.spec

    def mask_of(ids: Iterable[int]) -> np.ndarray:
        mask = np.zeros(len(spec.tokens), bool)
        mask[list(ids)] = True
        return mask

    return kernel().Decoder(
        kernel().TokenBytes(*tables.decoded_first),
        kernel().TokenBytes(*tables.decoded),
        tables.is_known,
        mask_of(skipped_ids(spec)),
        mask_of(fallback_bytes(spec)),
        *text_strip(spec.decoders),
    )


def _alphabet(tables: Tables) -> Any:
    model = tables.spec.model
    points, ids = tables.characters
    character_ids = np.full(points.max(initial=0) + 1, -1, np.int32)
    character_ids[points] = ids
    return kernel().Alphabet(
        model.byte_level,
        tables.byte_ids,
        character_ids,
        -1 if model.unknown_id is None else model.unknown_id,
        model.fuse_unknown,
        model.spellings.lengths,
        tables.knows_all_bytes,
        [] if tables.placed_ids is None else tables.placed_ids.T,
    )


def _stage(tables: Tables, rewrite: Rewrite) -> Any:
    match rewrite:
        case FindTokens(normalized):
            trie = tables.trie(normalized)
            tokens = [
                kernel().AddedToken(token.id, token.lstrip, token.rstrip, token.single_word)
                for token in tables.spec.added_tokens
            ]
            sets = _set(WHITESPACE), _set(word_characters())
            return kernel().TokenFinder(*trie, tokens, *sets)
        case Prefix(text, unless, rows_only):
            return kernel().Prefix(text, list(unless), rows_only)
        case Replace(old, content):
            return kernel().Replace(old, content)
        case ByRule(rule, content, cuts, by_bytes):
            return kernel().ByRule(_splitter(program.record([rule], by_bytes)), content, cuts)
        case RewriteTable():
            return _by_table(rewrite)
        case steps.UnicodeForm(form):
            return kernel().UnicodeForm(
                *map(_set, unicode_forms.form_sets(form)),
                unicode_forms.combining_classes(),
                unicode_forms.decompositions(form),
                unicode_forms.compositions(form),
            )
        case _:
            assert_never(rewrite)


def _by_table(table: RewriteTable) -> Any:
    compiled = kernel().RewriteTable(*table.trie, table.contents, table.roles)
    if not table.by_graphemes:
        return kernel().ByTable(compiled)
    graphemes = compile_regex(grapheme_pattern()).automaton
    cuts = program.record([lambda text: Cuts(text.matches(graphemes).starts)], by_bytes=False)
    return kernel().ByTableInGraphemes(compiled, _splitter(cuts), LONGEST_WHOLE_GRAPHEME)


def _splitter(split: program.Program, neighbours: Neighbours | None = None) -> Any:
    automata = [
        kernel().Automaton(letters, it.backward, it.forward, it.starts, it.inside)
        for it, letters in split.automata
    ]
    instructions = [
        kernel().Instruction(kernel().Operation[name], *rest) for name, *rest in split.instructions
    ]
    joined = neighbours and kernel().Neighbours(*neighbours)
    return kernel().Splitter(
        split.symbols, joined, split.sets, automata, instructions, split.starts, split.removed
    )


def _set(charset: CharSet) -> Any:
    return kernel().CharSet(charset.edges)
