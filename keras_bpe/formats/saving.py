"""Writes a Spec as Hugging Face's files."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import orjson

from keras_bpe.formats import component_writing
from keras_bpe.formats.atomic import whole_file
from keras_bpe.formats.files import PathLike, collector_paused
from keras_bpe.formats.folders import CHAT_FILES
from keras_bpe.formats.portable import portable
from keras_bpe.formats.side_files import ORDINARY_ROLES, ROLE_KEYS
from keras_bpe.formats.tied_ranks import in_list_order
from keras_bpe.formats.tokenizer_json import FLAGS
from keras_bpe.spec.description import AddedToken, Spec
from keras_bpe.spec.model import Model


@collector_paused()
def save_tokenizer_json(spec: Spec, path: PathLike) -> None:
    """Writes a tokenizer.json that gives the same ids, or raises a ValueError that says why not."""
    _write({Path(path): _tokenizer_json(portable(spec))})


@collector_paused()
def save_folder(spec: Spec, folder: PathLike) -> None:
    """Writes tokenizer.json and tokenizer_config.json. Files of the model itself are left alone."""
    if Path(folder).is_file():
        raise NotADirectoryError(f"{folder} is a file. Name a folder to write.")
    spec = portable(spec)
    files = {"tokenizer.json": _tokenizer_json(spec), "tokenizer_config.json": _config(spec)}
    # Loading would mix in what an earlier tokenizer left in these.
    older: dict[str, dict[str, Any]] = {
        "special_tokens_map.json": _role_names(spec),
        "added_tokens.json": {token.content: token.id for token in spec.added_tokens},
    }
    files |= {name: content for name, content in older.items() if Path(folder, name).exists()}
    _write({Path(folder, name): content for name, content in files.items()})
    for name in CHAT_FILES:  # The template is in the config now, and these would compete with it.
        Path(folder, name).unlink(missing_ok=True)


def _write(files: dict[Path, dict[str, Any]]) -> None:
    with ExitStack() as stack:
        for path, content in files.items():
            options = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY
            stack.enter_context(whole_file(path)).write_bytes(orjson.dumps(content, option=options))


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
        "continuing_subword_prefix": None,
        "end_of_word_suffix": None,
        "fuse_unk": model.fuse_unknown,
        "byte_fallback": model.byte_fallback,
        "ignore_merges": model.ignore_merges,
        "vocab": model.ids,
        "merges": [(tokens[left], tokens[right]) for left, right in pairs],
    }


def _entry(token: AddedToken) -> dict[str, Any]:
    return {name: getattr(token, name) for name in ("content", *FLAGS)}


def _config(spec: Spec) -> dict[str, Any]:
    names = _role_names(spec)
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "clean_up_tokenization_spaces": False,
        **names,
        "added_tokens_decoder": {str(token.id): _entry(token) for token in spec.added_tokens},
    }
    if spec.chat_template is not None:
        config["chat_template"] = spec.chat_template
    ordinary = {
        f"{key}_id": id for key, id in _role_ids(spec).items() if id is not None and not names[key]
    }
    return config | ({ORDINARY_ROLES: ordinary} if ordinary else {})


def _role_ids(spec: Spec) -> dict[str, int | None]:
    return {key: getattr(spec, f"{role}_id") for role, (key, *_) in ROLE_KEYS.items()}


def _role_names(spec: Spec) -> dict[str, str | None]:
    specials: dict[int | None, str] = {id: text for text, id in spec.special_ids.items()}
    return {key: specials.get(id) for key, id in _role_ids(spec).items()}
