"""Environments for peers whose requirements clash with the project's."""

import subprocess
import sys
import sysconfig
import venv
import zlib
from pathlib import Path

from tests.support.downloads import Unavailable, cached


def python_with(requirements):
    """An interpreter that has `requirements`, and this one's packages where they do not clash."""
    if not requirements:
        return sys.executable

    def fill(folder):
        venv.create(folder, symlinks=True)
        packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
        # Borrowing spares a second TensorFlow, and keeps its version the same for everyone.
        (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
        install = [folder / "bin" / "python", "-m", "pip", "install", "--quiet", *requirements]
        result = subprocess.run(install, capture_output=True, text=True)
        if result.returncode:
            reason = result.stderr.strip()[-200:]
            raise Unavailable(f"{' '.join(requirements)} cannot be installed: {reason}")

    key = zlib.crc32(repr((sys.prefix, requirements)).encode())
    return cached(f"environment-{key:08x}", fill) / "bin" / "python"
