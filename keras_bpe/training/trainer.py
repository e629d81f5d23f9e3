"""Checks the settings of a training run, and learns merges from counts of pieces."""

import warnings
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from keras_bpe import library
from keras_bpe.plumbing.collector import collector_paused
from keras_bpe.spec import checks
from keras_bpe.spec.description import Spec
from keras_bpe.spec.model import MAX_ID, MAX_TOKEN_LENGTH
from keras_bpe.spec.steps import SPACE_MARK
from keras_bpe.training.characters import is_new, missing_characters, with_characters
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
        why = (
            f"It includes the {taken:,} ids that are taken before the first new merge, "
            f"{len(start.added_tokens):,} of them by added tokens."
        )
        checks.integer("vocabulary_size", vocabulary_size, taken, MAX_ID + 1, why)
        checks.integer("min_frequency", min_frequency, 1, 2**63 - 1)
        checks.integer("max_token_length", max_token_length, 1, MAX_TOKEN_LENGTH)
        self.count = PieceCounter(start)
        self.merge_count = vocabulary_size - taken
        self.start = start
        self._size = vocabulary_size
        self._min_frequency = min_frequency
        self._max_token_length = max_token_length
        count = PieceCounter(start.within_a_text()) if forced_tokens else self.count
        self._forced = {self._as_piece(token, count): 1 for token in forced_tokens}
        self._first = with_characters(start, sorted(missing_characters(start, self._forced)))
        # This fails if the forced tokens do not fit.
        self._least_size = len(self._grow(self._first, {}, lambda saved: None)[0])

    @collector_paused()
    def learn(
        self, counts: Mapping[bytes, int], on_merge: Callable[[], object] = lambda: None
    ) -> Trained:
        if not counts:
            raise ValueError("The corpus holds no text. Pass at least one document that does.")
        space = b" " if self.start.model.byte_level else SPACE_MARK.encode()
        byte_count = sum(len(piece.replace(space, b" ")) * n for piece, n in counts.items())
        if byte_count >= 2**63:
            raise ValueError("The counts stand for 2**63 bytes or more. Scale them down.")
        first = with_characters(self._first, self._new_characters(counts))
        vocabulary, token_count = self._grow(first, counts, lambda saved: on_merge())
        if len(vocabulary) < self._size:
            warnings.warn(
                f"The corpus is too small for {self._size:,} tokens, so the vocabulary has "
                f"{len(vocabulary):,}. Add text, ask for fewer, or relax min_frequency "
                f"({self._min_frequency}) and max_token_length ({self._max_token_length}).",
                stacklevel=5,
            )
        return Trained(vocabulary.to_spec(), byte_count, token_count)

    def _new_characters(self, counts: Mapping[bytes, int]) -> list[str]:
        """Those without a token that save more tokens than the merges whose ids they would take.

        A trial run in which all of them have ids tells what each merge saves. A character saves
        no less than any merge that it is part of, and wins a tie.
        """
        savings = {
            character: count * max(1, len(character.encode()) - 1)
            for character, count in sorted(missing_characters(self._first, counts).items())
            if count >= self._min_frequency
        }
        if not savings:
            return []
        if is_new(self.start) and not self.start.model.byte_fallback:  # Or else text would be lost.
            if (needed := self._least_size + len(savings)) > self._size:
                raise ValueError(
                    f"This tokenizer has no byte fallback, so each of the {len(savings):,} "
                    f"characters in the corpus needs an id. Use a vocabulary_size over {needed:,}, "
                    "or leave rare ones out by min_frequency."
                )
            return list(savings)
        ranked = [(saved, character) for character, saved in savings.items()]
        trial = with_characters(self._first, list(savings))
        self._grow(trial, counts, lambda saved: ranked.append((saved, "")), spare=len(savings))
        ranked.sort(key=lambda entry: -entry[0])
        return [text for _, text in ranked[: self._size - self._least_size] if text]

    def _grow(
        self,
        first: Spec,
        counts: Mapping[bytes, int],
        on_merge: Callable[[int], object],
        spare: int = 0,
    ) -> tuple[Vocabulary, int]:
        """Also returns the corpus's count of tokens. `on_merge` gets the tokens that one saved.

        Forced tokens wait for the last ids: they build on learned ones, and disturb none.
        """
        vocabulary, encode = Vocabulary(first, self._max_token_length), StartEncoder(first)
        corpus, forced = (_pairs(it, encode, len(vocabulary)) for it in (counts, self._forced))

        def owed() -> int:
            return forced.token_count - len(self._forced)

        while (room := self._size + spare - len(vocabulary)) > 0:
            pair = corpus.best(vocabulary.may_learn, self._min_frequency) if room > owed() else None
            if not (pair := pair or forced.best(vocabulary.can_merge)):
                break
            before = corpus.token_count
            for merged in (vocabulary, corpus, forced):
                merged.merge(*pair)
            on_merge(before - corpus.token_count)
        if owed() > 0 and room > 0:
            raise ValueError(
                "No merges can reach one of forced_tokens without forming a token that is "
                "reserved, such as a special one. Leave it out."
            )
        if owed() - room > 0 and room <= 0:
            raise ValueError(
                f"vocabulary_size={self._size} leaves no room for the merges that lead to "
                f"forced_tokens. Use {self._size + owed() - room} or more."
            )
        return vocabulary, corpus.token_count

    def _as_piece(self, token: str, count: PieceCounter) -> bytes:
        if token in self.start.special_ids:
            raise ValueError(f"{token!r} is a special token, which no merge may give. Unforce it.")
        if not 0 < (size := len(token.encode())) <= self._max_token_length:
            raise ValueError(
                f"A forced token has 1 to max_token_length={self._max_token_length} bytes, but "
                f"{token!r:.60} has {size}."
            )
        parts = [part.decode(errors="replace") for part in count([token.encode()]).elements()]
        if parts not in ([token], [token.replace(" ", SPACE_MARK)]):
            raise ValueError(
                f"The forced token {token!r} could never form, since the split turns it into "
                f"{parts}. Force those, choose another pattern, or add it later by with_tokens."
            )
        return parts[0].encode()


def _pairs(counts: Mapping[bytes, int], encode: StartEncoder, first_new_id: int) -> Pairs:
    if sum(map(len, counts)) + len(counts) > _MAX_CELLS:
        raise ValueError(
            "The distinct pieces of the corpus exceed 2 GiB. Train on a sample of it, or use "
            "a pattern that cuts more often."
        )
    weights = np.fromiter(counts.values(), np.int64, len(counts))
    pairs = library.kernel().Pairs if library.is_built() else Pairs
    return pairs(encode(counts), weights, first_new_id)
