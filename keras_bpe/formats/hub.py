"""Fetches a model's tokenizer files from the Hugging Face hub, or finds them in its cache."""

import glob
import re
import time
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from keras_bpe.formats import folders
from keras_bpe.plumbing.errors import errors_naming

_LOG_IN = "For a private or gated model, run `hf auth login`."
_WAITS = (1, 2, 4, 8, 8)  # In seconds, as in huggingface_hub's own downloads.
_PATIENT_TIMEOUT = 60  # Likewise, for a retry where there is no cache to fall back on.
_LONGEST_WAIT = 300  # The hub counts requests in windows of five minutes.
# By name, since huggingface_hub's HTTP library differs between its versions.
_BROKEN_CONNECTION = ("TimeoutException", "NetworkError", "RemoteProtocolError")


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
    patient = False
    for attempt in count():
        try:
            return _fetched(name, subfolder, options, patient)
        except _NoTokenizer:
            raise
        except Exception as error:  # What a failed connection raises depends on its version.
            cached = _cached(name, subfolder, options)
            files = cached.files if cached and not cached.lacking else {}
            if attempt >= _retries(error, has_cache=bool(files)):
                if not files:
                    raise _failure(name, error, cached) from None
                break
            patient = not files
            time.sleep(max(_WAITS[attempt], _wait_asked_for(error)))
    return files


class _NoTokenizer(ValueError):
    """The hub did answer, and its list of files is what is wrong."""


class _Moved(OSError):
    """The repository got another commit between two requests."""


def _fetched(name: str, subfolder: str, options: dict[str, Any], patient: bool) -> dict[str, Path]:
    import huggingface_hub as hub

    access = {key: options[key] for key in ("revision", "token")}
    timeout = max(hub.constants.HF_HUB_ETAG_TIMEOUT, _PATIENT_TIMEOUT if patient else 0)
    info = hub.HfApi().model_info(name, timeout=timeout, **access)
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
    # Where a request of its own fails, `snapshot_download` settles for an older commit.
    if not cached or cached.lacking or cached.commit != info.sha:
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


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """huggingface_hub may have wrapped an error in others."""
    while error is not None:
        yield error
        error = error.__cause__


def _answer(error: Exception) -> Any:
    answers = (getattr(cause, "response", None) for cause in _causes(error))
    return next((answer for answer in answers if answer is not None), None)


def _status(error: Exception) -> int:
    return getattr(_answer(error), "status_code", 0)


def _is_a(error: Exception, *names: str) -> bool:
    return any(kind.__name__ in names for cause in _causes(error) for kind in type(cause).__mro__)


def _is_busy(error: Exception) -> bool:
    return isinstance(error, _Moved) or _status(error) in (408, 429) or _status(error) >= 500


def _retries(error: Exception, has_cache: bool) -> int:
    if _is_busy(error):
        return len(_WAITS)
    # With a cache, a machine without a network must not wait, nor one behind a firewall for long.
    if not _is_a(error, *_BROKEN_CONNECTION) or (has_cache and _is_a(error, "ConnectError")):
        return 0
    return 2 if has_cache else len(_WAITS)


def _wait_asked_for(error: Exception) -> int:
    """In seconds. `RateLimit` reads as `"api";r=0;t=55` once no request remains."""
    headers = getattr(_answer(error), "headers", {})
    asked = re.search(r"\br=0;\s*t=(\d{1,9})", headers.get("RateLimit", "")) or re.fullmatch(
        r"(\d{1,9})", headers.get("Retry-After", "")
    )
    return min(int(asked[1]) + 1, _LONGEST_WAIT) if asked else 0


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
    if _is_busy(error) or (_is_a(error, *_BROKEN_CONNECTION) and not _is_a(error, "ConnectError")):
        return OSError(f"The hub cannot serve {name!r} now ({reason}). Try again later.")
    return FileNotFoundError(
        f"{name!r} is no file or folder here, and cannot be downloaded ({reason}). Check the "
        "spelling and the connection."
    )
