"""Writes output whole or not at all: aside first, then renamed into place."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from keras_bpe.formats.files import PathLike


@contextmanager
def whole_file(path: PathLike) -> Iterator[Path]:
    """Yields a path to write to, which becomes `path` if the block succeeds."""
    target = Path(path)
    if target.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Name a file to write.")
    if target.exists() and not target.is_file():
        yield target  # A pipe or a device, such as /dev/stdout, must not be replaced.
        return
    target = target.resolve()
    with _scratch_beside(target) as scratch:
        draft = scratch / target.name
        yield draft
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


@contextmanager
def whole_folder(path: PathLike) -> Iterator[Path]:
    """Yields an empty folder, which replaces `path` and all in it if the block succeeds."""
    target = Path(path).resolve()
    if target.exists() and not target.is_dir():
        raise NotADirectoryError(f"{path} is a file. Name a folder to write.")
    with _scratch_beside(target) as scratch:
        draft, old = scratch / "new", scratch / "old"
        draft.mkdir()
        yield draft
        try:
            if target.exists():
                target.rename(old)
            draft.rename(target)
        except BaseException:
            if old.exists() and not target.exists():
                old.rename(target)
            raise


@contextmanager
def _scratch_beside(target: Path) -> Iterator[Path]:
    """A private folder on the target's file system. What is made in it has normal permissions."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.parent) as scratch:
        yield Path(scratch)
