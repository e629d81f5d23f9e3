"""Where a model's configs hold the ids of tokens, and how each such entry is rewritten."""

import re
from collections.abc import Callable, Iterator
from typing import Any

Config = dict[str, Any]
NewId = Callable[[int], int | None]  # `None` says that the token is gone.

_NAMING = re.compile(
    r"(?!code(c|book)_)(\w+_)?token_(ids?|index|indices)"
    r"|(bos|eos|pad|unk|mask)_index"
    r"|(im|image|slice)_(start|end|newline|patch|low_res)_id|newline_id"
    r"|(lang|task)_to_id|vocabulary_map|force_words_ids|forced_decoder_ids"
)
# An entry of these only matters where the model can write it, so it may go with its token.
_STEERING = re.compile(r"(\w+_)?suppress_tokens|bad_words_ids|sequence_bias")
# These are lists of pairs. The other half is a position or a bias.
_HALF_WITH_IDS = {"forced_decoder_ids": 1, "sequence_bias": 0}


class TokenIsGone(Exception):
    def __init__(self, id: int) -> None:
        self.id = id


def entries(config: Config, is_ours: Callable[[int], bool]) -> Iterator[tuple[Config, str]]:
    """Yields each key that holds ids, with its section, such as `text_config`.

    A section whose `vocab_size` fails `is_ours` counts something else, such as an audio codec's.
    """
    for key, value in config.items():
        if _NAMING.fullmatch(key) or _STEERING.fullmatch(key):
            yield config, key
        elif isinstance(value, dict):
            size = value.get("vocab_size")
            if type(size) is not int or is_ours(size):
                yield from entries(value, is_ours)


def ids_in(key: str, value: Any) -> list[int]:
    found: list[int] = []

    def note(id: int) -> int:
        found.append(id)
        return id

    rewritten(key, value, note)
    return found


def rewritten(key: str, value: Any, new_id: NewId) -> Any:
    """Raises `TokenIsGone` if the entry cannot do without a token."""
    if not isinstance(value, list):
        return _mapped(value, new_id)
    members = []
    for member in value:
        try:
            members.append(_member(key, member, new_id))
        except TokenIsGone:
            if not _STEERING.fullmatch(key):
                raise
    # transformers refuses an empty `bad_words_ids` or `sequence_bias`.
    return None if value and not members else members


def _member(key: str, member: Any, new_id: NewId) -> Any:
    if key not in _HALF_WITH_IDS or not isinstance(member, list):
        return _mapped(member, new_id)
    half = _HALF_WITH_IDS[key]
    return [_mapped(part, new_id) if at == half else part for at, part in enumerate(member)]


def _mapped(value: Any, new_id: NewId) -> Any:
    if isinstance(value, list):
        return [_mapped(member, new_id) for member in value]
    if isinstance(value, dict):
        return {name: _mapped(member, new_id) for name, member in value.items()}
    if type(value) is not int or value < 0:  # Some write -1 for none.
        return value
    if (id := new_id(value)) is None:
        raise TokenIsGone(value)
    return id
