"""The settings that decide what packed rows hold."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

from keras_bpe.layers.byte_pair_tokenizer import BytePairTokenizer

MAX_SEQUENCE_LENGTH = 2**24


@dataclass(frozen=True)
class Packing:
    """A start or end id of `None` is not inserted."""

    sequence_length: int
    start_token_id: int | None
    end_token_id: int | None
    pad_token_id: int
    drop_remainder: bool

    @classmethod
    def of(
        cls,
        tokenizer: BytePairTokenizer,
        sequence_length: int,
        *,
        add_start_token: bool = False,
        add_end_token: bool = True,
        start_token_id: int | None = None,
        end_token_id: int | None = None,
        drop_remainder: bool = False,
    ) -> "Packing":
        if not isinstance(tokenizer, BytePairTokenizer):
            raise TypeError(f"Expected a BytePairTokenizer. Received: {tokenizer!r:.80}")
        return cls(
            in_range("sequence_length", sequence_length, 1, MAX_SEQUENCE_LENGTH),
            _boundary_id(tokenizer, "start", add_start_token, start_token_id),
            _boundary_id(tokenizer, "end", add_end_token, end_token_id),
            tokenizer.pad_token_id,
            bool(drop_remainder),
        )

    def rows(self, tokens: int) -> int:
        full, rest = divmod(tokens, self.sequence_length)
        return full + bool(rest and not self.drop_remainder)


def in_range(name: str, value: Any, least: int, most: int) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        raise ValueError(f"{name} is an integer from {least} to {most:,}. Received: {value!r:.60}")
    return int(value)


def _boundary_id(
    tokenizer: BytePairTokenizer, role: str, wanted: bool, given: int | None
) -> int | None:
    name = f"{role}_token_id"
    if not wanted:
        if given is not None:
            raise ValueError(f"{name} is given, but add_{role}_token is off. Turn it on.")
        return None
    id = getattr(tokenizer, name) if given is None else given
    if id is None:
        raise ValueError(
            f"This tokenizer has no {role} token. Give {name}, or turn add_{role}_token off."
        )
    return in_range(name, id, 0, tokenizer.vocabulary_size() - 1)
