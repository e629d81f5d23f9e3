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


def succeeds(*command, **environment):
    """Runs a command in the repository's root, and returns what it printed."""
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **environment}
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-5000:] + result.stderr[-2000:]
    return result.stdout


def run_pytest(*arguments, python=sys.executable, **environment):
    """For tests that need another back end, or other versions."""
    options = "-q", "-p", "no:cacheprovider", "--everything", "--tb=short"
    succeeds(python, "-m", "pytest", *options, *arguments, **environment)
