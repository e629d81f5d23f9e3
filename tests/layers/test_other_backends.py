from importlib.util import find_spec

import pytest

from tests.support.processes import run_pytest


@pytest.mark.integration
@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_the_layer_and_the_embedding(backend):
    if not find_spec(backend):
        pytest.skip(f"{backend} is not installed")
    files = "tests/layers/on_other_backends.py", "tests/layers/test_beside_keras_embedding.py"
    # Rebuilding a model is the same from either, and starts TensorFlow several times.
    chosen = () if backend == "torch" else ("-k", "not own_layers")
    run_pytest(*files, *chosen, KERAS_BACKEND=backend)
