"""The arrays that engines need, compiled from a Spec when first asked for."""

from collections.abc import Collection, Sequence

import numpy as np

from keras_bpe.spec import steps
from keras_bpe.spec.affixes import ENDS, PLACES
from keras_bpe.spec.alphabet import BYTE_POINTS
from keras_bpe.spec.decoding import decode_tokens, treats_first_alike
from keras_bpe.spec.description import Spec
from keras_bpe.spec.lazy import computed_once
from keras_bpe.spec.plain import merge_lookup, merge_symbols, searched_tokens
from keras_bpe.spec.ragged import Ragged, row_splits_of
from keras_bpe.spec.seams import Seams, seams_of
from keras_bpe.spec.trie import Trie


class Tables:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self._model = spec.model

    def trie(self, normalized: bool) -> Trie:
        """The added tokens of the pass before normalization, or after it, by their bytes.

        The values are their indexes.
        """
        searched = searched_tokens(self.spec, normalized)
        indexes = [self._added_index[token.content] for token in searched.values()]
        return Trie.of(Ragged.from_bytes([text.encode() for text in searched]), indexes, 256)

    def allowed_mask(self, allowed: Collection[str] | None) -> np.ndarray:
        """Which added tokens may match: the control tokens in `allowed`, or all, and others."""
        if allowed is None:
            return np.ones(len(self.spec.added_tokens), bool)
        mask = self._is_ordinary.copy()
        for content in allowed:
            mask[self._added_index[content]] = True
        return mask

    @computed_once
    def seams(self) -> Seams:
        return seams_of(self.spec)

    @computed_once
    def token_bytes(self) -> Ragged:
        """The text that each token of the model stands for."""
        points, row_splits = self._model.spellings
        if self._model.byte_level:
            return Ragged(self._byte_of_letter(points).astype(np.uint8), row_splits)
        widths = 1 + (points >= 0x80) + (points >= 0x800) + (points >= 0x10000).astype(np.int32)
        data = np.frombuffer("".join(self._model.bare_tokens).encode(), np.uint8)
        return Ragged(data, row_splits_of(widths)[row_splits])

    @computed_once
    def whole_piece_ids(self) -> np.ndarray:
        """The tokens that a piece with the same bytes encodes to."""
        spellings = self._model.spellings
        whole = self._model.reachable.copy()
        if self._model.ignore_merges:
            whole = spellings.lengths > 0
            whole[[id for id in self.spec.control_ids.values() if id < len(whole)]] = False
        if self._model.byte_level:
            whole &= ~self._outside_alphabet
        whole &= self._model.places == self._model.affixes.used & ENDS
        return np.flatnonzero(whole).astype(np.int32)

    @computed_once
    def characters(self) -> tuple[np.ndarray, np.ndarray]:
        """The code points that are tokens by themselves, and their ids. See `placed_ids` too."""
        spellings = self._model.spellings
        ids = np.flatnonzero(spellings.lengths == 1).astype(np.int32)
        return spellings.values[spellings.row_splits[ids]], ids

    @computed_once
    def byte_ids(self) -> np.ndarray:
        """Each byte's own token or fallback token, or -1."""
        if not self._model.byte_level:
            return np.array([-1 if id is None else id for id in self._model.fallback_ids], np.int32)
        points, ids = self.characters
        by_byte = np.full(257, -1, np.int32)  # The last entry takes all other characters.
        by_byte[self._byte_of_letter(points)] = ids
        return by_byte[:256]

    @computed_once
    def placed_ids(self) -> np.ndarray | None:
        """For a model with affixes: by place, and by any id of a character, its id there or -1."""
        if not self._model.affixes.used:
            return None
        points, ids = self.characters
        by_point = np.full((PLACES, points.max(initial=0) + 1), -1, np.int32)
        by_point[self._model.places[ids], points] = ids
        placed = np.full((PLACES, ids.max(initial=0) + 1), -1, np.int32)
        placed[:, ids] = by_point[np.arange(PLACES) & self._model.affixes.used][:, points]
        return placed

    @computed_once
    def knows_all_bytes(self) -> bool:
        """Whether every byte has a token, wherever it stands."""
        if self.byte_ids.min() < 0 or self.placed_ids is None:
            return bool(self.byte_ids.min() >= 0)
        return bool(self.placed_ids[:, self.byte_ids].min() >= 0)

    @computed_once
    def joinable(self) -> np.ndarray:
        """A `[256, 256]` mask of the neighbouring bytes between which text must not be cut."""
        if self._model.affixes.used:  # A part would not know its place in the piece.
            return np.ones((256, 256), bool)
        data, row_splits = self.token_bytes
        merges = self._model.merges
        joinable = np.zeros((256, 256), bool)
        joinable[data[row_splits[merges.left + 1] - 1], data[row_splits[merges.right]]] = True
        missing = self.byte_ids < 0
        if not self._model.byte_level:
            points, _ = self.characters
            missing[points[points < 0x80]] = False
            joinable[:, 0x80:0xC0] = True
        if self._model.unknown_id is None:
            return joinable | missing | missing[:, None]  # If it is dropped, its neighbours meet.
        return joinable | missing & missing[:, None]  # Two unknown characters may fuse.

    @computed_once
    def repeatable(self) -> np.ndarray:
        """Which merges can be made all over a piece at once.

        The others tie in rank, or give a token that takes part in a merge of no later rank.
        """
        left, right, result, rank = self._model.merges
        first_use = np.full(len(self._model.tokens), np.iinfo(np.int32).max, np.int32)
        np.minimum.at(first_use, left, rank)
        np.minimum.at(first_use, right, rank)
        return (first_use[result] > rank) & (np.bincount(rank)[rank] == 1)

    @computed_once
    def run_tiles(self) -> dict[int, int]:
        """For each symbol whose runs merge one pair at a time, the length of its *tile*.

        That is the token which a long run of the symbol repeats: for Gemma's spaces, 31 of them.
        """
        if self._model.affixes.used:
            return {}
        merges = self._model.merges
        tokens = self._model.tokens
        awkward = (tokens[id] for id in merges.result[~self.repeatable])
        runs = {token[0] for token in awkward if not token.strip(token[0])}
        symbols = [
            int(id) for point, id in zip(*self.characters, strict=True) if chr(point) in runs
        ]
        return {symbol: self._run_tile(symbol) for symbol in symbols}

    @computed_once
    def placeholders(self) -> dict[int, str]:
        """How each added token's id is shown: its letters and digits, then `Ĵ` and its index."""
        added = zip(self.spec.added_ids, self.spec.added_tokens, strict=True)
        return {
            id: f"{''.join(filter(str.isalnum, token.content))}Ĵ{index}"
            for index, (id, token) in enumerate(added)
        }

    @computed_once
    def is_known(self) -> np.ndarray:
        """The mask of the ids that some token has."""
        return np.fromiter(map(bool, self.spec.tokens), bool, len(self.spec.tokens))

    @computed_once
    def decoded(self) -> Ragged:
        """The bytes that each id decodes to, unless it opens a text."""
        spec = self.spec
        is_plain = self._model.byte_level and not self._model.affixes.used
        if not (is_plain and spec.decoders == (steps.ByteLevel(),)):
            return Ragged.from_bytes(self._decode(spec.tokens, first=False))
        # All but a few tokens decode to their `token_bytes`, which is far quicker to find.
        decoded = self.token_bytes.to_bytes()
        decoded += [b""] * (len(spec.tokens) - len(decoded))
        others = [*spec.added_ids, *np.flatnonzero(self._outside_alphabet).tolist()]
        for id in others:
            (decoded[id],) = self._decode([spec.tokens[id]], first=False)
        return Ragged.from_bytes(decoded)

    @computed_once
    def decoded_first(self) -> Ragged:
        """The bytes that each id decodes to where it opens a text, and may lose a space."""
        if treats_first_alike(self.spec.decoders):
            return self.decoded
        return Ragged.from_bytes(self._decode(self.spec.tokens, first=True))

    def _decode(self, tokens: Sequence[str], first: bool) -> list[bytes]:
        return decode_tokens(tokens, self.spec.decoders, self.spec.literal_tokens, first)

    @computed_once
    def _added_index(self) -> dict[str, int]:
        return {token.content: index for index, token in enumerate(self.spec.added_tokens)}

    @computed_once
    def _is_ordinary(self) -> np.ndarray:
        """The mask of the added tokens that are no control tokens."""
        return np.array([text not in self.spec.control_ids for text in self._added_index], bool)

    @computed_once
    def _outside_alphabet(self) -> np.ndarray:
        """The mask of tokens with a letter that stands for no byte."""
        spellings = self._model.spellings
        return spellings.any(self._byte_of_letter(spellings.values) < 0)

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
        table[BYTE_POINTS] = np.arange(256)
        return table[np.minimum(points, len(table) - 1)]
