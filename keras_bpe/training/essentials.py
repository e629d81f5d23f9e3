"""The tokens that pruning never drops."""

import re
from contextlib import suppress
from datetime import date
from itertools import product

import numpy as np

from keras_bpe.core.tokenizer import Tokenizer
from keras_bpe.core.vocabulary import setup_of
from keras_bpe.spec.description import Spec
from keras_bpe.spec.steps import SPACE_MARK

# Any other added token has a meaning that no corpus shows, as Whisper's timestamps have.
_SPARE_SLOT = re.compile(r"[<\[]unused\d+[>\]]")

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
_EACH_DAY_AND_MONTH = [date(2026, day % 12 + 1, day) for day in range(1, 32)]


def essential_ids(tokenizer: Tokenizer) -> list[int]:
    """What any text, and the model's own frame around it, need."""
    spec = setup_of(tokenizer).spec
    model = spec.model
    singles = np.flatnonzero(model.spellings.lengths == 1).tolist()
    if model.byte_fallback:  # Bytes stand in for other characters, but the mark's make no space.
        singles = [
            id for id in singles if model.tokens[id] < "\x80" or model.tokens[id] == SPACE_MARK
        ]
    added = (token.id for token in spec.added_tokens if not is_spare_slot(token.content))
    ids = *singles, *model.fallback_ids, *named_ids(spec), *added, *_chat_ids(tokenizer)
    return [id for id in ids if id is not None]


def named_ids(spec: Spec) -> list[int]:
    """The control tokens, and those with a role or a place in the template."""
    slots = (slot.content for slot in spec.template.single + spec.template.pair)
    ids = *spec.control_ids.values(), *spec.role_ids.values(), *spec.preferences.ids, *slots
    return [id for id in (*ids, spec.model.unknown_id) if isinstance(id, int)]


def is_spare_slot(token: str) -> bool:
    return bool(_SPARE_SLOT.fullmatch(token))


def _chat_ids(tokenizer: Tokenizer) -> list[int]:
    """The model has learned its template's words, such as `assistant`, as these very tokens."""
    ids, spec, tokenizer = [], setup_of(tokenizer).spec, tokenizer.replace(sequence_length=None)
    templates = "".join([spec.chat_template or "", *spec.preferences.named_templates.values()])
    days = _EACH_DAY_AND_MONTH if "strftime_now" in templates else _EACH_DAY_AND_MONTH[:1]
    for chat, day in product(_CHATS, days) if templates else ():
        with suppress(ValueError):  # Not every template takes a system message, or tools.
            rows = tokenizer.encode_chat([chat], add_generation_prompt=True, date=day)
            ids += rows.token_ids.tolist()
    return ids
