"""Fetches a model's tokenizer files from the Hugging Face hub, or finds them in its cache."""

import glob
import time
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from keras_bpe.formats import folders
from keras_bpe.formats.files import errors_naming

_LOG_IN = "For a private or gated model, run `hf auth login`."
_WAITS = (1, 2, 4, 8, 8)  # In seconds, as in huggingface_hub's own downloads.


class _Snapshot(NamedTuple):
    """What the cache holds of one commit. `lacking` are files that it needs, or may need."""

    commit: str
    files: dict[str, Path]
    lacking: list[str]


def download(name: str, subfolder: str, **options: Any) -> dict[str, Path]:
    """Returns where the files are that the tokenizer of the repository `name` needs.

    They are all of one commit, and none is left out. `options` are huggingface_hub's `revision`,
    `token` and `cache_dir`.
    """
    waits = iter(_WAITS)
    while True:
        try:
            return _fetched(name, subfolder, options)
        except Exception as error:  # What a failed connection raises depends on its version.
            if isinstance(error, _NoTokenizer):
                raise
            cached = _cached(name, subfolder, options)
            if cached and cached.files and not cached.lacking:
                return cached.files
            if not (_may_pass(error) and (wait := next(waits, None)) is not None):
                raise _failure(name, error, cached) from None
        time.sleep(wait)


class _NoTokenizer(ValueError):
    """The hub did answer, and its list of files is what is wrong."""


class _Moved(OSError):
    """The repository got another commit between two requests."""


def _fetched(name: str, subfolder: str, options: dict[str, Any]) -> dict[str, Path]:
    import huggingface_hub as hub

    access = {key: options[key] for key in ("revision", "token")}
    info = hub.HfApi().model_info(name, timeout=hub.constants.HF_HUB_ETAG_TIMEOUT, **access)
    try:
        with errors_naming(name):
            needed = _needed((file.rfilename for file in info.siblings or ()), subfolder)
    except ValueError as error:
        raise _NoTokenizer(*error.args) from None
    if not needed:
        return {}
    cached = _cached(name, subfolder, options)
    if not cached or cached.commit != info.sha or cached.lacking or set(needed) - set(cached.files):
        patterns = [glob.escape(str(PurePosixPath(subfolder, file))) for file in needed]
        hub.snapshot_download(name, allow_patterns=patterns, **options)
        cached = _cached(name, subfolder, options)
    if not cached or cached.lacking:
        raise _Moved("the repository changed during the download")
    return cached.files


def _cached(name: str, subfolder: str, options: dict[str, Any]) -> _Snapshot | None:
    import huggingface_hub as hub

    place = {key: options[key] for key in ("revision", "cache_dir")}
    try:
        # Asking for no file accepts a snapshot that lacks the weights.
        root = Path(hub.snapshot_download(name, local_files_only=True, allow_patterns=[], **place))
    except (OSError, ValueError):
        return None
    place["revision"] = root.name
    try:
        needed = _needed((file.path for file in hub.get_cached_repo_tree(name, **place)), subfolder)
        unknown = []
    except hub.errors.CachedRepoTreeNotFoundError:
        # Files that were fetched one by one come without a list. The cache notes those not found.
        needed = _needed((path.relative_to(root).as_posix() for path in root.rglob("*")), subfolder)
        unknown = [
            file
            for file in ("tokenizer.json", *folders.SIDE_FILES)
            if not hub.try_to_load_from_cache(name, str(PurePosixPath(subfolder, file)), **place)
        ]
    files = {file: root / subfolder / file for file in needed}
    absent = [file for file, path in files.items() if not path.exists()]
    return _Snapshot(root.name, files, absent + unknown)


def _needed(paths: Iterable[str], subfolder: str) -> list[str]:
    within = (path for path in map(PurePosixPath, paths) if path.is_relative_to(subfolder))
    return folders.needed_files(str(path.relative_to(subfolder)) for path in within)


def _status(error: BaseException | None) -> int | None:
    """That of the hub's answer, which huggingface_hub may have wrapped in another error."""
    if error is None:
        return None
    return getattr(getattr(error, "response", None), "status_code", None) or _status(
        error.__cause__
    )


def _may_pass(error: Exception) -> bool:
    status = _status(error) or 0
    return isinstance(error, _Moved) or status in (408, 429) or status >= 500


def _failure(name: str, error: Exception, cached: _Snapshot | None) -> OSError:
    reason = f"{type(error).__name__}: {' '.join(str(error).split()):.600}"
    if _status(error) in (401, 403, 404):
        return FileNotFoundError(
            f"{name!r} is no file or folder here, and the Hugging Face hub does not give it "
            f"({reason}). Check the spelling. {_LOG_IN}"
        )
    if cached and cached.files:
        return OSError(
            f"{name!r} cannot be downloaded ({reason}), and the cache lacks files that may change "
            f"its tokens: {', '.join(cached.lacking)}. Load it once while the hub can be reached. "
            f"Or, to do without them, load the folder {next(iter(cached.files.values())).parent}."
        )
    if _may_pass(error):
        return OSError(f"The hub cannot serve {name!r} now ({reason}). Try again later.")
    return FileNotFoundError(
        f"{name!r} is no file or folder here, and cannot be downloaded ({reason}). Check the "
        "spelling and the connection."
    )
