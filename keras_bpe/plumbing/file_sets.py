"""Replaces several files of a folder together. A run that is killed midway can be completed."""

import shutil
import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from keras_bpe.plumbing.atomic import DRAFT_PREFIX, make_ready, whole_folder

_PENDING = f"{DRAFT_PREFIX}files-"


def replace_files(folder: Path, contents: Mapping[str, bytes | None], notice: Path) -> None:
    """`None` removes a file. The `notice` exists while the folder has both old and new ones.

    A link is replaced itself, since what it leads to may be shared, as in Hugging Face's cache.
    """
    if taken := [name for name in contents if (folder / name).is_dir()]:
        raise IsADirectoryError(f"{folder / taken[0]} is a folder, and stands in a file's place.")
    pending = folder / f"{_PENDING}{uuid.uuid4().hex}"
    with whole_folder(pending) as drafts:
        for name, content in contents.items():
            draft = drafts / ("remove" if content is None else "write") / name
            draft.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(content or b"")
            make_ready(draft, folder / name)
    notice.write_text("A tokenizer was being saved here. Save it again, which removes this.\n")
    _carry_out(pending)
    notice.unlink(missing_ok=True)


def complete_interrupted(folder: Path, notice: Path) -> None:
    """Finishes what `replace_files` had begun, if anything."""
    if notice.exists() and (interrupted := sorted(folder.glob(f"{_PENDING}*"))):
        for pending in interrupted:
            _carry_out(pending)
        notice.unlink(missing_ok=True)


def _carry_out(pending: Path) -> None:
    """Another process that saves to the same folder may be doing so too."""
    for action in "write", "remove":
        with suppress(FileNotFoundError):
            for draft in sorted(filter(Path.is_file, (pending / action).rglob("*"))):
                target = pending.parent / draft.relative_to(pending / action)
                with suppress(FileNotFoundError):
                    if action == "write":
                        target.parent.mkdir(exist_ok=True)
                        draft.replace(target)
                    else:
                        target.unlink()
    shutil.rmtree(pending, ignore_errors=True)
