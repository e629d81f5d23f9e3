"""Writes a Spec as Hugging Face's files."""

import re
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import orjson

from keras_bpe.formats import component_writing, recipes
from keras_bpe.formats.addresses import local_output
from keras_bpe.formats.atomic import whole_file
from keras_bpe.formats.earlier_files import EarlierFiles
from keras_bpe.formats.files import PathLike, collector_paused
from keras_bpe.formats.folders import CHAT_TEMPLATE, NAMED_TEMPLATES, PRESET_ASSETS, UNFINISHED
from keras_bpe.formats.portable import portable
from keras_bpe.formats.post_processors import roberta_template
from keras_bpe.formats.side_files import ORDINARY_ROLES, ROLE_KEYS
from keras_bpe.formats.tied_ranks import in_list_order
from keras_bpe.formats.tokenizer_json import FLAGS
from keras_bpe.spec import steps
from keras_bpe.spec.description import AddedToken, Spec
from keras_bpe.spec.model import Model

_GENERATION_CONFIG = "generation_config.json"


@collector_paused()
def save_tokenizer_json(spec: Spec, path: PathLike) -> None:
    """Writes a tokenizer.json that gives the same ids, or raises a ValueError that says why not."""
    content = _as_json(_tokenizer_json(portable(spec)))
    with whole_file(path) as draft:
        draft.write_bytes(content)


@collector_paused()
def save_folder(spec: Spec, folder: PathLike) -> None:
    """Writes tokenizer.json and its side files. Other files and keys stay, if they can."""
    folder = local_output(folder)
    if folder.is_file():
        raise NotADirectoryError(f"{folder} is a file. Name a folder to write.")
    if (folder / PRESET_ASSETS[0]).parent.is_dir():
        raise FileExistsError(
            f"{folder} is a keras-hub preset, whose tokenizer.json this would replace. "
            "Name another folder."
        )
    files = _files(portable(spec), folder)
    notice = folder / UNFINISHED
    with ExitStack() as renames:
        for name, content in files.items():
            if content is not None:
                renames.enter_context(whole_file(folder / name)).write_bytes(content)
        notice.write_text("A tokenizer was being saved here. Save it again, which removes this.\n")
    for name, content in files.items():
        if content is None:
            (folder / name).unlink(missing_ok=True)
    notice.unlink()


def _files(spec: Spec, folder: Path) -> dict[str, bytes | None]:
    """What to write, or with `None`, to remove."""
    earlier = EarlierFiles(folder, spec)
    config = _config(spec, earlier.surviving_keys("tokenizer_config.json"))
    files: dict[str, bytes | None] = {
        "tokenizer.json": _as_json(_tokenizer_json(spec)),
        "tokenizer_config.json": _as_json(config),
    }
    # Loading would mix in what an earlier tokenizer left in these.
    token_map = earlier.surviving_keys("special_tokens_map.json") | _role_names(spec)
    template = spec.chat_template
    older = {
        "special_tokens_map.json": _as_json(token_map),
        "added_tokens.json": _as_json({token.content: token.id for token in spec.added_tokens}),
        "chat_template.json": _as_json({"chat_template": template}) if template else None,
    }
    files |= {name: content for name, content in older.items() if (folder / name).exists()}
    if (folder / CHAT_TEMPLATE).exists() or (folder / NAMED_TEMPLATES).exists():
        files |= dict.fromkeys(earlier.stale_templates()) | _jinja_files(spec)
    return files | _generation_config(spec, earlier)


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


def _generation_config(spec: Spec, earlier: EarlierFiles) -> dict[str, bytes]:
    """The only file that can list several end tokens. It is the model's, so its own ends stay."""
    ends = [id for id in dict.fromkeys([spec.end_id, *spec.preferences.end_ids]) if id is not None]
    config = earlier.surviving_keys(_GENERATION_CONFIG)
    if set(ends) <= set(_listed(config.get("eos_token_id", ends[:1]))):
        return {}
    # It was written for another tokenizer, perhaps one with other ids.
    usual = {"bos_token_id": spec.start_id, "pad_token_id": spec.pad_id}
    for key in [key for key in config if key.endswith("_token_id") and config[key] is not None]:
        ids = [id for id in map(earlier.new_id, _listed(config[key])) if id is not None]
        config[key] = ids if isinstance(config[key], list) else next(iter(ids), usual.get(key))
    own_ends = _listed(config.get("eos_token_id"))
    if set(own_ends) & set(ends):
        ends = list(dict.fromkeys(own_ends + ends))
    return {_GENERATION_CONFIG: _as_json((config or usual) | {"eos_token_id": ends})}


def _listed(ids: Any) -> list[int]:
    return [id for id in (ids if isinstance(ids, list) else [ids]) if isinstance(id, int)]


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
        "vocab": model.ids,
        "merges": [(tokens[left], tokens[right]) for left, right in pairs],
    }


def _entry(token: AddedToken) -> dict[str, Any]:
    return {name: getattr(token, name) for name in ("content", *FLAGS)}


def _config(spec: Spec, earlier: dict[str, Any]) -> dict[str, Any]:
    names, preferences = _role_names(spec), spec.preferences
    config = {
        "tokenizer_class": "CLIPTokenizer" if _is_clip(spec) else "PreTrainedTokenizerFast",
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
        "allowed_special": preferences.allowed_special,  # Our own key.
        "split_special_tokens": preferences.split_special_tokens,
        ORDINARY_ROLES: ordinary,
    }
    if spec.model.byte_level:  # A class that config.json stands for would take it for false.
        optional["add_prefix_space"] = steps.PrefixSpace() in spec.pre_tokenizers
    return {
        key: value for key, value in (config | optional).items() if value or key not in optional
    }


def _is_clip(spec: Spec) -> bool:
    """Only that class of transformers makes the suffix a space in decoding."""
    clip = recipes.named("clip")
    own = spec.model.end_of_word_suffix, spec.pre_tokenizers, spec.normalizers
    if own != ("</w>", clip.pre_tokenizers, clip.normalizers):
        return False
    start, end = spec.start_id, spec.end_id
    return start is not None and end is not None and spec.template == roberta_template(start, end)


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
