"""Checks the settings of a training run, and learns merges from counts of pieces."""

import warnings
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from keras_bpe import library
from keras_bpe.formats.files import collector_paused
from keras_bpe.spec import checks
from keras_bpe.spec.description import Spec
from keras_bpe.spec.model import MAX_ID, MAX_TOKEN_LENGTH
from keras_bpe.training.counting import PieceCounter
from keras_bpe.training.pairs import Pairs
from keras_bpe.training.report import Trained
from keras_bpe.training.symbols import StartEncoder
from keras_bpe.training.vocabulary import Vocabulary

DEFAULT_MAX_TOKEN_LENGTH = 256
_MAX_CELLS = 2**31 - 2


class Trainer:
    """Rejects bad settings at once, before a corpus is read. Then `learn(count(documents))`.

    Attributes:
        start: The tokenizer before any new merge, which says how text is split.
        count: Gives the counts of the pieces of documents. It can be sent to other processes.
        merge_count: The merges that a large enough corpus gives.
    """

    def __init__(
        self,
        start: Spec,
        vocabulary_size: int,
        *,
        min_frequency: int = 1,
        max_token_length: int = DEFAULT_MAX_TOKEN_LENGTH,
        forced_tokens: Sequence[str] = (),
    ) -> None:
        taken = len(start.tokens)
        why = f"It includes the {taken:,} ids that are taken before the first new merge."
        checks.integer("vocabulary_size", vocabulary_size, taken, MAX_ID + 1, why)
        checks.integer("min_frequency", min_frequency, 1, 2**63 - 1)
        checks.integer("max_token_length", max_token_length, 1, MAX_TOKEN_LENGTH)
        self.count = PieceCounter(start)
        self.merge_count = vocabulary_size - taken
        self.start = start
        self._encode = StartEncoder(start)
        self._size = vocabulary_size
        self._min_frequency = min_frequency
        self._max_token_length = max_token_length
        self._forced = {self._as_piece(token): 1 for token in forced_tokens}
        self._grow(self._pairs({}), lambda: None)  # Fails if the forced tokens do not fit.

    @collector_paused()
    def learn(
        self, counts: Mapping[bytes, int], on_merge: Callable[[], object] = lambda: None
    ) -> Trained:
        if not counts:
            raise ValueError("The corpus holds no text. Pass at least one document that does.")
        byte_count = sum(len(piece) * count for piece, count in counts.items())
        if byte_count >= 2**63:
            raise ValueError("The counts stand for 2**63 bytes or more. Scale them down.")
        corpus = self._pairs(counts)
        vocabulary = self._grow(corpus, on_merge)
        if len(vocabulary) < self._size:
            warnings.warn(
                f"The corpus is too small for {self._size:,} tokens, so the vocabulary has "
                f"{len(vocabulary):,}. Add text, ask for fewer, or relax min_frequency "
                f"({self._min_frequency}) and max_token_length ({self._max_token_length}).",
                stacklevel=5,
            )
        return Trained(vocabulary.to_spec(), byte_count, corpus.token_count)

    def _grow(self, corpus: Pairs, on_merge: Callable[[], object]) -> Vocabulary:
        """Forced tokens wait for the last ids: they build on learned ones, and disturb none."""
        vocabulary = Vocabulary(self.start, self._max_token_length)
        forced = self._pairs(self._forced)

        def owed() -> int:
            return forced.token_count - len(self._forced)

        while room := self._size - len(vocabulary):
            pair = corpus.best(vocabulary.allows, self._min_frequency) if room > owed() else None
            if not (pair := pair or forced.best(vocabulary.allows)):
                break
            for merged in (vocabulary, corpus, forced):
                merged.merge(*pair)
            on_merge()
        if owed() > 0 and room:
            raise ValueError(
                "No merges can reach one of forced_tokens without forming a token that is "
                "reserved, such as a special one. Leave it out."
            )
        if owed() > 0:
            raise ValueError(
                f"vocabulary_size={self._size} leaves no room for the merges that lead to "
                f"forced_tokens. Use {self._size + owed()} or more."
            )
        return vocabulary

    def _pairs(self, counts: Mapping[bytes, int]) -> Pairs:
        if sum(map(len, counts)) + len(counts) > _MAX_CELLS:
            raise ValueError(
                "The distinct pieces of the corpus exceed 2 GiB. Train on a sample of it, or use "
                "a pattern that cuts more often."
            )
        weights = np.fromiter(counts.values(), np.int64, len(counts))
        pairs = library.kernel().Pairs if library.is_built() else Pairs
        return pairs(self._encode(counts), weights, first_new_id=len(self.start.tokens))

    def _as_piece(self, token: str) -> bytes:
        piece = token.encode()
        if token in self.start.special_ids:
            raise ValueError(f"{token!r} is a special token, which no merge may give. Unforce it.")
        if not 0 < len(piece) <= self._max_token_length:
            raise ValueError(
                f"A forced token has 1 to max_token_length={self._max_token_length} bytes, but "
                f"{token!r:.60} has {len(piece)}."
            )
        if (pieces := self.count([piece])) != {piece: 1}:
            parts = [part.decode(errors="replace") for part in pieces.elements()]
            raise ValueError(
                f"The forced token {token!r} could never form, since the split turns it into "
                f"{parts}. Force those, choose another pattern, or make it a special token."
            )
        return piece
