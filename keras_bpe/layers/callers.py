"""Finds out on whose behalf a layer is called. Keras does not tell it, so this reads the stack.

Keras's converters go on after an op that they lack, and write a file that cannot run or is wrong.
So a layer must know which format is being written.
"""

import inspect
import sys
import traceback
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import keras

from keras_bpe.spec import steps

OLDEST_OPSET = 12  # Before it, ONNX cannot gather within each row.

_CONVERTED_FORMATS = ("litert", "onnx", "openvino")
_SEQUENTIAL_BUILD = inspect.unwrap(keras.Sequential.build).__code__


class _Target(NamedTuple):
    format: str
    opset: int | None


def is_loading() -> bool:
    """Whether Keras is rebuilding a stored model, and so repeats the calls that it recorded."""
    loaders = keras.Model.from_config, keras.Sequential.from_config
    return _locals_of(keras.saving.deserialize_keras_object, *loaders) is not None


def is_sequential_choosing_its_input() -> bool:
    """Whether a `Sequential` without an `Input` is what reads the property that calls this."""
    frames = traceback.walk_stack(inspect.currentframe())
    return any(frame.f_code is _SEQUENTIAL_BUILD for frame, _ in islice(frames, 2, 3))


def check_string_layer(layer: keras.layers.Layer) -> None:
    if (target := _current_target()) and target.format in _CONVERTED_FORMATS:
        raise ValueError(
            f"{type(layer).__name__} works on strings, with ops that format={target.format!r} "
            "lacks. Build the model on keras_bpe.DeviceTokenizer, which takes UTF-8 bytes and "
            'exports to "litert" and "onnx".'
        )


def check_device_layer(host_steps: Sequence[steps.Normalizer]) -> None:
    """`host_steps` are those that `to_bytes` does, and that nobody will do for the file."""
    if not (target := _current_target()):
        return
    if host_steps:
        raise ValueError(
            "The exported model would need text that is already normalized. Before the app makes "
            f"the bytes, it must {', then '.join(map(_as_task, host_steps))}. Once it does, say "
            "so with DeviceTokenizer(..., app_normalizes=True), or assign that to the layer."
        )
    if target.format == "openvino":
        raise ValueError('DeviceTokenizer is not tested in "openvino". Export to "onnx" instead.')
    if target.format not in _CONVERTED_FORMATS:
        return
    if keras.backend.backend() != "tensorflow":
        # PyTorch's tracer, for one, would keep the number of turns that each loop took on a sample.
        raise ValueError(
            f"DeviceTokenizer exports to {target.format!r} only on the TensorFlow backend. Save "
            "the model as a .keras file, and export that with KERAS_BACKEND=tensorflow."
        )
    if target.opset is not None and target.opset < OLDEST_OPSET:
        raise ValueError(
            f"DeviceTokenizer needs an opset_version of {OLDEST_OPSET} or more. "
            f"Received: {target.opset}"
        )


def _current_target() -> _Target | None:
    if arguments := _locals_of(keras.Model.export):
        return _Target(arguments["format"], arguments["kwargs"].get("opset_version"))
    tf = sys.modules.get("tensorflow")
    if tf and _locals_of(tf.saved_model.save, keras.export.ExportArchive.write_out):
        return _Target("tf_saved_model", None)
    return None


def _locals_of(*functions: Callable[..., Any]) -> dict[str, Any] | None:
    """The variables of the innermost running call of one of these."""
    codes = [inspect.unwrap(function).__code__ for function in functions]
    frames = (frame for frame, _ in traceback.walk_stack(None))
    return next((frame.f_locals for frame in frames if frame.f_code in codes), None)


def _as_task(step: steps.Normalizer) -> str:
    match step:
        case steps.UnicodeForm(form):
            return f"normalize to {form}"
        case steps.Lowercase():
            return "lowercase each character by itself"
        case steps.SpacesAroundHan():
            return "put a space on either side of each Chinese character"
        case steps.CharacterMap() | steps.Precompiled():
            return "apply the model's SentencePiece character map"
        case steps.Replace(pattern, content):
            return f"replace each match of `{pattern}` with {content!r}"
        case _:
            return f"apply {step}"
