"""Finds a tokenizer's files, tells their format by their content, and reads them."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypedDict, Unpack

import numpy as np

from keras_bpe.formats import classes, folders, hub
from keras_bpe.formats.files import read_bytes
from keras_bpe.formats.gguf import read_gguf
from keras_bpe.formats.gguf_header import is_gguf
from keras_bpe.formats.keras_hub_preset import is_preset, read_preset
from keras_bpe.formats.loaded import Format, Loaded
from keras_bpe.formats.pair import Pair
from keras_bpe.formats.precedence import with_side_files
from keras_bpe.formats.rank_file import RankOptions, is_rank_file, read_rank_file
from keras_bpe.formats.sentencepiece_model import is_sentencepiece, read_sentencepiece
from keras_bpe.formats.side_files import (
    SideFile,
    SideFiles,
    read_side_files,
    settings_in_tokenizer_json,
)
from keras_bpe.formats.tekken import read_tekken
from keras_bpe.formats.tokenizer_json import misnumbered_tokens, read_tokenizer_json
from keras_bpe.plumbing.addresses import PathLike
from keras_bpe.plumbing.collector import collector_paused
from keras_bpe.plumbing.errors import errors_naming
from keras_bpe.plumbing.json_values import brief, parse_object
from keras_bpe.spec.description import Spec

_FORMATS = (
    "a tokenizer.json, a vocab.json with its merges.txt, a tiktoken rank file, "
    "a SentencePiece model, a tekken.json, a GGUF file or a keras-hub preset"
)
_WITH_A_CLASS = (Format.TOKENIZER_JSON, Format.SENTENCEPIECE)
_JSON_START = re.compile(rb"(\xef\xbb\xbf)?\s*[{\[]")
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_FILE_NAME = re.compile(r".*\.(json|txt|bpe|gguf|tiktoken|model(\.v\w+)?)", re.IGNORECASE)


class LoadOptions(TypedDict, total=False):
    """How to find and read a tokenizer's files. `Tokenizer.from_pretrained` says what each does."""

    revision: str | None
    subfolder: str | None
    token: str | bool | None
    cache_dir: PathLike | None
    encoding: str | None
    pattern: str | None
    special_tokens: Mapping[str, int] | Sequence[str] | None


def load(source: PathLike, **options: Unpack[LoadOptions]) -> Loaded:
    """Reads a tokenizer in any supported format.

    Args:
        source: A file, a folder, or the name of a model on the Hugging Face hub. A file of a
            model's folder is read with the side files around it.

    Raises:
        FileNotFoundError: If there is no such source, or it holds no tokenizer.
        ValueError: If a file is damaged, or describes what cannot be reproduced exactly.
    """
    for name in ("pattern", "subfolder", "revision"):
        if not isinstance(value := options.get(name), str | None):
            raise ValueError(f"`{name}` must be a string. Received: {brief(value)}")
    main, files = _locate(source, options)
    for_ranks = RankOptions(
        options.get("pattern"), options.get("special_tokens"), options.get("encoding")
    )
    with collector_paused():
        try:
            sides = read_side_files(files)
        except ValueError as error:
            if not Path(source).is_file():
                raise
            raise ValueError(
                f"{error} To read {source} alone, copy it to an empty folder."
            ) from None
        if len(main) == 1:
            return _load_file(main[0], sides, for_ranks, source)
        pair, full = Pair.read(*main), folders.matching(files, "tokenizer.json")
        if full and for_ranks.pattern is None:  # That file has the steps which the pair lacks.
            return _in_place_of(pair, _load_file(files[full[0]], sides, for_ranks, source))
        return _load_pair(pair, sides, for_ranks, source)


def _load_pair(pair: Pair, sides: SideFiles, options: RankOptions, source: PathLike) -> Loaded:
    options.forbid(but_pattern=True)
    sources = {
        "format": Format.PAIR.value,
        "vocabulary": pair.vocabulary.name,
        "merges": pair.merges.name,
    }
    with errors_naming(source):
        name = classes.class_name(sides.config, sides.model_config, is_byte_level=False)
        named_in = sides.config if sides.config.tokenizer_class else sides.model_config
        with errors_naming(*[named_in.name] * (name is not None)):
            spec, kind = pair.with_steps(name, options.pattern)
        loaded = with_side_files(Loaded(spec, sources), sides, SideFile(""), kind)
    pair.check_is_whole(loaded.spec)
    return loaded


def _load_file(path: Path, sides: SideFiles, options: RankOptions, source: PathLike) -> Loaded:
    with errors_naming(path):
        loaded, settings = _read_file(path, options)
    kind = classes.TokenizerClass()
    if loaded.sources["format"] in _WITH_A_CLASS:
        name = classes.class_name(sides.config, sides.model_config, loaded.spec.model.byte_level)
        kind = classes.CLASSES.get(name or "", kind)
        if loaded.sources["format"] == Format.SENTENCEPIECE:
            with errors_naming(source):
                classes.check_keeps_ids(name, sides.config, sides.model_config)
    with errors_naming(source):
        return with_side_files(loaded, sides, settings, kind)


def _in_place_of(pair: Pair, full: Loaded) -> Loaded:
    ours, theirs = (
        spec.model.without_merges_into(full.spec.added_ids).merges[:2]
        for spec in (pair.spec, full.spec)
    )
    if not (pair.spec.ids.items() <= full.spec.ids.items() and np.array_equal(ours, theirs)):
        raise ValueError(
            f"{pair.vocabulary} and its merges differ from the tokenizer.json beside them. Name "
            "the folder to load that, or move the pair to a folder of its own."
        )
    return full


def _locate(source: PathLike, options: LoadOptions) -> tuple[list[Path], dict[str, Path]]:
    """Returns the one or two main files, and all that belong with them by their names."""
    if not isinstance(source, str | os.PathLike) or source == "":
        raise ValueError(f"Expected a file, a folder or a hub name. Received: {brief(source)}")
    path, subfolder = Path(os.path.expanduser(source)), options.get("subfolder") or ""
    if path.exists() and not (path := path / subfolder).exists():
        raise FileNotFoundError(f"{source} has no subfolder {subfolder!r}. Check the name.")
    named = []
    if path.is_dir():
        files = folders.files_in(path)
    elif path.exists():
        named = _with_sibling(path)
        files = folders.files_in(path.parent) if folders.belongs_to_its_folder(path) else {}
    elif name := _hub_name(source):
        access = {key: options.get(key) for key in ("revision", "token", "cache_dir")}
        files = hub.download(name, subfolder, **access)
    else:
        raise FileNotFoundError(f"There is no file or folder {str(source)!r}. Check the path.")
    with errors_naming(source):
        if folders.UNFINISHED in files:
            raise ValueError(
                "Saving into this folder was interrupted, so its files may not belong together. "
                "Save it again."
            )
        main = named or [files[name] for name in folders.main_files(files)]
    if not main:
        raise FileNotFoundError(
            f"{source} holds no BPE tokenizer. Expected {_FORMATS}. If it is in a folder further "
            "down, name that as `subfolder`."
        )
    return main, files


def _hub_name(source: PathLike) -> str | None:
    """The repository that `source` may name, also in keras-hub's spelling `hf://owner/model`."""
    if not isinstance(source, str):
        return None
    name = source.removeprefix("hf://")
    is_file = name == source and _FILE_NAME.fullmatch(name)
    return name if _HUB_NAME.fullmatch(name) and not is_file else None


def _with_sibling(path: Path) -> list[Path]:
    """Completes a file such as vocab.json or gpt2-merges.txt to the pair that it is half of."""
    for pair in folders.PAIRS:
        for half in pair:
            if path.name.lower().endswith(half):
                prefix = path.name.lower().removesuffix(half)
                files = {file.name.lower(): file for file in path.parent.iterdir()}
                files[path.name.lower()] = path
                if all(prefix + name in files for name in pair):
                    return [files[prefix + name] for name in pair]
    return [path]


def _read_file(path: Path, options: RankOptions) -> tuple[Loaded, SideFile]:
    """Returns the tokenizer, and what the file says about its use."""

    def loaded(
        format: Format, spec: Spec, conflicts: Iterable[str] = (), settings: SideFile | None = None
    ) -> tuple[Loaded, SideFile]:
        if format != Format.RANKS:
            options.forbid(but_pattern=format in (Format.GGUF, Format.PRESET))
        sources = {"format": format.value, "vocabulary": path.name, "merges": path.name}
        return Loaded(spec, sources, list(conflicts)), settings or SideFile(path.name)

    if is_gguf(path):
        return loaded(Format.GGUF, read_gguf(path, options.pattern))
    data = read_bytes(path)
    if is_rank_file(data):
        return loaded(Format.RANKS, read_rank_file(data, options))
    if is_sentencepiece(data):
        return loaded(Format.SENTENCEPIECE, read_sentencepiece(data))
    content = parse_object(data) if _JSON_START.match(data) else {}
    if is_preset(content):
        return loaded(Format.PRESET, read_preset(content, path.parent, options.pattern))
    if isinstance(content.get("config"), dict):
        return loaded(Format.TEKKEN, read_tekken(content))
    if isinstance(content.get("model"), dict):
        spec = read_tokenizer_json(content)
        conflicts = (
            f"{text!r} has id {id} by its place in {path.name}, but its entry there says "
            f"{declared}. Following its place, as Hugging Face does."
            for text, id, declared in misnumbered_tokens(content, spec)
        )
        return loaded(
            Format.TOKENIZER_JSON, spec, conflicts, settings_in_tokenizer_json(path.name, content)
        )
    raise ValueError(f"Expected {_FORMATS}. This file starts with {data[:30]!r}.")
