"""Runs code in a fresh interpreter."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]
WITHOUT_FRAMEWORKS = "import sys; sys.modules.update(keras=None, tensorflow=None, jax=None)\n"


def run_python(code, *arguments, **environment):
    """Returns what the code printed last, read as JSON."""
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **environment}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stderr[-3000:]
    return json.loads(result.stdout.splitlines()[-1])
