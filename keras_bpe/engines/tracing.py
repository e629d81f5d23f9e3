"""Tells what TensorFlow is tracing: above all, whether that graph will stay in this process.

Neither TensorFlow nor Keras says so. This goes by the names of the graph and of those around it,
and takes any that it does not know for a user's function, which its owner may save.
"""

import traceback
from collections.abc import Iterator

import tensorflow as tf

_DATASET_FUNCTION = "Dataset_"
_SHAPE_INFERENCE = "scratch_graph"  # Keras throws it away.
_KERAS_STEPS = ("one_step_on_data", "multi_step_on_")
_KERAS_LOOPS = {"fit", "evaluate", "predict", "train_on_batch", "test_on_batch", "predict_on_batch"}


def stays_in_this_process() -> bool:
    """So it does directly within a function of `tf.data`, or within a step that Keras runs."""
    known = (_DATASET_FUNCTION, _SHAPE_INFERENCE, *(_KERAS_STEPS if _is_keras_running() else ()))
    return (
        tf.inside_function()
        and tf.compat.v1.executing_eagerly_outside_functions()
        and all(graph.is_control_flow_graph or graph.name.startswith(known) for graph in _graphs())
        and not _has_remote_devices()
    )


def is_in_a_dataset() -> bool:
    return any(graph.name.startswith(_DATASET_FUNCTION) for graph in _graphs())


def is_in_default_signature() -> bool:
    return any(graph.name == "serving_default" for graph in _graphs())


def keep_from_being_saved() -> None:
    """Keras keeps its traced steps as attributes of the model, where somebody could pick one up."""
    for graph in _graphs():
        if graph.name.startswith(_KERAS_STEPS):
            graph.mark_as_unsaveable(
                "Keras traced this step with the op of keras_bpe's kernel, which other processes "
                'lack. Export the model itself, or give the tokenizer engine="graph".'
            )


def _graphs() -> Iterator[tf.Graph]:
    """The function that is being traced, and those that it lies within."""
    graph = tf.compat.v1.get_default_graph()
    while graph.building_function:
        yield graph
        graph = graph.outer_graph


def _is_keras_running() -> bool:
    return any(
        frame.f_code.co_name in _KERAS_LOOPS
        and frame.f_globals.get("__name__", "").startswith("keras.")
        for frame, _ in traceback.walk_stack(None)
    )


def _has_remote_devices() -> bool:
    """Such as a TPU's hosts, or parameter servers. A dataset may be placed on any of them."""
    devices = (tf.DeviceSpec.from_string(it.name) for it in tf.config.list_logical_devices())
    return len({(device.job, device.replica, device.task) for device in devices}) > 1
