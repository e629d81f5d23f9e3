"""Makes the ids in a model's configs follow their tokens into another vocabulary."""

from copy import deepcopy
from functools import cached_property
from typing import Any, NamedTuple

from keras_bpe.formats.config_ids import Config, NewId, TokenIsGone, entries, ids_in, rewritten
from keras_bpe.spec.description import Spec

_START, _END, _PAD = "bos_token_id", "eos_token_id", "pad_token_id"
# How far a model's `vocab_size` can be from its tokenizer's, since models pad their rows.
_SPARE_SHARE, _SPARE_IF_SMALL = 0.1, 256


class Move(NamedTuple):
    """What a config's key held when the model wrote it, and what it holds now.

    A model that is saved again writes its old ids again, and only this tells what they meant.
    """

    key: str
    was: Any
    now: Any


class Renumbering:
    """From a folder's `old` tokenizer, if it has one, to the `new` one.

    Attributes:
        moves: Those of the configs so far, to be given to the next save as `earlier_moves`.
    """

    def __init__(
        self, old: Spec | None, new: Spec, model_config: Config, earlier_moves: list[Move]
    ) -> None:
        self._old, self._new, self._earlier_moves = old, new, earlier_moves
        self.moves: list[Move] = []
        text_config = model_config.get("text_config")
        size = (text_config if isinstance(text_config, dict) else model_config).get("vocab_size")
        self._model_size = size if type(size) is int else None

    def applied_to(self, config: Config, file: str) -> Config:
        """Raises a ValueError if an id that the model needs cannot follow its token."""
        config = deepcopy(config)
        places = list(entries(config, self._is_our_size))
        meanings = []
        for section, key in places:
            own = [move for move in self._earlier_moves if move.key == key]
            if section[key] not in [move.now for move in own]:
                section[key] = next((it.now for it in own if it.was == section[key]), section[key])
            meanings.append([section[key], *(it.was for it in own if it.now == section[key])])
        self._follow_tokens(places, file)
        for (section, key), earlier_values in zip(places, meanings, strict=True):
            moves = (Move(key, was, section[key]) for was in earlier_values if was != section[key])
            self.moves += [move for move in moves if move not in self.moves]
        return config

    @cached_property
    def no_id_moved(self) -> bool:
        return self._old is not None and self._old.ids.items() <= self._new.ids.items()

    def _follow_tokens(self, places: list[tuple[Config, str]], file: str) -> None:
        values = [(key, section[key]) for section, key in places]
        if self.no_id_moved or (self._old is None and self._already_fit(values)):
            return
        new_id = self._by_token if self._old else self._by_role(values)
        for section, key in places:
            if self._is_renumbered(key, ids_in(key, section[key])):
                continue
            try:
                section[key] = self._value(key, section[key], new_id)
            except TokenIsGone as gone:
                raise ValueError(self._refusal(file, key, gone.id)) from None

    def _value(self, key: str, value: Any, new_id: NewId) -> Any:
        """A role outlives its token: the new tokenizer's takes it over."""
        own = self._new.role_ids.get(key.removesuffix("_id"))
        if not (ids := ids_in(key, value)) or (own is None and key not in (_START, _END, _PAD)):
            if self._old is None and (unknown := [id for id in ids if new_id(id) is None]):
                raise TokenIsGone(unknown[0])  # It may still be there, and need suppressing.
            return rewritten(key, value, new_id)
        kept = [id for id in map(new_id, ids) if id is not None]
        if not kept:
            return [own] if isinstance(value, list) and own is not None else own
        return kept if isinstance(value, list) else kept[0]

    def _by_token(self, id: int) -> int | None:
        tokens = self._old.tokens if self._old else ()
        if id < len(tokens):
            return self._new.ids.get(tokens[id])
        return id if id >= len(self._new.tokens) else None  # It names no token, and must not.

    def _by_role(self, values: list[tuple[str, Any]]) -> NewId:
        """Without the old tokenizer, only a key such as `bos_token_id` says what an id meant."""
        roles = self._new.role_ids
        return {
            id: roles[role]
            for key, value in sorted(values, key=lambda entry: entry[0] == _END)
            if (role := key.removesuffix("_id")) in roles
            for id in ids_in(key, value)[:1]
        }.get

    def _already_fit(self, values: list[tuple[str, Any]]) -> bool:
        """Whether the model has a row for each id, and starts and ends as the new tokenizer can.

        The pad token is no sign, since a model may pad with any id.
        """
        new, ends = self._new, set(end_ids(self._new))
        fitting = {*new.control_ids.values(), *new.role_ids.values(), *ends}
        size = max(len(new.tokens), self._model_size or 0)

        def fits(key: str, ids: set[int]) -> bool:
            if max(ids, default=0) > size:  # Some models mark images by the first id without a row.
                return False
            has_all_ends = key == _END and bool(ends) and ids >= ends
            return key not in (_START, _END) or ids <= fitting or has_all_ends

        return all(fits(key, set(ids_in(key, value))) for key, value in values)

    def _is_renumbered(self, key: str, ids: list[int]) -> bool:
        """Whoever resized the model and saved it here may have set some of its ids too."""
        old, new, size = self._old, self._new, self._model_size
        if old is None or size is None or max(ids, default=0) >= len(new.tokens):
            return False
        is_resized = abs(size - len(new.tokens)) < abs(size - len(old.tokens))
        return is_resized and _fit(key, ids, new) > _fit(key, ids, old)

    def _is_our_size(self, size: int) -> bool:
        sizes = (len(spec.tokens) for spec in (self._old, self._new) if spec)
        is_near = (abs(size - own) <= max(_SPARE_IF_SMALL, _SPARE_SHARE * own) for own in sizes)
        return size == self._model_size or any(is_near)

    def _refusal(self, file: str, key: str, id: int) -> str:
        if self._old is None:
            return (
                f"{file} was written for other ids, and no tokenizer in the folder says what {id} "
                f'in its "{key}" stood for. Save the model\'s old tokenizer there first, or set '
                "the ids in that file to this one's. Nothing was saved."
            )
        if id >= len(self._old.tokens):
            problem = f"which named no token and would now name {self._new.tokens[id]!r}"
            return f'"{key}" in {file} has the id {id}, {problem}. Change it. Nothing was saved.'
        return (
            f'"{key}" in {file} names the token {self._old.tokens[id]!r} ({id}), which this '
            "tokenizer lacks. Add that token, or take it out of that file, or save into another "
            "folder. Nothing was saved."
        )


def end_ids(spec: Spec) -> list[int]:
    return [id for id in dict.fromkeys([spec.end_id, *spec.preferences.end_ids]) if id is not None]


def _fit(key: str, ids: list[int], spec: Spec) -> tuple[bool, int]:
    """Whether `ids` have the key's own role in `spec`, and how many of them are control tokens."""
    controls = set(spec.control_ids.values())
    return spec.role_ids.get(key.removesuffix("_id")) in ids, sum(id in controls for id in ids)
