"""Tells an address, such as `s3://bucket/key`, from a path on this machine."""

import os
import re
from pathlib import Path, PurePath

PathLike = str | os.PathLike[str]

_SCHEME = "[A-Za-z][A-Za-z0-9+]+"  # One letter is a drive on Windows.


def address_of(name: PathLike) -> str | None:
    """The address that `name` spells, or `None` for a local path."""
    text = os.fspath(name)
    if isinstance(name, PurePath):  # It has made one slash of the two.
        text = re.sub(f"^({_SCHEME}):/", r"\1://", name.as_posix())
    if re.match(f"({_SCHEME}::)+{_SCHEME}://|(s3|gs|hf):/[^/]", text):
        raise ValueError(
            f"{text!r:.200} is neither a local path nor a plain address such as s3://bucket/key. "
            "An address has one scheme and two slashes."
        )
    return text if re.match(f"{_SCHEME}://", text) else None


def local_output(name: PathLike) -> Path:
    """Refuses an address, which would become a local folder with a name such as `s3:`."""
    if address := address_of(name):
        raise ValueError(
            f"{address} is an address, and this is written only to a local path. "
            "Write it there, and then upload it."
        )
    return Path(name)
