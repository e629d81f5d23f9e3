"""Writes a Spec as Hugging Face's files."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import orjson

from keras_bpe.formats import component_writing
from keras_bpe.formats.class_choice import class_for
from keras_bpe.formats.config_ids import ids_in
from keras_bpe.formats.earlier_files import MOVES_KEY, EarlierFiles
from keras_bpe.formats.folders import CHAT_TEMPLATE, NAMED_TEMPLATES, PRESET_ASSETS, UNFINISHED
from keras_bpe.formats.portable import portable
from keras_bpe.formats.renumbering import end_ids
from keras_bpe.formats.side_files import ORDINARY_ROLES, ROLE_KEYS, ROW_OPTIONS_KEY, read_config
from keras_bpe.formats.tied_ranks import in_list_order
from keras_bpe.formats.tokenizer_json import FLAGS
from keras_bpe.plumbing.addresses import PathLike, local_output
from keras_bpe.plumbing.atomic import whole_file
from keras_bpe.plumbing.collector import collector_paused
from keras_bpe.plumbing.errors import errors_naming
from keras_bpe.plumbing.file_sets import complete_interrupted, replace_files
from keras_bpe.spec import steps
from keras_bpe.spec.description import AddedToken, Spec
from keras_bpe.spec.model import Model

_CONFIG, _GENERATION_CONFIG = "tokenizer_config.json", "generation_config.json"


@collector_paused()
def save_tokenizer_json(spec: Spec, path: PathLike) -> None:
    """Writes a tokenizer.json that gives the same ids, or raises a ValueError that says why not."""
    content = _as_json(_tokenizer_json(portable(spec)))
    with whole_file(path) as draft:
        draft.write_bytes(content)


@collector_paused()
def save_folder(spec: Spec, folder: PathLike, row_options: Mapping[str, Any] | None = None) -> None:
    """Writes tokenizer.json and its side files, and makes the folder's other files agree.

    If that cannot be done, it raises a ValueError before it writes anything.
    """
    folder = local_output(folder)
    if folder.is_file():
        raise NotADirectoryError(f"{folder} is a file. Name a folder to write.")
    if (folder / PRESET_ASSETS[0]).parent.is_dir():
        raise FileExistsError(
            f"{folder} is a keras-hub preset, whose tokenizer.json this would replace. "
            "Name another folder."
        )
    if re.search(r"/models--[^/]+/snapshots/[0-9a-f]{40}(/|$)", folder.resolve().as_posix()):
        raise PermissionError(
            f"{folder} is in Hugging Face's cache, where every program expects the hub's own "
            "files. Save into a copy of it."
        )
    complete_interrupted(folder, folder / UNFINISHED)
    replace_files(folder, _files(spec, folder, dict(row_options or {})), folder / UNFINISHED)


def _files(spec: Spec, folder: Path, row_options: dict[str, Any]) -> dict[str, bytes | None]:
    """What to write, or with `None`, to remove."""
    earlier, spec = EarlierFiles(folder, spec), portable(spec)
    config = _config(spec, earlier.surviving_keys(_CONFIG), row_options)
    model_configs = _model_configs(spec, earlier)
    config |= {MOVES_KEY: earlier.moves} if earlier.moves else {}
    with errors_naming(folder / _CONFIG):
        as_read = read_config(_CONFIG, config)
    config["tokenizer_class"] = class_for(spec, as_read, earlier.model_config())
    files: dict[str, bytes | None] = {
        "tokenizer.json": _as_json(_tokenizer_json(spec)),
        _CONFIG: _as_config(config),
    }
    # Loading would mix in what an earlier tokenizer left in these.
    token_map = earlier.surviving_keys("special_tokens_map.json") | _role_names(spec)
    template = spec.chat_template
    older = {
        "special_tokens_map.json": _as_config(token_map),
        "added_tokens.json": _as_json({token.content: token.id for token in spec.added_tokens}),
        "chat_template.json": _as_json({"chat_template": template}) if template else None,
    }
    files |= {name: content for name, content in older.items() if (folder / name).exists()}
    if (folder / CHAT_TEMPLATE).exists() or (folder / NAMED_TEMPLATES).exists():
        files |= dict.fromkeys(earlier.stale_templates()) | _jinja_files(spec)
    return files | dict.fromkeys(earlier.stale_vocabularies()) | model_configs


def _jinja_files(spec: Spec) -> dict[str, bytes | None]:
    """Where a folder has any, transformers reads no template from the config."""
    files = {CHAT_TEMPLATE: spec.chat_template.encode() if spec.chat_template else None}
    for name, source in spec.preferences.named_templates.items():
        if not re.fullmatch(r"\w[\w .-]*", name):
            raise ValueError(
                f"A chat template's name, {name!r}, is no file name. Use a new folder."
            )
        files[f"{NAMED_TEMPLATES}/{name}.jinja"] = source.encode()
    return files


def _model_configs(spec: Spec, earlier: EarlierFiles) -> dict[str, bytes]:
    """Only those that change."""
    configs = earlier.renumbered_configs()
    configs[_GENERATION_CONFIG] = _with_end_ids(configs.get(_GENERATION_CONFIG, {}), spec)
    files = {name: _as_config(config) for name, config in configs.items()}
    return {name: new for name, new in files.items() if new != _as_config(earlier.content(name))}


def _with_end_ids(config: dict[str, Any], spec: Spec) -> dict[str, Any]:
    """Only a generation config can list several. It is the model's, so its own ends stay."""
    ends = end_ids(spec)
    own_ends = ids_in("eos_token_id", config.get("eos_token_id", ends[:1]))
    if set(ends) <= set(own_ends):
        return config
    if set(own_ends) & set(ends):
        ends = list(dict.fromkeys(own_ends + ends))
    usual = {"bos_token_id": spec.start_id, "pad_token_id": spec.pad_id}
    return (config or usual) | {"eos_token_id": ends}


def _as_config(content: dict[str, Any]) -> bytes:
    """As transformers writes it. orjson would lose an `Infinity`, or fail on a length of 1e30."""
    text = json.dumps(content, indent=2, ensure_ascii=False, default=int)
    return f"{text}\n".encode(errors="backslashreplace")


def _as_json(content: dict[str, Any]) -> bytes:
    options = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY
    return orjson.dumps(content, option=options)


def _tokenizer_json(spec: Spec) -> dict[str, Any]:
    return {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": [{"id": token.id, **_entry(token)} for token in spec.added_tokens],
        "normalizer": component_writing.normalizer(spec),
        "pre_tokenizer": component_writing.pre_tokenizer(spec),
        "post_processor": component_writing.post_processor(spec),
        "decoder": component_writing.decoder(spec),
        "model": _model(spec.model),
    }


def _model(model: Model) -> dict[str, Any]:
    merges, tokens = in_list_order(model), model.tokens
    pairs = zip(merges.left.tolist(), merges.right.tolist(), strict=True)
    return {
        "type": "BPE",
        "dropout": None,
        "unk_token": None if model.unknown_id is None else tokens[model.unknown_id],
        "continuing_subword_prefix": model.continuing_subword_prefix or None,
        "end_of_word_suffix": model.end_of_word_suffix or None,
        "fuse_unk": model.fuse_unknown,
        "byte_fallback": model.byte_fallback,
        "ignore_merges": model.ignore_merges,
        "vocab": _vocabulary(model),
        "merges": [(tokens[left], tokens[right]) for left, right in pairs],
    }


def _vocabulary(model: Model) -> dict[str, int]:
    """transformers' `len` counts entries. So an unused id, as Whisper has, gets the empty one."""
    has_one_unused_id = model.tokens.count("") == 1
    return {token: id for id, token in enumerate(model.tokens)} if has_one_unused_id else model.ids


def _entry(token: AddedToken) -> dict[str, Any]:
    return {name: getattr(token, name) for name in ("content", *FLAGS)}


def _config(spec: Spec, earlier: dict[str, Any], row_options: dict[str, Any]) -> dict[str, Any]:
    names, preferences = _role_names(spec), spec.preferences
    config = {
        "clean_up_tokenization_spaces": False,
        **earlier,
        **names,
        "padding_side": preferences.padding_side,
        "truncation_side": preferences.truncation_side,
        "added_tokens_decoder": {str(token.id): _entry(token) for token in spec.added_tokens},
    }
    ordinary = {
        f"{key}_id": id for key, id in _role_ids(spec).items() if id is not None and not names[key]
    }
    optional = {
        "chat_template": _chat_templates(spec, earlier.get("chat_template")),
        "chat_control_tokens": [spec.tokens[id] for id in preferences.marker_ids],
        "model_max_length": preferences.model_max_length or earlier.get("model_max_length"),
        "allowed_special": list(preferences.allowed_special),  # Our own key.
        "split_special_tokens": preferences.split_special_tokens,
        "vocab_size": "vocab_size" in earlier and len(spec.tokens),
        ROW_OPTIONS_KEY: row_options,
        ORDINARY_ROLES: ordinary,
    }
    if spec.model.byte_level:  # A class that config.json stands for would take it for false.
        optional["add_prefix_space"] = steps.PrefixSpace() in spec.pre_tokenizers
    config = {
        key: value for key, value in (config | optional).items() if value or key not in optional
    }
    if "chat_template" in config and config.pop("split_special_tokens", False):
        config["allowed_special"] = []  # With its own key, transformers would spell markers out.
    return config


def _chat_templates(spec: Spec, earlier: Any) -> Any:
    """One template, or a list of named ones. Those of an `earlier` list under other names stay."""
    by_name = {"default": spec.chat_template, **spec.preferences.named_templates}
    entries = [{"name": name, "template": source} for name, source in by_name.items() if source]
    if entries and isinstance(earlier, list):
        named = (entry for entry in earlier if isinstance(entry, dict))
        entries += [entry for entry in named if str(entry.get("name")) not in by_name]
    return (
        entries if any(entry.get("name") != "default" for entry in entries) else spec.chat_template
    )


def _role_ids(spec: Spec) -> dict[str, int | None]:
    return {key: getattr(spec, f"{role}_id") for role, (key, *_) in ROLE_KEYS.items()}


def _role_names(spec: Spec) -> dict[str, str | None]:
    specials: dict[int | None, str] = {id: text for text, id in spec.special_ids.items()}
    ids = _role_ids(spec) | dict(spec.preferences.other_roles)
    guessed = spec.preferences.guessed_roles
    return {key: None if key in guessed else specials.get(id) for key, id in ids.items()}
