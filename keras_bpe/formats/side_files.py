"""Reads what the small files beside a vocabulary say about added and special tokens, and chat."""

import dataclasses
import re
from pathlib import Path
from typing import Any, Literal, TypeGuard

from keras_bpe.formats.files import decode_text, errors_naming, read_bytes
from keras_bpe.formats.json_values import brief, choice, expect, field, parse_object
from keras_bpe.formats.tokenizer_json import read_added_token
from keras_bpe.spec.description import AddedToken
from keras_bpe.spec.model import MAX_ID

# The keys that name each role, in order of precedence.
ROLE_KEYS = {
    "start": ("bos_token", "cls_token"),
    "end": ("eos_token", "sep_token"),
    "pad": ("pad_token",),
    "unknown": ("unk_token",),
}
# Our own key. To name a token is to make it special, so an ordinary one gets its role by id.
ORDINARY_ROLES = "ordinary_token_ids"
_OTHER_KEYS = ("cls_token", "sep_token", "mask_token")
LIST_KEYS = ("additional_special_tokens", "extra_special_tokens")


@dataclasses.dataclass
class SideFile:
    """What one file says. A file that is not there says nothing.

    Attributes:
        numbered: Added tokens that come with an id.
        named: Special tokens that come without.
        roles: The content of the start, end, pad and unknown token. `None` means there is none.
        role_ids: Those roles by id. There may be several end tokens.
        whisper_prompt: The language and the task, as far as they are set.
    """

    name: str
    numbered: list[AddedToken] = dataclasses.field(default_factory=list)
    named: list[AddedToken] = dataclasses.field(default_factory=list)
    roles: dict[str, str | None] = dataclasses.field(default_factory=dict)
    role_ids: dict[str, list[int]] = dataclasses.field(default_factory=dict)
    mask_token: str | None = None
    tokenizer_class: str = ""
    add_prefix_space: bool | None = None
    chat_template: str | None = None
    add_bos_token: bool | None = None
    add_eos_token: bool | None = None
    split_special_tokens: bool = False
    padding_side: Literal["", "left", "right"] = ""
    whisper_prompt: tuple[str, ...] = ()
    predict_timestamps: bool = False


def read_side_file(name: str, path: Path | None) -> SideFile:
    if path is None:
        return SideFile(name)
    with errors_naming(path):
        if name == "chat_template.jinja":
            return SideFile(path.name, chat_template=_jinja_source(path))
        content = parse_object(read_bytes(path))
        if name == "chat_template.json":
            return SideFile(path.name, chat_template=_chat_template(content))
        if name == "added_tokens.json":
            return SideFile(path.name, numbered=_plain_tokens(content))
        kind = field(content, "tokenizer_class", str, default="")
        if name in ("config.json", "generation_config.json"):
            kind = kind or field(content, "model_type", str, default="")
            return SideFile(path.name, role_ids=_role_ids(content), tokenizer_class=kind)
        return SideFile(
            path.name,
            numbered=_numbered_tokens(content),
            named=_named_tokens(content),
            roles=_roles(content),
            role_ids=_role_ids(field(content, ORDINARY_ROLES, dict, default={})),
            mask_token=getattr(
                _named_token(content.get("mask_token"), "mask_token"), "content", None
            ),
            tokenizer_class=kind,
            add_prefix_space=field(content, "add_prefix_space", bool, default=None),
            chat_template=_chat_template(content),
            add_bos_token=field(content, "add_bos_token", bool, default=None),
            add_eos_token=field(content, "add_eos_token", bool, default=None),
            split_special_tokens=field(content, "split_special_tokens", bool, default=False),
            padding_side=_padding_side(content),
            whisper_prompt=tuple(filter(_is_name, map(content.get, ("language", "task")))),
            predict_timestamps=content.get("predict_timestamps") is True,
        )


def _padding_side(content: dict[str, Any]) -> Literal["", "left", "right"]:
    side = field(content, "padding_side", str, default="").strip().lower()
    return choice({"padding_side": side}, "padding_side", ("left", "right")) if side else ""


def _is_name(value: Any) -> TypeGuard[str]:
    return isinstance(value, str) and value != ""


def _jinja_source(path: Path) -> str | None:
    return decode_text(read_bytes(path)) if path.stat().st_size else None


def _chat_template(content: dict[str, Any]) -> str | None:
    """Of several named templates, the one for conversations without tools."""
    templates = field(content, "chat_template", str, list, dict, default="")
    if isinstance(templates, list):
        templates = {field(t, "name", str): field(t, "template", str) for t in templates}
    if isinstance(templates, dict):
        templates = field(templates, "default", str, default="")
    return templates or None


def _plain_tokens(content: dict[str, Any]) -> list[AddedToken]:
    return [
        read_added_token({"content": text}, _checked_id(id, text))
        for text, id in content.items()
        if text
    ]


def _numbered_tokens(content: dict[str, Any]) -> list[AddedToken]:
    tokens = []
    for id, entry in field(content, "added_tokens_decoder", dict, default={}).items():
        if not re.fullmatch("[0-9]{1,9}", id):
            raise ValueError(f'The keys of "added_tokens_decoder" are ids. Received: {brief(id)}')
        tokens.append(read_added_token(entry, _checked_id(int(id), field(entry, "content", str))))
    return [token for token in tokens if token.content]


def _checked_id(id: Any, text: str) -> int:
    if type(id) is not int or not 0 <= id <= MAX_ID:
        raise ValueError(
            f"The id of {brief(text)} must be from 0 to {MAX_ID}. Received: {brief(id)}"
        )
    return id


def _named_tokens(content: dict[str, Any]) -> list[AddedToken]:
    keys = dict.fromkeys([*(keys[0] for keys in ROLE_KEYS.values()), *_OTHER_KEYS])
    tokens = [_named_token(content.get(key), key) for key in keys]
    for key in LIST_KEYS:
        entries = field(content, key, list, dict, default=[])
        entries = entries.values() if isinstance(entries, dict) else entries
        tokens += [_named_token(entry, key) for entry in entries]
    return [token for token in tokens if token]


def _named_token(entry: Any, key: str) -> AddedToken | None:
    if entry is None:
        return None
    if isinstance(expect(entry, f'A token in "{key}"', str, dict), str):
        entry = {"content": entry}
    token = read_added_token(entry | {"special": True})
    return token if token.content else None


def _roles(content: dict[str, Any]) -> dict[str, str | None]:
    roles = {}
    for role, keys in ROLE_KEYS.items():
        if tokens := [_named_token(content[key], key) for key in keys if key in content]:
            roles[role] = next((token.content for token in tokens if token), None)
    return roles


def _role_ids(content: dict[str, Any]) -> dict[str, list[int]]:
    # The file describes the model and may hold anything. Some write -1 for none.
    roles = {}
    for role, (key, *_) in ROLE_KEYS.items():
        value = content.get(f"{key}_id")
        values = value if isinstance(value, list) else [value]
        if ids := [id for id in values if type(id) is int and id >= 0]:
            roles[role] = ids
    return roles
