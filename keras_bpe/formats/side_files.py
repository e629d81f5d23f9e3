"""Reads what the small files beside a vocabulary say about added and special tokens, and chat."""

import dataclasses
import re
from collections.abc import Callable, Mapping
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from keras_bpe.formats import folders
from keras_bpe.formats.files import read_bytes, read_text
from keras_bpe.formats.tokenizer_json import read_added_token
from keras_bpe.plumbing.errors import errors_naming
from keras_bpe.plumbing.json_values import brief, choice, expect, field, parse_object, texts
from keras_bpe.spec.description import AddedToken, Side
from keras_bpe.spec.model import MAX_ID

# In the order in which transformers numbers the tokens that are new.
USUAL_ROLES = tuple(f"{role}_token" for role in ("bos", "eos", "unk", "sep", "pad", "cls", "mask"))
# The keys that name each of a Spec's roles, in order of precedence.
ROLE_KEYS = {
    "start": ("bos_token", "cls_token"),
    "end": ("eos_token", "sep_token"),
    "pad": ("pad_token",),
    "unknown": ("unk_token",),
}
# Our own key. To name a token is to make it special, so an ordinary one gets its role by id.
ORDINARY_ROLES = "ordinary_token_ids"
# Our own key too, for the options that shape rows. transformers takes those in each call.
ROW_OPTIONS_KEY = "keras_bpe"
ROW_OPTIONS = {"sequence_length": int, "truncation": str, "padding": str, "pad_to_multiple_of": int}
LIST_KEYS = ("additional_special_tokens", "extra_special_tokens")
_NO_LIMIT = 2**31  # transformers writes 1e30 for a model_max_length that it does not know.


@dataclasses.dataclass
class SideFile:
    """What one file says. A file that is not there says nothing.

    Attributes:
        numbered: Added tokens that come with an id, or `None` if the file has no such table.
        roles: Special tokens by a key such as `"eos_token"`. `None` means that there is none.
        plain_roles: In a config, the roles whose tokens are plain strings.
        roles_in_list: Further roles under `extra_special_tokens`, if that is an object.
        lists: Special tokens without a role, by one of `LIST_KEYS`.
        role_ids: The start, end, pad and unknown token by id. There may be several end tokens.
        markers: The added tokens that are declared to be a chat template's.
        chat_templates: By name. The usual one is `"default"`.
        has_own_code: Whether it refers to a tokenizer class in the repository.
        whisper_prompt: The language and the task, as far as they are set.
    """

    name: str
    numbered: list[AddedToken] | None = None
    roles: dict[str, AddedToken | None] = dataclasses.field(default_factory=dict)
    plain_roles: tuple[str, ...] = ()
    roles_in_list: dict[str, AddedToken | None] | None = None
    lists: dict[str, list[AddedToken]] = dataclasses.field(default_factory=dict)
    role_ids: dict[str, list[int]] = dataclasses.field(default_factory=dict)
    markers: tuple[str, ...] = ()
    allowed_special: tuple[str, ...] = ()
    chat_templates: dict[str, str] = dataclasses.field(default_factory=dict)
    tokenizer_class: str = ""
    model_type: str = ""
    has_own_code: bool = False
    add_prefix_space: bool | None = None
    add_bos_token: bool | None = None
    add_eos_token: bool | None = None
    split_special_tokens: bool = False
    padding_side: Side | None = None
    truncation_side: Side | None = None
    model_max_length: int | None = None
    whisper_prompt: dict[str, str] = dataclasses.field(default_factory=dict)
    predict_timestamps: bool = False
    fix_mistral_regex: bool = False
    transformers_version: str = ""
    row_options: dict[str, Any] = dataclasses.field(default_factory=dict)


class SideFiles(NamedTuple):
    config: SideFile
    token_map: SideFile
    added_tokens: SideFile
    model_config: SideFile
    generation_config: SideFile
    jinja_files: SideFile
    template_json: SideFile


def read_side_files(files: Mapping[str, Path]) -> SideFiles:
    """Takes a folder's files by their paths within it."""

    def read(name: str, reader: Callable[[str, dict[str, Any]], SideFile]) -> SideFile:
        if not (found := folders.matching(files, name)):
            return SideFile(name)
        with errors_naming(files[found[0]]):
            return reader(found[0], parse_object(read_bytes(files[found[0]])))

    config = read("tokenizer_config.json", read_config)
    # The two older files are leftovers beside a config that numbers the tokens itself.
    is_older = config.numbered is None
    return SideFiles(
        config,
        read("special_tokens_map.json", _token_map) if is_older else SideFile(""),
        read("added_tokens.json", _added_tokens) if is_older else SideFile(""),
        read("config.json", _model_config),
        read("generation_config.json", _model_config),
        _jinja_files(files),
        read("chat_template.json", _template_json),
    )


def settings_in_tokenizer_json(name: str, content: dict[str, Any]) -> SideFile:
    """What that file says beside its steps. It counts for less than any side file."""
    padding, truncation = (
        field(content, key, dict, default={}) for key in ("padding", "truncation")
    )
    named = field(content, "role_to_token", dict, default={})
    if "pad_token" in padding:
        named = named | {"pad_token": padding["pad_token"]}
    entries = field(content, "added_tokens", list, default=[])
    return SideFile(
        name,
        roles=_roles(named),
        markers=tuple(entry["content"] for entry in entries if entry.get("control") is True),
        padding_side=_side(padding, "direction"),
        truncation_side=_side(truncation, "direction"),
    )


def read_config(name: str, content: dict[str, Any]) -> SideFile:
    """Takes what a tokenizer_config.json holds."""
    length, code = content.get("model_max_length"), content.get("auto_map")
    by_key = [key for key, value in content.items() if isinstance(value, str)]
    return dataclasses.replace(
        _token_map(name, content),
        numbered=_numbered_tokens(content),
        plain_roles=tuple(key for key in by_key if key.endswith("_token")),
        role_ids=_role_ids(field(content, ORDINARY_ROLES, dict, default={})),
        markers=texts(content, "chat_control_tokens"),
        allowed_special=texts(content, "allowed_special"),
        chat_templates=_chat_templates(content),
        tokenizer_class=field(content, "tokenizer_class", str, default=""),
        has_own_code=bool(code.get("AutoTokenizer") if isinstance(code, dict) else code),
        add_prefix_space=field(content, "add_prefix_space", bool, default=None),
        add_bos_token=field(content, "add_bos_token", bool, default=None),
        add_eos_token=field(content, "add_eos_token", bool, default=None),
        split_special_tokens=field(content, "split_special_tokens", bool, default=False)
        or content.get("allowed_special") == [],
        padding_side=_side(content, "padding_side"),
        truncation_side=_side(content, "truncation_side"),
        model_max_length=length if type(length) is int and 0 < length < _NO_LIMIT else None,
        whisper_prompt={key: content[key] for key in ("language", "task") if key in by_key},
        predict_timestamps=content.get("predict_timestamps") is True,
        fix_mistral_regex=content.get("fix_mistral_regex") is True,
        row_options=_row_options(field(content, ROW_OPTIONS_KEY, dict, default={})),
    )


def _row_options(content: dict[str, Any]) -> dict[str, Any]:
    return {key: field(content, key, kind) for key, kind in ROW_OPTIONS.items() if key in content}


def _token_map(name: str, content: dict[str, Any]) -> SideFile:
    entries = {key: field(content, key, list, dict, default=None) for key in LIST_KEYS}
    lists = {
        key: [token for entry in listed if (token := _named_token(entry, key))]
        for key, listed in entries.items()
        if isinstance(listed, list)
    }
    # The newer list may be written as an object, which gives each token a role.
    if not isinstance(by_role := entries["extra_special_tokens"], dict):
        return SideFile(name, roles=_roles(content), lists=lists)
    in_list = {role: _named_token(entry, role) for role, entry in by_role.items()}
    return SideFile(name, roles=_roles(content), roles_in_list=in_list, lists=lists)


def _added_tokens(name: str, content: dict[str, Any]) -> SideFile:
    entries = (({"content": text}, _checked_id(id, text)) for text, id in content.items() if text)
    return SideFile(name, numbered=[read_added_token(*entry) for entry in entries])


def _model_config(name: str, content: dict[str, Any]) -> SideFile:
    return SideFile(
        name,
        role_ids=_role_ids(content),
        tokenizer_class=field(content, "tokenizer_class", str, default=""),
        model_type=field(content, "model_type", str, default=""),
        transformers_version=str(content.get("transformers_version") or ""),
    )


def _template_json(name: str, content: dict[str, Any]) -> SideFile:
    return SideFile(name, chat_templates=_chat_templates(content))


def _jinja_files(files: Mapping[str, Path]) -> SideFile:
    usual = folders.matching(files, folders.CHAT_TEMPLATE)[:1]
    named = sorted(folders.matching(files, f"{folders.NAMED_TEMPLATES}/*.jinja"))
    templates = {}
    for file in usual + named:
        if files[file].stat().st_size:
            name = "default" if file in usual else PurePosixPath(file).stem
            templates[name] = read_text(files[file])
    return SideFile(" and ".join(usual + named), chat_templates=templates)


def _side(content: dict[str, Any], key: str) -> Side | None:
    side = field(content, key, str, default="").strip().lower()
    return choice({key: side}, key, ("left", "right")) if side else None


def _chat_templates(content: dict[str, Any]) -> dict[str, str]:
    given = field(content, "chat_template", str, list, dict, default={})
    if isinstance(given, list):
        given = {field(entry, "name", str): field(entry, "template", str) for entry in given}
    by_name = {"default": given} if isinstance(given, str) else given
    return {name: text for name in by_name if (text := field(by_name, name, str, default=""))}


def _numbered_tokens(content: dict[str, Any]) -> list[AddedToken] | None:
    if (entries := field(content, "added_tokens_decoder", dict, default=None)) is None:
        return None
    tokens = []
    for id, entry in entries.items():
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


def _roles(content: dict[str, Any]) -> dict[str, AddedToken | None]:
    """Any key such as `image_token` names one. A flag such as `add_bos_token` does not."""

    def names_one(key: str, value: Any) -> bool:
        is_token = isinstance(value, str) or (isinstance(value, dict) and "content" in value)
        return key in USUAL_ROLES or (key.endswith("_token") and is_token)

    return {
        key: _named_token(value, key) for key, value in content.items() if names_one(key, value)
    }


def _named_token(entry: Any, key: str) -> AddedToken | None:
    if entry is None:
        return None
    if isinstance(expect(entry, f'A token in "{key}"', str, dict), str):
        entry = {"content": entry}
    token = read_added_token(entry | {"special": True})
    return token if token.content else None


def _role_ids(content: dict[str, Any]) -> dict[str, list[int]]:
    # The file describes the model and may hold anything. Some write -1 for none.
    roles = {}
    for role, (key, *_) in ROLE_KEYS.items():
        value = content.get(f"{key}_id")
        values = value if isinstance(value, list) else [value]
        if ids := [id for id in values if type(id) is int and id >= 0]:
            roles[role] = ids
    return roles
