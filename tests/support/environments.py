"""Environments for installs, and for peers whose requirements clash with the project's."""

import subprocess
import sys
import sysconfig
import venv
import zlib
from pathlib import Path

from tests.support.downloads import Unavailable, cached


def python_with(requirements, borrow=True):
    """An interpreter that has `requirements`, and this one's packages where they do not clash."""
    if not requirements:
        return sys.executable

    def fill(folder):
        python = new_environment(folder, borrow)
        result = pip(python, "install", *requirements)
        if result.returncode:
            reason = result.stderr.strip()[-200:]
            raise Unavailable(f"{' '.join(requirements)} cannot be installed: {reason}")

    key = zlib.crc32(repr((sys.prefix, requirements, borrow)).encode())
    return cached(f"environment-{key:08x}", fill) / "bin" / "python"


def new_environment(folder, borrow=True):
    """Returns its interpreter. Borrowing this one's packages spares a second TensorFlow."""
    venv.create(folder, symlinks=True, with_pip=not borrow)
    if borrow:
        packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
        (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin" / "python"


def pip(python, *arguments, **options):
    command = [python, "-m", "pip", "--quiet", *arguments]
    return subprocess.run(command, capture_output=True, text=True, **options)
