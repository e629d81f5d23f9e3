"""A vocabulary that grows by merges, from the tokenizer that training starts with."""

from dataclasses import replace

from keras_bpe.spec.description import Spec
from keras_bpe.spec.steps import SPACE_MARK
from keras_bpe.training.characters import is_new, is_word


class Vocabulary:
    def __init__(self, start: Spec, max_token_length: int) -> None:
        self._start = start
        self._max_token_length = max_token_length
        self._tokens = list(start.tokens)
        self._new_merges: list[tuple[int, int, int]] = []
        self._stand_ins = {start.model.unknown_id, *start.model.fallback_ids}
        self._learns_indents = is_new(start)

    def __len__(self) -> int:
        return len(self._tokens)

    def can_merge(self, left: int, right: int) -> bool:
        """A merge must give a new token: never a special one, nor one that has an id already."""
        token = self._tokens[left] + self._tokens[right]
        return (
            len(token if self._start.model.byte_level else token.encode()) <= self._max_token_length
            and token not in self._start.ids
            and self._stand_ins.isdisjoint((left, right))
        )

    def may_learn(self, left: int, right: int) -> bool:
        token = self._tokens[left] + self._tokens[right]
        return self.can_merge(left, right) and (
            self._start.model.byte_level
            or is_word(token)
            or (self._learns_indents and not token.strip(SPACE_MARK))
        )

    def merge(self, left: int, right: int) -> None:
        self._new_merges.append((left, right, len(self)))
        self._tokens.append(self._tokens[left] + self._tokens[right])

    def to_spec(self) -> Spec:
        """Added tokens that were no entries of the model stay out of it."""
        old, first_new = self._start.model, len(self._start.tokens)
        new = self._tokens[first_new:]
        gap = [""] * (first_new - len(old.tokens)) if new else []
        return replace(self._start, model=old.extended([*old.tokens, *gap, *new], self._new_merges))
