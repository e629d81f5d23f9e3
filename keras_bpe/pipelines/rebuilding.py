"""Runs a job on a model in a child process, whose Keras has the TensorFlow backend.

Keras exports from PyTorch only through torch_xla. From JAX it writes a program that is compiled
again for each shape, and only for one kind of device. A model that was rebuilt has neither limit.
"""

import inspect
import json
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cloudpickle
import keras

from keras_bpe.pipelines.on_ids import parts_of

_JOB, _MODEL, _FAILURE = "job.pickle", "model.keras", "failure.txt"
_ADVICE = (
    "To be exported from {}, a model is saved, and rebuilt on TensorFlow. So it must load from a "
    ".keras file, and its layers must compute with keras.ops."
)


def on_tensorflow(job: Callable[[keras.Model], None], model: keras.Model) -> None:
    """`job` is pickled. The files pass through a folder that only this user can open."""
    advice = _ADVICE.format(keras.backend.backend())
    parts = list(parts_of(model))
    if wrapped := [part for part in parts if isinstance(part, keras.layers.TorchModuleWrapper)]:
        raise ValueError(f"The layer {wrapped[0].name!r} is a module of PyTorch's. {advice}")
    with tempfile.TemporaryDirectory() as folder:
        try:
            model.save(Path(folder, _MODEL))
            payload = cloudpickle.dumps((job, _own_objects(model, parts)))
        except (NotImplementedError, TypeError, pickle.PicklingError) as error:
            raise ValueError(f"{advice} {error}") from error
        Path(folder, _JOB).write_bytes(payload)
        environment = {
            "KERAS_BACKEND": "tensorflow",
            "CUDA_VISIBLE_DEVICES": "",  # This process has the GPU's memory.
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        }
        command = [sys.executable, "-P", "-m", __name__, folder]
        child = subprocess.run(command, env=os.environ | environment, capture_output=True)
        if child.returncode:
            failure = Path(folder, _FAILURE)
            cause = failure.read_bytes() if failure.exists() else child.stderr[-2000:]
            raise ValueError(f"{advice} That failed: {cause.decode(errors='replace')}")


def _own_objects(model: keras.Model, parts: list[Any]) -> dict[str, Any]:
    """The user's classes and functions that the model's config names, registered or not.

    cloudpickle takes those of a script or a notebook along, and the child imports the others.
    """
    config = json.dumps(keras.saving.serialize_keras_object(model))
    found = {part if inspect.isfunction(part) else type(part) for part in parts}
    named = {keras.saving.get_registered_name(each): each for each in found}
    return {
        name: each
        for name, each in (keras.saving.get_custom_objects() | named).items()
        if json.dumps(name) in config and each.__module__.split(".")[0] not in ("builtins", "keras")
    }


def _main(folder: Path) -> None:
    try:
        job, own_objects = pickle.loads((folder / _JOB).read_bytes())
        # The parent has just written both files, from a model that it was running.
        job(keras.saving.load_model(folder / _MODEL, own_objects, compile=False, safe_mode=False))
    except Exception as error:
        while error.__cause__ or error.__context__:  # Keras wraps it in the whole config.
            error = error.__cause__ or error.__context__  # type: ignore[assignment]
        (folder / _FAILURE).write_text(f"{type(error).__name__}: {error!s:.2000}", "utf-8")
        sys.exit(1)


if __name__ == "__main__":
    _main(Path(sys.argv[1]))
