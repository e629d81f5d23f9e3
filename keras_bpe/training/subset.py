"""A tokenizer with some of its tokens, and which of them it cannot do without."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from keras_bpe.core.tokenizer import Tokenizer
from keras_bpe.core.vocabulary import setup_of
from keras_bpe.spec.description import Slot, Spec, Template
from keras_bpe.spec.model import Merges
from keras_bpe.training.characters import SPACE_MARK

_SYSTEM, _USER, _REPLY = (
    {"role": role, "content": "a"} for role in ("system", "user", "assistant")
)
_TOOL = {"name": "a", "description": "a", "parameters": {"type": "object", "properties": {}}}
_CALL = {"id": "a" * 9, "type": "function", "function": {"name": "a", "arguments": {}}}
_TOOL_TURNS = (
    {"role": "assistant", "content": "", "tool_calls": [_CALL]},
    {"role": "tool", "content": "a", "tool_call_id": _CALL["id"]},
)
_CHATS = (
    {"messages": [_USER, _REPLY, _USER]},
    {"messages": [_SYSTEM, _USER]},
    {"messages": [_USER, *_TOOL_TURNS], "tools": [{"type": "function", "function": _TOOL}]},
)


def essential_ids(tokenizer: Tokenizer) -> list[int]:
    """What any text, and the model's own frame around it, need."""
    spec = setup_of(tokenizer).spec
    model = spec.model
    singles = np.flatnonzero(model.spellings.lengths == 1).tolist()
    if model.byte_fallback:  # Bytes stand in for other characters, but the mark's make no space.
        singles = [
            id for id in singles if model.tokens[id] < "\x80" or model.tokens[id] == SPACE_MARK
        ]
    slots = (slot.content for slot in spec.template.single + spec.template.pair)
    named = *spec.control_ids.values(), *spec.role_ids.values(), *spec.preferences.ids, *slots
    ids = *singles, *model.fallback_ids, model.unknown_id, *named, *_chat_ids(tokenizer)
    return [id for id in ids if isinstance(id, int)]


def _chat_ids(tokenizer: Tokenizer) -> list[int]:
    """The model has learned its template's words, such as `assistant`, as these very tokens."""
    ids, spec, tokenizer = [], setup_of(tokenizer).spec, tokenizer.replace(sequence_length=None)
    for chat in _CHATS if spec.chat_template or spec.preferences.named_templates else ():
        with suppress(ValueError):  # Not every template takes a system message, or tools.
            ids += tokenizer.encode_chat([chat], add_generation_prompt=True).token_ids.tolist()
    return ids


def subset(spec: Spec, kept: np.ndarray) -> Spec:
    """`kept` are ascending ids, among them the essential ones and the parts of each."""
    new_ids = np.full(len(spec.tokens), -1, np.int32)
    new_ids[kept] = np.arange(len(kept))

    def new(id: Any) -> Any:
        return new_ids.item(id) if isinstance(id, int) else id

    def slots(old: tuple[Slot, ...]) -> tuple[Slot, ...]:
        return tuple(Slot(new(content), type_id) for content, type_id in old)

    model, preferences = spec.model, spec.preferences
    left, right, result, rank = model.merges.select(new_ids[model.merges.result] >= 0)
    return replace(
        spec,
        model=replace(
            model,
            tokens=tuple(model.tokens[id] for id in kept[kept < len(model.tokens)].tolist()),
            merges=Merges(new_ids[left], new_ids[right], new_ids[result], rank),
            unknown_id=new(model.unknown_id),
        ),
        added_tokens=tuple(
            replace(it, id=new(it.id)) for it in spec.added_tokens if new(it.id) >= 0
        ),
        template=Template(slots(spec.template.single), slots(spec.template.pair)),
        start_id=new(spec.start_id),
        end_id=new(spec.end_id),
        pad_id=new(spec.pad_id),
        unknown_id=new(spec.unknown_id),
        preferences=replace(
            preferences,
            end_ids=tuple(map(new, preferences.end_ids)),
            other_roles={role: new(id) for role, id in preferences.other_roles.items()},
            marker_ids=tuple(map(new, preferences.marker_ids)),
        ),
    )
