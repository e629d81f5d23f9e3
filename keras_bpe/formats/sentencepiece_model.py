"""Reads SentencePiece's BPE models."""

import base64
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from enum import IntEnum
from typing import Any, NamedTuple

from keras_bpe.plumbing.json_values import brief
from keras_bpe.plumbing.protobuf import Message
from keras_bpe.spec import steps
from keras_bpe.spec.decoding import ALL
from keras_bpe.spec.description import AddedToken, Spec
from keras_bpe.spec.model import Model
from keras_bpe.spec.patterns import INVALID_BYTE
from keras_bpe.spec.rewrite_tables import table_of

# Field numbers: of the model, a piece, the trainer's settings and the normalizer's.
_PIECES, _TRAINER, _NORMALIZER, _DENORMALIZER = 1, 2, 3, 5
_TEXT, _SCORE, _KIND = 1, 2, 3
_MODEL_TYPE, _SPACE_AS_SUFFIX, _BYTE_FALLBACK = 3, 24, 35
_START_PIECE, _END_PIECE, _PAD_PIECE = 46, 47, 48
_CHARACTER_MAP, _DUMMY_PREFIX, _SQUEEZE_SPACES, _ESCAPE_SPACES = 2, 3, 4, 5

_MODEL_TYPES = {1: "Unigram", 2: "BPE", 3: "word", 4: "character"}


class Kind(IntEnum):
    """The types of pieces. GGUF numbers them the same."""

    NORMAL = 1
    UNKNOWN = 2
    CONTROL = 3
    USER_DEFINED = 4
    UNUSED = 5
    BYTE = 6


class _Piece(NamedTuple):
    text: str
    score: float
    kind: int


def is_sentencepiece(data: bytes) -> bool:
    """Whether `data` starts with a piece, which starts with its text and has a score."""
    start = re.match(rb"\n.\n(.)", data, re.DOTALL)
    return bool(start and data[4 + start[1][0] :].startswith(b"\x15"))


def read_sentencepiece(data: bytes) -> Spec:
    file = Message(data)
    trainer, normalizer = file.message(_TRAINER), file.message(_NORMALIZER)
    _check_settings(file, trainer, normalizer)
    pieces = [
        _Piece(piece.text(_TEXT), piece.float32(_SCORE), piece.number(_KIND, Kind.NORMAL))
        for piece in file.messages(_PIECES)
    ]
    byte_fallback = bool(trainer.number(_BYTE_FALLBACK))
    prefixes, squeezes = (
        bool(normalizer.number(it, True)) for it in (_DUMMY_PREFIX, _SQUEEZE_SPACES)
    )
    model = _model(pieces, byte_fallback)
    normalizers, decoders = text_steps(prefixes, squeezes)
    if compiled := normalizer.data(_CHARACTER_MAP):
        normalizers = _with_character_map(compiled, pieces, prefixes, squeezes)
    else:
        normalizers = (steps.Replace(INVALID_BYTE, "\ufffd"), *normalizers)
    spec = Spec(
        model,
        normalizers=normalizers,
        pre_tokenizers=(),
        decoders=decoders,
    ).with_added_tokens(_added_tokens(pieces))
    return replace(
        spec,
        start_id=spec.special_ids.get(trainer.text(_START_PIECE) or "<s>"),
        end_id=spec.special_ids.get(trainer.text(_END_PIECE) or "</s>"),
        pad_id=spec.special_ids.get(trainer.text(_PAD_PIECE) or "<pad>"),
        unknown_id=spec.model.unknown_id,
    )


def without_dummy_prefix(spec: Spec) -> Spec:
    """Takes what `read_sentencepiece` gave."""
    squeezing, _ = text_steps(prefixes=False, squeezes=True)
    squeezes = set(squeezing) <= set(spec.normalizers)
    _, decoders = text_steps(prefixes=False, squeezes=squeezes)
    normalizers = (step for step in spec.normalizers if not isinstance(step, steps.Prepend))
    return replace(spec, normalizers=tuple(normalizers), decoders=decoders)


def _with_character_map(
    compiled: bytes, pieces: list[_Piece], prefixes: bool, squeezes: bool
) -> tuple[steps.Normalizer, ...]:
    user_pieces = tuple(piece.text for piece in pieces if piece.kind == Kind.USER_DEFINED)
    rules = steps.CharacterMap(base64.b64encode(compiled).decode(), user_pieces)
    table = table_of(rules)
    if squeezes and any("  " in content for content in table.contents):
        raise ValueError(
            'With "remove_extra_whitespaces", a normalization rule or a user-defined piece that '
            "gives two spaces in a row is not supported."
        )
    if squeezes or not prefixes:
        return rules, *text_steps(prefixes, squeezes)[0]
    # A text that the rules delete keeps its prefix, which must therefore come first.
    if any(key[0] == " " for key in table.entries):
        raise ValueError(
            'Without "remove_extra_whitespaces", a normalization rule or a user-defined piece '
            "that starts with a space is not supported."
        )
    return steps.Prepend(" "), rules, *text_steps(prefixes=False, squeezes=False)[0]


def _check_settings(file: Message, trainer: Message, normalizer: Message) -> None:
    kind = _MODEL_TYPES.get(trainer.number(_MODEL_TYPE, 1), "unknown")
    if kind != "BPE":
        raise ValueError(f"This is a SentencePiece {kind} model. Only BPE models are supported.")
    if trainer.number(_SPACE_AS_SUFFIX):
        raise ValueError('The setting "treat_whitespace_as_suffix" is not supported.')
    if not normalizer.number(_ESCAPE_SPACES, True):
        raise ValueError('The setting "escape_whitespaces" is supported only when it is on.')
    if any(rules.data(_CHARACTER_MAP) for rules in file.messages(_DENORMALIZER)):
        raise ValueError('The setting "denormalization_rule_tsv" is not supported.')


def _model(pieces: list[_Piece], byte_fallback: bool) -> Model:
    ids: dict[str, int] = {}
    for id, (text, score, kind) in enumerate(pieces):
        if ids.setdefault(text, id) != id:
            raise ValueError(f"The piece {brief(text)} has two ids, {ids[text]} and {id}.")
        if kind == Kind.UNUSED:
            raise ValueError(
                f"Pieces of the type UNUSED, such as {brief(text)}, are not supported."
            )
        if not text or math.isnan(score) or not Kind.NORMAL <= kind <= Kind.BYTE:
            raise ValueError(f"Piece {id}, {brief(text)}, is damaged. Download the file again.")
    unknown_ids = [id for id, piece in enumerate(pieces) if piece.kind == Kind.UNKNOWN]
    if len(unknown_ids) != 1:
        raise ValueError(f"A model has one unknown piece, but this one has {len(unknown_ids)}.")
    scores = {piece.text: piece.score for piece in pieces if piece.kind == Kind.NORMAL}
    return model_of_scores(ids, scores, byte_fallback=byte_fallback, unknown_id=unknown_ids[0])


def model_of_scores(ids: dict[str, int], scores: dict[str, float], **settings: Any) -> Model:
    """Merges characters into the pieces that have `scores`, the highest first."""
    # SentencePiece can merge a character that is no piece. We have no id to give it meanwhile.
    if strays := set("".join(scores)) - ids.keys():
        raise ValueError(
            f"Pieces with a character that is no piece itself, here {min(strays)!r}, "
            "are not supported."
        )
    ranks = {piece: -score for piece, score in scores.items()}
    return Model.from_ranks(ids, ranks, byte_level=False, fuse_unknown=True, **settings)


def _added_tokens(pieces: list[_Piece]) -> Iterator[AddedToken]:
    for id, (text, _, kind) in enumerate(pieces):
        if kind in (Kind.UNKNOWN, Kind.CONTROL):
            yield AddedToken(text, id)
        elif kind == Kind.USER_DEFINED:
            yield AddedToken(text, id, special=False, normalized=True, verbatim=True)


def text_steps(
    prefixes: bool, squeezes: bool
) -> tuple[tuple[steps.Normalizer, ...], tuple[steps.Decoder, ...]]:
    """The normalizers and decoders for `add_dummy_prefix` and `remove_extra_whitespaces`."""
    normalizers: list[steps.Normalizer] = []
    decoders: list[steps.Decoder] = [
        steps.ReplaceInToken("▁", " "),
        steps.ByteFallback(),
        steps.Fuse(),
    ]
    if squeezes:
        # The end is trimmed after spaces have become marks, so marks that were typed go too.
        normalizers += steps.Replace(r"\A +|[ ▁]+\z", ""), steps.Replace(" +", " ")
    if prefixes:
        normalizers.append(steps.Prepend("▁"))
    if squeezes or prefixes:
        decoders.append(steps.StripToken(" ", start=ALL if squeezes else 1, stop=0))
    return (*normalizers, steps.MARK_SPACES), tuple(decoders)
