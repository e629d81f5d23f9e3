"""A vocabulary that grows by merges, from the tokenizer that training starts with."""

from dataclasses import replace

from keras_bpe.spec.description import Spec
from keras_bpe.spec.model import Model


class Vocabulary:
    def __init__(self, start: Spec, max_token_length: int) -> None:
        self._start = start
        self._max_token_length = max_token_length
        self._tokens = list(start.tokens)
        self._new_merges: list[tuple[int, int]] = []

    def __len__(self) -> int:
        return len(self._tokens)

    def allows(self, left: int, right: int) -> bool:
        """A merge must give a new token: never a special one, nor one that has an id already."""
        token = self._tokens[left] + self._tokens[right]
        return (
            len(token) <= self._max_token_length
            and token not in self._start.ids
            and self._start.model.unknown_id not in (left, right)
        )

    def merge(self, left: int, right: int) -> None:
        self._tokens.append(self._tokens[left] + self._tokens[right])
        self._new_merges.append((left, right))

    def to_spec(self) -> Spec:
        """New merges rank after the old, so they only ever join what the old ones give."""
        old, tokens = self._start.model, self._tokens
        old_merges = zip(old.merges.left.tolist(), old.merges.right.tolist(), strict=True)
        first_new = len(self._start.tokens)
        model = Model.from_pairs(
            old.ids | {token: id for id, token in enumerate(tokens[first_new:], first_new)},
            [(tokens[left], tokens[right]) for left, right in (*old_merges, *self._new_merges)],
            ignore_merges=old.ignore_merges,
            unknown_id=old.unknown_id,
            fuse_unknown=old.fuse_unknown,
        )
        return replace(self._start, model=model)
