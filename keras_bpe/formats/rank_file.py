"""Reads tiktoken's rank files: a line for each token, with its bytes in base64 and its rank."""

import binascii
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from keras_bpe.formats.known_ranks import KNOWN_RANKS
from keras_bpe.formats.recipes import regex_of
from keras_bpe.formats.rust_regex import respelled
from keras_bpe.plumbing.errors import decode_text
from keras_bpe.plumbing.json_values import brief, expect
from keras_bpe.spec import steps
from keras_bpe.spec.alphabet import BYTE_LETTERS, spell
from keras_bpe.spec.description import AddedToken, Spec
from keras_bpe.spec.model import Model
from keras_bpe.spec.patterns import PATTERNS, WELL_KNOWN
from keras_bpe.spec.split_rules import family_of


class RankOptions(NamedTuple):
    """The arguments of `load` that say what a rank file does not."""

    pattern: str | None
    special_tokens: Mapping[str, int] | Sequence[str] | None
    encoding: str | None

    def forbid(self, but_pattern: bool = False) -> None:
        for name, value in self._asdict().items():
            if value is not None and not (but_pattern and name == "pattern"):
                for_pattern = ", GGUF files, keras-hub presets and a vocabulary with its merges"
                others = for_pattern if name == "pattern" else " only"
                raise ValueError(f"`{name}` is for tiktoken rank files{others}. Leave it out.")


def is_rank_file(data: bytes) -> bool:
    return bool(re.match(rb"(\xef\xbb\xbf)?\s*[A-Za-z0-9+/]{2,}=*[ \t]+[0-9]+\s", data))


def read_rank_file(data: bytes, options: RankOptions) -> Spec:
    ranks = _parse(decode_text(data))
    pattern, special_tokens, name = options
    if name is not None:
        if not isinstance(name, str) or name not in KNOWN_RANKS:
            raise ValueError(
                f"`encoding` must be one of {', '.join(KNOWN_RANKS)}. Received: {name!r}"
            )
        known = KNOWN_RANKS[name]
        if len(ranks) != known.rank_count:
            raise ValueError(
                f"{name} has {known.rank_count} ranks, but this file has {len(ranks)}. "
                "It is cut short, or it belongs to another encoding."
            )
        pattern = known.pattern if pattern is None else pattern
        special_tokens = known.special_tokens if special_tokens is None else special_tokens
    if pattern is None:
        raise ValueError(
            "A tiktoken rank file does not say how to split text. Pass `encoding` (one of "
            f"{', '.join(KNOWN_RANKS)}), or `pattern` (a regex, or one of {', '.join(PATTERNS)})."
        )
    return ranked_spec(ranks, pattern, _special_tokens(special_tokens or {}))


def ranked_spec(ids: dict[str, int], pattern: str, specials: list[AddedToken]) -> Spec:
    """The Spec of tiktoken's way to encode, where a lower id merges first."""
    if missing := [byte for byte, letter in enumerate(BYTE_LETTERS) if letter not in ids]:
        raise ValueError(
            f"Every byte needs a rank, but 0x{missing[0]:02X} has none. Download the file again."
        )
    split = _split(expect(pattern, "The pattern", str))
    spec = Spec(Model.from_ranks(ids, ids, ignore_merges=True), pre_tokenizers=(split,))
    for token in specials:
        if token.content in ids and token.id != ids[token.content]:
            raise ValueError(
                f"The special token {token.content!r} is also the ordinary token "
                f"{ids[token.content]}. Give it that id, or another name."
            )
    return spec.with_added_tokens(specials)


def add_token(ids: dict[str, int], encoded: str, id: int) -> None:
    """Enters a token that is written in base64."""
    try:
        # Whisper writes its empty token as "=".
        token = "" if encoded == "=" else spell(binascii.a2b_base64(encoded, strict_mode=True))
    except ValueError:
        raise ValueError(f"The token with id {id} is not base64: {brief(encoded)}") from None
    if token in ids:
        raise ValueError(f"The token {brief(token)} has two ids, {ids[token]} and {id}. Keep one.")
    ids[token] = id


def _parse(text: str) -> dict[str, int]:
    ranks: dict[str, int] = {}
    for number, line in enumerate(text.splitlines(), 1):
        match line.split():
            case [encoded, rank] if rank.isdecimal() and len(rank) < 10:
                add_token(ranks, encoded, int(rank))
            case [_, *_]:
                raise ValueError(
                    f"Line {number} must be a token in base64 and its rank. Received: {brief(line)}"
                )
    return ranks


def _split(pattern: str) -> steps.Split:
    if pattern not in PATTERNS and pattern not in WELL_KNOWN:
        pattern = respelled(pattern)
    pattern = regex_of(pattern)
    if (family := family_of(pattern)) and family in PATTERNS.values():
        return steps.Split(family)  # These miss no text.
    return steps.Split(pattern, "Removed", invert=True)


def _special_tokens(tokens: Mapping[str, int] | Sequence[str]) -> list[AddedToken]:
    if isinstance(tokens, str) or not isinstance(tokens, Iterable):
        raise ValueError(f"`special_tokens` must be a dict or a list. Received: {brief(tokens)}")
    texts = [expect(text, "A special token", str) for text in tokens]
    if isinstance(tokens, Mapping):
        return [
            AddedToken(text, expect(tokens[text], f"The id of {text!r}", int)) for text in texts
        ]
    return list(map(AddedToken, texts))
