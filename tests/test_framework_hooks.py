"""Some things count on how Keras and TensorFlow behave. If that changes, these tests say which."""

import keras
import pytest
import tensorflow as tf

from keras_bpe import Tokenizer, library
from keras_bpe.core.vocabulary import setup_of
from keras_bpe.engines import tracing
from keras_bpe.layers import callers
from keras_bpe.layers.exported_tables import ExportedTables
from keras_bpe.spec import steps
from keras_bpe.tensors import arrays
from tests.support.processes import run_python


@pytest.mark.integration
def test_the_import_hook_registers_the_layers_and_the_ops():
    code = """
        import json, keras_bpe, tensorflow as tf, keras
        from keras_bpe.library import is_built
        op = is_built() and tf.Graph().op_def_for_type("KerasBpeEncode").name
        print(json.dumps([op, "keras_bpe>BytePairTokenizer" in keras.saving.get_custom_objects()]))
    """
    assert run_python(code) == [library.is_built() and "KerasBpeEncode", True]


class Checking(keras.layers.Layer):
    def __init__(self, check):
        super().__init__()
        self.check = check

    def call(self, numbers):
        self.check(self)
        return numbers + 1


def checking_model(check):
    model = keras.Sequential([keras.Input(()), Checking(check)])
    model(tf.zeros(1))  # Outside an export, no check fails.
    return model


def test_the_export_format_check_sees_the_format_and_the_opset(tmp_path):
    model = checking_model(callers.check_string_layer)
    with pytest.raises(ValueError, match="format='onnx'"):
        model.export(str(tmp_path / "model.onnx"), format="onnx")
    model = checking_model(lambda _: callers.check_device_layer(()))
    with pytest.raises(ValueError, match="opset_version of 12 or more. Received: 9"):
        model.export(str(tmp_path / "model.onnx"), format="onnx", opset_version=9)


def test_the_export_format_check_sees_other_ways_to_a_saved_model(tmp_path):
    model = checking_model(lambda _: callers.check_device_layer([steps.Lowercase()]))
    archive, module = keras.export.ExportArchive(), tf.Module()
    archive.add_endpoint("serve", model.call, [tf.TensorSpec([1])])
    module.serve = tf.function(model.call, input_signature=[tf.TensorSpec([1])])
    for save in archive.write_out, lambda folder: tf.saved_model.save(module, folder):
        with pytest.raises(ValueError, match="must lowercase"):
            save(str(tmp_path))


def test_the_loading_check_sees_a_model_being_rebuilt():
    seen = []

    class Noting(keras.layers.Layer):
        def compute_output_spec(self, numbers):
            seen.append(callers.is_loading())
            return keras.KerasTensor(numbers.shape)

        def call(self, numbers):
            return numbers

    model = keras.Model(numbers := keras.Input(()), Noting()(numbers))
    with keras.saving.custom_object_scope({"Noting": Noting}):
        keras.Model.from_config(model.get_config())
        keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(model))
    assert seen == [False, True, True]


def test_the_executor_trick_keeps_a_loop_from_being_lowered():
    def attributes(loop):
        traced = tf.function(lambda: loop(lambda n: n < 3, lambda n: [n + 1]), autograph=False)
        assert traced() == [3]
        nodes = traced.get_concrete_function().graph.as_graph_def().node
        return next(node.attr for node in nodes if node.op.endswith("While"))

    assert attributes(lambda *parts: tf.while_loop(*parts, [0]))["_lower_using_switch_merge"].b
    assert not attributes(lambda *parts: arrays.loop(*parts, 0))["_lower_using_switch_merge"].b


def test_the_names_of_graphs_tell_which_stay_in_the_process():
    seen = []

    def noting(_):
        seen.append(tracing.stays_in_this_process())

    model, numbers = checking_model(noting), tf.zeros(2)
    model.compile(loss="mse", jit_compile=False)
    data = tf.data.Dataset.from_tensors(numbers)
    for stays, run in [
        (True, lambda: data.map(model)),
        (True, lambda: model.evaluate(numbers, numbers, verbose=0)),
        (True, lambda: model.predict(numbers, verbose=0)),
        (False, lambda: tf.function(model)(numbers)),
        (False, lambda: tf.function(lambda: data.map(model)).get_concrete_function()),
    ]:
        seen.clear()
        run()
        assert set(seen) == {stays}


def test_an_export_reads_a_modules_properties_before_it_lists_what_that_tracks(tmp_path):
    setup = setup_of(Tokenizer({"a": 0}, []))
    tables = ExportedTables(setup)
    assert not hasattr(tables, "tables")
    tf.saved_model.save(tables, str(tmp_path))
    assert len(tf.saved_model.load(str(tmp_path)).tables) == len(setup.engines.graph.hash_tables)
