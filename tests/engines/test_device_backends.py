"""Runs the tests of `device/` on each backend, in processes that end with what XLA compiled.

With `--integration`, JAX takes the hard cases of each family, NumPy the made-up tokenizers, and
PyTorch a few real ones, all without TensorFlow. That one takes the models, and CLIP. With
`--everything`, each takes every kind of test.
"""

import importlib.util
import os
import subprocess
import sys

import pytest

from tests.support.processes import ROOT

WITHOUT_TENSORFLOW = "import sys; sys.modules['tensorflow'] = None; "
PYTEST = "import pytest; raise SystemExit(pytest.main())"


@pytest.mark.integration
@pytest.mark.parametrize("backend", ["jax", "numpy", "torch", "tensorflow"])
def test_backend(backend, request, everything):
    if not importlib.util.find_spec(backend):
        pytest.skip(f"{backend} is not installed")
    flags = list(filter(request.config.getoption, ["--everything", "--require-downloads"]))
    environment = {**os.environ, "KERAS_BACKEND": backend, "OMP_NUM_THREADS": "1"}
    code = PYTEST if everything or backend == "tensorflow" else WITHOUT_TENSORFLOW + PYTEST
    folder = ROOT / "tests" / "engines" / "device"
    for tests in sorted(folder.glob("test_*.py")) if everything else [folder]:
        command = [sys.executable, "-c", code, "-q", tests, *flags]
        result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, (result.stdout + result.stderr)[-6000:]
