"""The arrays that engines need, compiled from a Spec when first asked for."""

from collections.abc import Container, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from keras_bpe.spec.alphabet import BYTE_LETTERS, Runs
from keras_bpe.spec.decoding import decode_tokens
from keras_bpe.spec.description import Spec
from keras_bpe.spec.plain import merge_lookup, merge_symbols, searched_tokens


class Trie(NamedTuple):
    """Added tokens by their bytes. State 0 is the root.

    Attributes:
        edges: `state * 256 + byte` for each edge. Edge `i` leads to state `i + 1`.
        tokens: For each state, the index of the added token that ends there, or -1.
        texts: The bytes of each token.
    """

    edges: np.ndarray
    tokens: np.ndarray
    texts: tuple[bytes, ...]


class Tables:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self._model = spec.model

    def trie(self, normalized: bool) -> Trie:
        """The added tokens of the pass before normalization, or of the one after it."""
        index_of = {token.content: index for index, token in enumerate(self.spec.added_tokens)}
        searched = {
            text.encode(): index_of[token.content]
            for text, token in searched_tokens(self.spec, normalized).items()
        }
        states: dict[int, int] = {}
        ends = []
        for text in searched:
            state = 0
            for byte in text:
                state = states.setdefault(state * 256 + byte, len(states) + 1)
            ends.append(state)
        tokens = np.full(len(states) + 1, -1, np.int32)
        tokens[ends] = list(searched.values())
        return Trie(np.array(list(states), np.int64), tokens, tuple(searched))

    def allowed_mask(self, allowed: Container[str] | None) -> np.ndarray:
        """Which added tokens may match: the special ones in `allowed`, or all, and the others."""
        return np.array(
            [
                allowed is None or not token.special or token.content in allowed
                for token in self.spec.added_tokens
            ],
            bool,
        )

    @cached_property
    def token_bytes(self) -> Runs:
        """The text that each token of the model stands for."""
        points, offsets = self._model.spellings
        if self._model.byte_level:
            return Runs(self._byte_of_letter(points).astype(np.uint8), offsets)
        widths = 1 + (points >= 0x80) + (points >= 0x800) + (points >= 0x10000).astype(np.int32)
        data = np.frombuffer("".join(self._model.tokens).encode(), np.uint8)
        return Runs(data, Runs.from_lengths(data, widths).offsets[offsets])

    @cached_property
    def whole_piece_ids(self) -> np.ndarray:
        """The tokens that a piece with the same bytes encodes to."""
        spellings = self._model.spellings
        whole = self._model.reachable.copy()
        if self._model.ignore_merges:
            whole = spellings.lengths > 0
            whole[[id for id in self.spec.special_ids.values() if id < len(whole)]] = False
        if self._model.byte_level:
            whole &= ~spellings.any(self._byte_of_letter(spellings.values) < 0)
        return np.flatnonzero(whole).astype(np.int32)

    @cached_property
    def characters(self) -> tuple[np.ndarray, np.ndarray]:
        """The code points that are tokens by themselves, and their ids."""
        spellings = self._model.spellings
        ids = np.flatnonzero(spellings.lengths == 1).astype(np.int32)
        return spellings.values[spellings.offsets[ids]], ids

    @cached_property
    def byte_ids(self) -> np.ndarray:
        """Each byte's own token or fallback token, or -1."""
        if not self._model.byte_level:
            return np.array([-1 if id is None else id for id in self._model.fallback_ids], np.int32)
        points, ids = self.characters
        by_byte = np.full(257, -1, np.int32)  # The last entry takes all other characters.
        by_byte[self._byte_of_letter(points)] = ids
        return by_byte[:256]

    @cached_property
    def joinable(self) -> np.ndarray:
        """A `[256, 256]` mask of the neighbouring bytes between which text must not be cut."""
        data, offsets = self.token_bytes
        merges = self._model.merges
        joinable = np.zeros((256, 256), bool)
        joinable[data[offsets[merges.left + 1] - 1], data[offsets[merges.right]]] = True
        # A missing byte may be dropped, which lets its neighbours meet, or fuse with another.
        missing = self.byte_ids < 0
        if not self._model.byte_level:
            points, _ = self.characters
            missing[points[points < 0x80]] = False
            joinable[:, 0x80:0xC0] = True
        return joinable | missing | missing[:, None]

    @cached_property
    def repeatable(self) -> np.ndarray:
        """Which merges can be made all over a piece at once.

        The others tie in rank, or give a token that takes part in a merge of no later rank.
        """
        left, right, result, rank = self._model.merges
        first_use = np.full(len(self._model.tokens), np.iinfo(np.int32).max, np.int32)
        np.minimum.at(first_use, left, rank)
        np.minimum.at(first_use, right, rank)
        return (first_use[result] > rank) & (np.bincount(rank)[rank] == 1)

    @cached_property
    def run_tiles(self) -> dict[int, int]:
        """The length of the token that tiles a run, for each symbol whose runs merge one by one."""
        merges = self._model.merges
        tokens = self._model.tokens
        awkward = (tokens[id] for id in merges.result[~self.repeatable])
        runs = {token[0] for token in awkward if not token.strip(token[0])}
        symbols = [
            int(id) for point, id in zip(*self.characters, strict=True) if chr(point) in runs
        ]
        return {symbol: self._run_tile(symbol) for symbol in symbols}

    @cached_property
    def placeholders(self) -> list[str]:
        """How each added token is shown: its letters and digits, then `Ĵ` and its index."""
        contents = (token.content for token in self.spec.added_tokens)
        return [f"{''.join(filter(str.isalnum, text))}Ĵ{n}" for n, text in enumerate(contents)]

    def decoded(self, first: bool) -> Sequence[bytes]:
        """Each id's bytes: where it is the `first` of a text, or anywhere else."""
        return decode_tokens(self.spec.tokens, self.spec.decoders, self.spec.literal_tokens, first)

    def _run_tile(self, symbol: int) -> int:
        spellings, merges = self._model.spellings, self._model.merges
        is_run = ~spellings.any(spellings.values != ord(self._model.tokens[symbol]))
        merges = merges.select(is_run[merges.result])
        run = [symbol] * 4 * spellings.lengths[merges.result].max()
        return int(spellings.lengths[merge_symbols(run, merge_lookup(merges))[0]])

    @staticmethod
    def _byte_of_letter(points: np.ndarray) -> np.ndarray:
        """Maps the byte alphabet to bytes, and other code points to -1."""
        table = np.full(0x200, -1, np.int16)
        table[list(map(ord, BYTE_LETTERS))] = np.arange(256)
        return table[np.minimum(points, len(table) - 1)]
