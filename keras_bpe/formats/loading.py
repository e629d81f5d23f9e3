"""Finds a tokenizer's files, tells their format by their content, and reads them."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypedDict, TypeGuard, Unpack

from keras_bpe.formats import conventions, folders, hub
from keras_bpe.formats.files import PathLike, collector_paused, errors_naming, read_bytes
from keras_bpe.formats.gguf import read_gguf
from keras_bpe.formats.gguf_header import is_gguf
from keras_bpe.formats.json_values import brief, parse_object
from keras_bpe.formats.keras_hub_preset import is_preset, read_preset
from keras_bpe.formats.loaded import Format, Loaded
from keras_bpe.formats.precedence import with_side_files
from keras_bpe.formats.rank_file import RankOptions, is_rank_file, read_rank_file
from keras_bpe.formats.sentencepiece_model import is_sentencepiece, read_sentencepiece
from keras_bpe.formats.side_files import SideFile, read_side_file
from keras_bpe.formats.tekken import read_tekken
from keras_bpe.formats.tokenizer_json import misnumbered_tokens, read_tokenizer_json
from keras_bpe.spec.description import Spec

_FORMATS = (
    "a tokenizer.json, a vocab.json with its merges.txt, a tiktoken rank file, "
    "a SentencePiece model, a tekken.json, a GGUF file or a keras-hub preset"
)
_WITH_A_TEMPLATE = (Format.TOKENIZER_JSON, Format.GGUF, Format.PRESET)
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
        source: A file, a folder, or the name of a model on the Hugging Face hub. A file is read
            without the side files around it.

    Raises:
        FileNotFoundError: If there is no such source, or it holds no tokenizer.
        ValueError: If a file is damaged, or describes what cannot be reproduced exactly.
    """
    for name in ("pattern", "subfolder", "revision"):
        if not isinstance(value := options.get(name), str | None):
            raise ValueError(f"`{name}` must be a string. Received: {brief(value)}")
    main, side_paths = _locate(source, options)
    for_ranks = RankOptions(
        options.get("pattern"), options.get("special_tokens"), options.get("encoding")
    )
    with collector_paused():
        sides = {name: read_side_file(name, side_paths.get(name)) for name in folders.SIDE_FILES}
        config = sides["tokenizer_config.json"]
        model_class = (config.tokenizer_class or sides["config.json"].tokenizer_class).lower()
        usual_tokens = []
        if len(main) == 2:
            for_ranks.forbid()
            loaded = _read_pair(main[0], main[1], model_class, config)
            usual_tokens = conventions.usual_special_tokens(loaded.spec)
        else:
            with errors_naming(main[0]):
                loaded = _read_file(main[0], for_ranks)
        with errors_naming(source):
            loaded = with_side_files(loaded, sides, usual_tokens)
    if loaded.sources["format"] not in _WITH_A_TEMPLATE:
        loaded.spec = replace(
            loaded.spec, template=conventions.usual_template(loaded.spec, model_class, config)
        )
    return loaded


def _locate(source: PathLike, options: LoadOptions) -> tuple[list[Path], dict[str, Path]]:
    """Returns the one or two main files, and the side files by their usual names."""
    if not isinstance(source, str | os.PathLike) or source == "":
        raise ValueError(f"Expected a file, a folder or a hub name. Received: {brief(source)}")
    path, subfolder = Path(os.path.expanduser(source)), options.get("subfolder") or ""
    if path.exists() and not (path := path / subfolder).exists():
        raise FileNotFoundError(f"{source} has no subfolder {subfolder!r}. Check the name.")
    if path.is_dir():
        files = {file.name: file for file in path.iterdir() if not file.is_dir()}
    elif path.exists():
        return _with_sibling(path), {}
    elif _may_be_hub_name(source):
        access = {name: options.get(name) for name in ("revision", "token", "cache_dir")}
        files = hub.download(source, subfolder, **access)
    else:
        raise FileNotFoundError(f"There is no file or folder {str(source)!r}. Check the path.")
    with errors_naming(source):
        if folders.UNFINISHED in files:
            raise ValueError(
                "Saving into this folder was interrupted, so its files may not belong together. "
                "Save it again."
            )
        main = folders.main_files(files)
    if not main:
        raise FileNotFoundError(
            f"{source} holds no BPE tokenizer. Expected {_FORMATS}. If it is in a folder further "
            "down, name that as `subfolder`."
        )
    sides = ((name, folders.matching(files, name)) for name in folders.SIDE_FILES)
    return [files[name] for name in main], {name: files[found[0]] for name, found in sides if found}


def _may_be_hub_name(source: PathLike) -> TypeGuard[str]:
    return (
        isinstance(source, str)
        and bool(_HUB_NAME.fullmatch(source))
        and not _FILE_NAME.fullmatch(source)
    )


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


def _read_pair(vocabulary: Path, merges: Path, model_class: str, config: SideFile) -> Loaded:
    spec = conventions.read_with_usual_steps(
        vocabulary, merges, model_class, bool(config.add_prefix_space)
    )
    sources = {"format": Format.PAIR.value, "vocabulary": vocabulary.name}
    return Loaded(spec, sources | {"merges": merges.name}, conventions.doubts(config))


def _read_file(path: Path, options: RankOptions) -> Loaded:
    def loaded(format: Format, spec: Spec, conflicts: Iterable[str] = ()) -> Loaded:
        if format != Format.RANKS:
            options.forbid(but_pattern=format in (Format.GGUF, Format.PRESET))
        sources = {"format": format.value, "vocabulary": path.name, "merges": path.name}
        return Loaded(spec, sources, list(conflicts))

    if is_gguf(path):
        return loaded(Format.GGUF, *read_gguf(path, options.pattern))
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
        return loaded(Format.TOKENIZER_JSON, spec, conflicts)
    raise ValueError(f"Expected {_FORMATS}. This file starts with {data[:30]!r}.")
