"""The BPE model proper: a vocabulary and the merges over it."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from keras_bpe import library
from keras_bpe.spec.affixes import CONTINUES, ENDS, Affixes
from keras_bpe.spec.alphabet import FALLBACK_TOKENS, code_points, unspell
from keras_bpe.spec.lazy import computed_once
from keras_bpe.spec.live_merges import find_live_merges
from keras_bpe.spec.ragged import Ragged

MAX_ID = 2**22 - 1
MAX_TOKEN_LENGTH = 4096

_NON_ASCII_UTF8_BYTES = (*range(0x80, 0xC0), *range(0xC2, 0xF5))


class Merges(NamedTuple):
    """Merge `i` joins the ids `left[i]` and `right[i]` into `result[i]`. Ranks ascend or tie."""

    left: np.ndarray
    right: np.ndarray
    result: np.ndarray
    rank: np.ndarray

    def select(self, which: np.ndarray) -> "Merges":
        return Merges(*(column[which] for column in self))


_NO_MERGES = Merges(*np.zeros((4, 0), np.int32))


@dataclass(frozen=True, eq=False)
class Model:
    """Make one with `from_pairs` or `from_ranks`, which check it and keep the live merges.

    Attributes:
        tokens: Each id's spelling, as in vocab.json. An unused id has `""`.
        merges: The live merges: one for each token that can ever form.
        byte_level: Whether tokens are spelled in the byte alphabet, or in the text's characters.
        ignore_merges: Whether a piece that is a token as a whole is emitted as that token.
        byte_fallback: Whether a character outside the vocabulary becomes `<0xNN>` tokens.
        unknown_id: What it becomes otherwise. With `None` it is dropped.
        fuse_unknown: Whether neighbouring unknown characters share one token.
        continuing_subword_prefix: What a token starts with unless it starts its piece.
        end_of_word_suffix: What a token ends with if it ends its piece.
    """

    tokens: tuple[str, ...]
    merges: Merges
    byte_level: bool = True
    ignore_merges: bool = False
    byte_fallback: bool = False
    unknown_id: int | None = None
    fuse_unknown: bool = False
    continuing_subword_prefix: str = ""
    end_of_word_suffix: str = ""

    def __post_init__(self) -> None:
        if self.byte_level and self.byte_fallback:
            raise ValueError("byte_fallback in a byte-level model is not supported.")
        if self.affixes.used and (self.byte_fallback or self.ignore_merges):
            raise ValueError(
                "continuing_subword_prefix and end_of_word_suffix are not supported together with "
                "byte_fallback or ignore_merges."
            )
        self._check_no_stand_in_merges(self.merges)
        if self.byte_fallback:
            self._check_fallback_is_whole()

    @classmethod
    def from_pairs(
        cls, ids: Mapping[str, int], pairs: Sequence[Sequence[str]], **settings: Any
    ) -> "Model":
        """Builds a model from `(left, right)` spellings in rank order, as in merges.txt."""
        model = cls(_tokens_by_id(ids), _NO_MERGES, **settings)
        if tuple(ids) == model.tokens and "" not in ids and set(map(type, ids.values())) == {int}:
            vars(model)["ids"] = dict(ids)  # A copy needs no hashing.
        left, right, result = found = model._ids_of_pairs(pairs).T
        if found.min(initial=0) < 0:
            rank, part = np.argwhere(found.T < 0)[0]
            token = (*pairs[rank], model._joined(pairs[rank]))[part]
            raise ValueError(
                f"Merge {rank + 1}, {tuple(pairs[rank])!r}, needs the token {token!r}, which is "
                "not in the vocabulary. Use the vocabulary and the merges of one model."
            )
        merges = Merges(left, right, result, rank=np.arange(len(pairs), dtype=np.int32))
        return model._with_live(merges)

    @classmethod
    def from_ranks(
        cls, ids: Mapping[str, int], ranks: Mapping[str, float], **settings: Any
    ) -> "Model":
        """Builds a model that merges the neighbours whose concatenation has the lowest rank.

        That is how tiktoken and SentencePiece merge. Tokens without a rank take no part.
        """
        model = cls(_tokens_by_id(ids), _NO_MERGES, **settings)
        levels = {rank: level for level, rank in enumerate(sorted(set(ranks.values())))}
        rows = [
            (ids[token[:cut]], ids[token[cut:]], ids[token], levels[rank])
            for token, rank in ranks.items()
            for cut in range(1, len(token))
            if token[:cut] in ranks and token[cut:] in ranks
        ]
        merges = Merges(*np.array(rows, np.int32).reshape(-1, 4).T)
        merges = merges.select(np.argsort(merges.rank, kind="stable"))
        return model._with_live(merges)

    def without_merges_into(self, ids: Iterable[int]) -> "Model":
        """Returns a model in which no merge gives one of `ids`."""
        doomed = np.isin(self.merges.result, np.fromiter(ids, np.int32), kind="table")
        if not doomed.any():
            return self
        return self._with_live(self.merges.select(~doomed))

    def extended(self, tokens: Sequence[str], triples: Sequence[tuple[int, int, int]]) -> "Model":
        """Returns a model with all these `tokens`, and further merges: left, right and result.

        They rank after the old, so they only ever join what the old ones give.
        """
        ranks = self.merges.rank.max(initial=-1) + 1 + np.arange(len(triples), dtype=np.int32)
        new = Merges(*np.array(triples, np.int32).reshape(-1, 3).T, ranks)  # type: ignore[call-arg]
        merges = Merges(*map(np.append, self.merges, new))
        return replace(self, tokens=tuple(tokens))._with_live(merges)  # noqa: SLF001

    @property
    def affixes(self) -> Affixes:
        return Affixes(self.continuing_subword_prefix, self.end_of_word_suffix)

    @property
    def bare_tokens(self) -> Sequence[str]:
        """The tokens without their affixes."""
        return self._without_affixes[0]

    @property
    def places(self) -> np.ndarray:
        """Where in a piece each token stands, by its affixes."""
        return self._without_affixes[1]

    @computed_once
    def ids(self) -> dict[str, int]:
        ids = dict(zip(self.tokens, range(len(self.tokens)), strict=True))
        ids.pop("", None)
        return ids

    @computed_once
    def reachable(self) -> np.ndarray:
        """The mask of tokens that merging gives for their own bytes."""
        reachable = self.spellings.lengths == 1
        reachable[self.merges.result] = True
        return reachable

    def spells_other_bytes(self, token: str) -> bool:
        """Whether ordinary text gives `token`, but other text than it reads as: `"Ġa"` or `"é"`."""
        if not self.byte_level or unspell(token) in (None, token.encode()):
            return False
        return token in self.ids and bool(self.reachable[self.ids[token]])

    @computed_once
    def fallback_ids(self) -> tuple[int | None, ...]:
        """The id of each byte's `<0xNN>` token, where the model uses and has one."""
        if not self.byte_fallback:
            return (None,) * 256
        return tuple(map(self.ids.get, FALLBACK_TOKENS))

    @computed_once
    def spellings(self) -> Ragged:
        """The code points of `bare_tokens`: one for each symbol that merges into a token."""
        try:
            return code_points(self.bare_tokens)
        except UnicodeEncodeError as error:
            found = error.object[error.start]
            raise ValueError(f"A token holds the lone surrogate {found!r}. Remove it.") from None

    def _ids_of_pairs(self, pairs: Sequence[Sequence[str]]) -> np.ndarray:
        """A row for each pair: the ids of its parts and of their join. A missing one is -1."""
        if library.is_built() and not self.affixes.used:
            return library.kernel().ids_of_pairs(*self.spellings, tuple(pairs)).reshape(-1, 3)
        join = self._joined if self.continuing_subword_prefix else "".join
        columns = map(itemgetter(0), pairs), map(itemgetter(1), pairs), map(join, pairs)
        ids = [np.fromiter(map(self.ids.get, tokens, repeat(-1)), np.int32) for tokens in columns]
        return np.stack(ids, axis=1)

    def _joined(self, pair: Sequence[str]) -> str:
        return pair[0] + pair[1][len(self.continuing_subword_prefix) :]

    def _with_live(self, merges: Merges) -> "Model":
        self._check_no_stand_in_merges(merges)  # They would pass for dead, though they happen.
        fitting = self._fit_their_affixes(merges)
        misfits, merges = merges.select(~fitting), merges.select(fitting)
        live = merges.select(find_live_merges(self._symbols(), *merges))
        # Unlike `replace`, a copy keeps what has been computed from the tokens.
        model = copy.copy(self)
        object.__setattr__(model, "merges", live)
        vars(model).pop("reachable", None)
        model._check_never_made(misfits)  # noqa: SLF001
        return model

    @computed_once
    def _without_affixes(self) -> tuple[Sequence[str], np.ndarray]:
        return self.affixes.removed(self.tokens)

    def _symbols(self) -> Ragged:
        """The ids that each token's own text starts from. A character that has none gets -1."""
        points, row_splits = self.spellings
        singles = np.flatnonzero(self.spellings.lengths == 1)
        by_place = np.full((self.affixes.used + 1, points.max(initial=0) + 1), -1, np.int32)
        by_place[self.places[singles], points[row_splits[singles]]] = singles
        places = np.full(len(points), self.affixes.used & CONTINUES)
        if self.affixes.used:
            filled = np.flatnonzero(self.spellings.lengths)
            places[row_splits[filled]] = self.places[filled] & CONTINUES
            places[row_splits[filled + 1] - 1] |= self.places[filled] & ENDS
        return Ragged(by_place[places, points], row_splits)

    def _fit_their_affixes(self, merges: Merges) -> np.ndarray:
        """Which merges give a token that reads as the two parts, each in its place."""
        left, right, result = (self.places[ids] for ids in merges[:3])
        return self._can_meet(merges) & (result == left | (right & ENDS))

    def _can_meet(self, merges: Merges) -> np.ndarray:
        goes_on = self.places[merges.right] & CONTINUES == self.affixes.used & CONTINUES
        return goes_on & (self.places[merges.left] & ENDS == 0)

    def _check_never_made(self, misfits: Merges) -> None:
        if not len(misfits.result):
            return
        happens = self._can_meet(misfits) & self.reachable[misfits.left]
        if len(found := misfits.result[happens & self.reachable[misfits.right]]):
            raise ValueError(
                f"The token {self.tokens[found[0]]!r} stands both for that text and for a shorter "
                "one with continuing_subword_prefix or end_of_word_suffix, which is not supported."
            )

    def _check_no_stand_in_merges(self, merges: Merges) -> None:
        stand_ins = [id for id in (self.unknown_id, *self.fallback_ids) if id is not None]
        if stand_ins and np.isin([merges.left, merges.right], stand_ins, kind="table").any():
            raise ValueError("Merges of the unknown token or of <0xNN> tokens are not supported.")

    def _check_fallback_is_whole(self) -> None:
        needed = [byte for byte in range(0x80) if chr(byte) not in self.ids]
        for byte in (*needed, *_NON_ASCII_UTF8_BYTES):
            if self.fallback_ids[byte] is None:
                raise ValueError(
                    "byte_fallback with only some of the <0xNN> tokens is not supported. "
                    f"Add {FALLBACK_TOKENS[byte]} and any others that the vocabulary lacks."
                )


def _tokens_by_id(ids: Mapping[str, int]) -> tuple[str, ...]:
    if not ids:
        raise ValueError("The vocabulary is empty.")
    # Looking at each entry is slow, so that waits until a look at them all finds something odd.
    if (
        set(map(type, ids)) != {str}
        or set(map(type, ids.values())) != {int}
        or max(map(len, ids)) > MAX_TOKEN_LENGTH
        or not 0 <= min(ids.values()) <= max(ids.values()) <= MAX_ID
    ):
        _check_entries(ids)
    numbers = np.fromiter(ids.values(), np.int32, len(ids))
    counts = np.bincount(numbers)
    if counts.max() > 1:
        shared = counts.argmax()
        first, second, *_ = (token for token, id in ids.items() if id == shared)
        raise ValueError(
            f"The tokens {first!r} and {second!r} have the same id, {shared}. "
            "Give each token an id of its own."
        )
    tokens = np.full(len(counts), "", object)
    tokens[numbers] = np.fromiter(map(str, ids), object, len(ids))
    return tuple(tokens.tolist())


def _check_entries(ids: Mapping[str, int]) -> None:
    for token, id in ids.items():
        if not isinstance(token, str) or len(token) > MAX_TOKEN_LENGTH:
            raise ValueError(
                f"A token is a string of at most {MAX_TOKEN_LENGTH} characters. "
                f"Received: {token!r:.60}"
            )
        if type(id) is bool or not isinstance(id, int | np.integer) or not 0 <= id <= MAX_ID:
            raise ValueError(
                f"An id is an integer from 0 to {MAX_ID}. The token {token!r} has {id!r:.60}."
            )
