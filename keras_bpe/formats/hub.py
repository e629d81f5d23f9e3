"""Fetches a model's tokenizer files from the Hugging Face hub, or finds them in its cache."""

import warnings
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from keras_bpe.formats.files import errors_naming
from keras_bpe.formats.folders import SIDE_FILES, needed_files

_LOG_IN = "For a private or gated model, run `hf auth login`."
_CONFIG = "tokenizer_config.json"


def download(name: str, subfolder: str, **options: Any) -> dict[str, Path]:
    """Returns where the files are that the tokenizer of the repository `name` needs.

    `options` are huggingface_hub's `revision`, `token` and `cache_dir`.
    """
    import huggingface_hub as hub

    def path_of(file: str) -> str:
        return str(PurePosixPath(subfolder, file))

    # What a failed connection raises depends on the version of huggingface_hub.
    try:
        access = {key: options[key] for key in ("revision", "token")}
        info = hub.model_info(name, timeout=hub.constants.HF_HUB_ETAG_TIMEOUT, **access)
    except Exception as error:
        if cached := _cached(name, subfolder, options):
            return cached
        raise FileNotFoundError(
            f"{name!r} is no file or folder here, and the Hugging Face hub did not list it "
            f"({_reason(error)}). Check the spelling and the connection. {_LOG_IN}"
        ) from None
    paths = (PurePosixPath(file.rfilename) for file in info.siblings or ())
    listing = [str(path.relative_to(subfolder)) for path in paths if path.is_relative_to(subfolder)]
    with errors_naming(name):
        files = needed_files(listing)
    try:
        if files and _CONFIG not in listing:  # Asking makes the cache note that there is none.
            with suppress(hub.errors.EntryNotFoundError):
                hub.hf_hub_download(name, path_of(_CONFIG), **options)
        # The main files come last, so that a cache that has them has the side files too.
        return {
            file: Path(hub.hf_hub_download(name, path_of(file), **options)) for file in files[::-1]
        }
    except Exception as error:
        raise OSError(f"The download of {name!r} failed ({_reason(error)}). {_LOG_IN}") from None


def _cached(name: str, subfolder: str, options: dict[str, Any]) -> dict[str, Path]:
    import huggingface_hub as hub

    place = {key: options[key] for key in ("revision", "cache_dir")}
    try:
        # Asking for no file accepts a snapshot that lacks the weights.
        snapshot = hub.snapshot_download(name, local_files_only=True, allow_patterns=[], **place)
    except (OSError, ValueError):
        return {}
    folder = Path(snapshot, subfolder)
    paths = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*")}
    files = {file: paths[file] for file in needed_files(paths)}
    never_fetched = [
        file
        for file in SIDE_FILES
        if hub.try_to_load_from_cache(name, str(PurePosixPath(subfolder, file)), **place) is None
    ]
    if files and _CONFIG in never_fetched:
        warnings.warn(
            f"The hub is out of reach, and its cache never fetched these files of {name!r}, if it "
            f"has them: {', '.join(never_fetched)}. The special tokens and the chat template may "
            "be missing. Load it once while online.",
            stacklevel=1,
        )
    return files


def _reason(error: Exception) -> str:
    """The hub's own words, such as where to ask for access, on one line."""
    return f"{type(error).__name__}: {' '.join(str(error).split()):.600}"
