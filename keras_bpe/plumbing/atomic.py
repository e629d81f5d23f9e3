"""Writes output whole or not at all: aside first, then renamed into place."""

import os
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from keras_bpe.plumbing.addresses import PathLike, local_output

DRAFT_PREFIX = ".partial-"
_NOT_LOCKED = OSError, NotImplementedError  # Another holds it, or the file system has no locks.


@contextmanager
def whole_file(path: PathLike, sweeps: bool = True) -> Iterator[Path]:
    """Yields a path to write to, which becomes `path` if the block succeeds.

    If it `sweeps`, it then lists the folder, and removes what killed writes of this file left.
    """
    target = local_output(path)
    if target.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Name a file to write.")
    if target.exists() and not target.is_file():
        yield target  # A pipe or a device, such as /dev/stdout, must not be replaced.
        return
    target = target.resolve()
    with _scratch_beside(target, sweeps) as scratch:
        draft = scratch / f"new{target.suffix}"
        yield draft
        make_ready(draft, target)
        draft.replace(target)


def make_ready(draft: Path, target: Path) -> None:
    """Puts a written file on the disk, with the permissions of the one that it is to replace."""
    with open(draft, "rb+") as file:
        os.fsync(file.fileno())  # Or a power cut could keep the name and lose the content.
    if target.exists():
        shutil.copymode(target, draft)


@contextmanager
def whole_folder(path: PathLike) -> Iterator[Path]:
    """Yields an empty folder, which replaces `path` and all in it if the block succeeds."""
    target = local_output(path).resolve()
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
def _scratch_beside(target: Path, sweeps: bool = True) -> Iterator[Path]:
    """A private folder on the target's file system. What is made in it has normal permissions.

    It is locked while in use. So one that is not locked is what a killed run left, and goes once
    the target is written. Until then it may hold the only copy of an earlier output.
    """
    from filelock import FileLock  # Here, since only writing should wait for it.

    target.parent.mkdir(parents=True, exist_ok=True)
    prefix = f"{DRAFT_PREFIX}{zlib.crc32(os.fsencode(target.name)):08x}-"
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix=prefix, dir=target.parent))
        with suppress(*_NOT_LOCKED):
            stack.enter_context(FileLock(Path(scratch, "lock"), timeout=0))
        yield Path(scratch)
    for other in target.parent.glob(f"{prefix}*") if sweeps else ():
        with suppress(*_NOT_LOCKED):
            with FileLock(other / "lock", timeout=0):
                pass
            shutil.rmtree(other)
