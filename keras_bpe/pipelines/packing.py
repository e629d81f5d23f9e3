"""The settings that decide what packed rows hold."""

from dataclasses import dataclass

from keras_bpe.core.tokenizer import Tokenizer
from keras_bpe.spec import checks
from keras_bpe.spec.layout import MAX_SEQUENCE_LENGTH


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
        tokenizer: Tokenizer,
        sequence_length: int,
        *,
        add_start_token: bool = False,
        add_end_token: bool = True,
        start_token_id: int | None = None,
        end_token_id: int | None = None,
        drop_remainder: bool = False,
    ) -> "Packing":
        return cls(
            checks.integer("sequence_length", sequence_length, 1, MAX_SEQUENCE_LENGTH),
            _boundary_id(tokenizer, "start", add_start_token, start_token_id),
            _boundary_id(tokenizer, "end", add_end_token, end_token_id),
            tokenizer.pad_token_id,
            bool(drop_remainder),
        )

    def rows(self, tokens: int) -> int:
        full, rest = divmod(tokens, self.sequence_length)
        return full + bool(rest and not self.drop_remainder)


def _boundary_id(tokenizer: Tokenizer, role: str, wanted: bool, given: int | None) -> int | None:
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
    return checks.integer(name, id, 0, tokenizer.vocabulary_size() - 1)
