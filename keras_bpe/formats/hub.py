"""Fetches a model's tokenizer files from the Hugging Face hub, or finds them in its cache."""

from pathlib import Path

from keras_bpe.formats.files import errors_naming
from keras_bpe.formats.folders import needed_files

_LOG_IN = "For a private or gated model, run `hf auth login`."


def download(name: str, revision: str | None) -> dict[str, Path]:
    """Returns where the files are that the tokenizer of the repository `name` needs."""
    import huggingface_hub as hub

    # What a failed connection raises depends on the version of huggingface_hub.
    try:
        listing = hub.list_repo_files(name, revision=revision)
    except Exception as error:
        if cached := _cached(name, revision):
            return cached
        reason = _reason(error)
        raise FileNotFoundError(
            f"{name!r} is no file or folder here, and the Hugging Face hub did not list it "
            f"({reason}). Check the spelling and the connection. {_LOG_IN}"
        ) from None
    with errors_naming(name):
        files = needed_files(listing)
    try:
        # The main files come last, so that a cache that has them has the side files too.
        return {
            file: Path(hub.hf_hub_download(name, file, revision=revision)) for file in files[::-1]
        }
    except Exception as error:
        raise OSError(f"The download of {name!r} failed ({_reason(error)}). {_LOG_IN}") from None


def _cached(name: str, revision: str | None) -> dict[str, Path]:
    import huggingface_hub as hub

    try:
        # Asking for no file accepts a snapshot that lacks the weights.
        snapshot = hub.snapshot_download(
            name, revision=revision, local_files_only=True, allow_patterns=[]
        )
    except (OSError, ValueError):
        return {}
    paths = {path.name: path for path in Path(snapshot).iterdir()}
    return {file: paths[file] for file in needed_files(paths)}


def _reason(error: Exception) -> str:
    first_line, *_ = str(error).strip().split("\n")
    return f"{type(error).__name__}: {first_line}"
