"""Fetches a model's tokenizer files from the Hugging Face hub, or finds them in its cache."""

from pathlib import Path

from keras_bpe.formats.folders import needed_files


def download(name: str, revision: str | None) -> dict[str, Path]:
    """Returns where the files are that the tokenizer of the repository `name` needs."""
    import huggingface_hub as hub
    from huggingface_hub import errors

    try:
        names = needed_files(hub.list_repo_files(name, revision=revision))
        return {file: Path(hub.hf_hub_download(name, file, revision=revision)) for file in names}
    except Exception as error:  # What a failed connection raises depends on the hub's version.
        if cached := _cached(name, revision):
            return cached
        missing = isinstance(error, errors.RepositoryNotFoundError | errors.RevisionNotFoundError)
        reason = str(error).strip().partition("\n")[0]
        raise FileNotFoundError(
            f"{name!r} is no file or folder here, and the Hugging Face hub "
            + ("has no such model that you may read" if missing else "did not provide it")
            + f" ({type(error).__name__}: {reason}). Check the spelling and the connection; "
            "for a private or gated model, run `hf auth login`."
        ) from None


def _cached(name: str, revision: str | None) -> dict[str, Path]:
    import huggingface_hub as hub

    try:
        folder = Path(hub.snapshot_download(name, revision=revision, local_files_only=True))
    except (OSError, ValueError):
        return {}
    return {file: folder / file for file in needed_files(path.name for path in folder.iterdir())}
